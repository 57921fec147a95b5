"""Converts the pins in conda tools' locks, which are package URLs, to conda and pip lines."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import parse_qsl, unquote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.addresses import is_address
from envkiln.base.errors import InputError
from envkiln.base.secrets import redacted
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import ALGORITHMS, as_options, stated_hash

_CONDA_FILE = re.compile(r"(?P<name>\w[\w.+-]*)-(?P<version>[\w.+!]+)-(?P<build>[\w.+]+)\.(conda|tar\.bz2)", re.ASCII)
_SUBDIR = re.compile(r"noarch|(linux|osx|win|freebsd|zos|emscripten|wasi)-\w+")
_DIGITS = {"sha256": 64, "md5": 32}
_AS_ON_THE_PUBLIC_INDEX = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$")
"""The path of a file on public PyPI. Mirrors use the same paths."""


class CondaFile:
    """A conda package's location, parsed from the form CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda."""

    def __init__(self, location: Text, channel: str | None = None) -> None:
        folders, _, file = location.partition("?")[0].rpartition("/")
        parent, _, self.subdir = folders.rpartition("/")
        if not (parts := _CONDA_FILE.fullmatch(unquote(file))):
            hint = "it must end like /NAME-VERSION-BUILD.conda; if the file was cut off, generate it again"
            raise InputError(f"{redacted(location)!r} is not a conda package", hint=hint, origin=location.origin)
        self.name, self.version, self.build = parts.group("name", "version", "build")
        if not channel and not (parent and _SUBDIR.fullmatch(self.subdir)):
            hint = "put the file into a channel, as CHANNEL/SUBDIR/FILE with an index, and install it from there"
            raise InputError(f"{file} is not in a conda channel", hint=hint, origin=location.origin)
        self.channel = channel_address(Text(channel or parent, location.origin))

    def line(self, sha256: Text | None = None, md5: Text | None = None) -> Text:
        fields = {"version": f"=={self.version}", "build": self.build}
        if sha256:
            fields["sha256"] = checked_hash("sha256", sha256)
        elif md5:
            fields["md5"] = checked_hash("md5", md5)
        listed = ",".join(f'{key}="{value}"' for key, value in fields.items())
        return Text(f"{self.channel}::{self.name}[{listed}]", self.channel.origin)


def channel_address(place: Text) -> Text:
    """Return a channel's URL. A local folder becomes an absolute `file:` URL."""
    return Text(place.rstrip("/") if is_address(place) else place.as_path().absolute().as_uri(), place.origin)


def channels_in_order(listed: Sequence[Text], used: Iterable[Text]) -> list[Text]:
    """Return a lock's channels in its order, with each name replaced by the URL that the locked packages use."""
    addresses = list(dict.fromkeys(used))
    names = [Text(channel.rstrip("/"), channel.origin) for channel in listed]
    meant = {name: [one for one in addresses if one == name or one.endswith(f"/{name}")] for name in names}
    unlisted = [one for one in addresses if not any(one in same for same in meant.values())]
    ordered: list[Text] = []
    for name in names:
        # `defaults` stands for several addresses, and `nodefaults` for none.
        found = unlisted if name == "defaults" else [] if name == "nodefaults" else meant[name] or [name]
        ordered += (Text(address, name.origin) for address in found)
    return list(dict.fromkeys([*ordered, *unlisted]))


def checked_hash(algorithm: str, digest: Text) -> str:
    if not re.fullmatch(rf"[0-9a-fA-F]{{{_DIGITS[algorithm]}}}", digest):
        hint = f"it must have {_DIGITS[algorithm]} hexadecimal digits; if the file was cut off, generate it again"
        raise InputError(f"{redacted(digest)!r} is not a valid {algorithm} hash", hint=hint, origin=digest.origin)
    return digest.lower()


def is_on_the_public_index(address: str) -> bool:
    return bool(_AS_ON_THE_PUBLIC_INDEX.search(re.split("[?#]", address)[0]))


def host_of(address: str) -> str:
    return address.partition("://")[2].partition("/")[0].rpartition("@")[2]


def version_line(name: Text, version: Text, location: Text, sha256: Text | None) -> Text:
    """Return a pip line that pins a package from an index by its version, and by its hash if one is known."""
    try:
        Version(version)
    except InvalidVersion:
        raise InputError(
            f"{str(version)!r} is not a version", hint="write it like 1.2.3", origin=version.origin
        ) from None
    return Text(f"{_project(name)}=={version}{_hash_option(location, sha256)}", location.origin)


def address_line(name: Text, location: Text, sha256: Text | None = None) -> Text:
    """Return a pip line that pins a package by the location of its archive, repository or folder."""
    place, _, fragment = location.partition("#")
    subdirectory = dict(parse_qsl(fragment)).get("subdirectory")
    place += f"#subdirectory={subdirectory}" if subdirectory else ""
    return Text(f"{_project(name)} @ {place}{_hash_option(location, sha256)}", location.origin)


def _hash_option(location: Text, sha256: Text | None) -> str:
    in_the_address = dict(parse_qsl(location.partition("#")[2]))
    if sha256 := sha256 or Text(in_the_address.get("sha256", ""), location.origin):
        return as_options([checked_hash("sha256", sha256)])
    return as_options([stated_hash(name, in_the_address[name]) for name in ALGORITHMS if name in in_the_address][:1])


def _project(name: Text) -> str:
    try:
        return canonicalize_name(name, validate=True)
    except ValueError:
        hint = "a name has letters and digits, joined by - . or _"
        raise InputError(f"{redacted(name)!r} is not a valid project name", hint=hint, origin=name.origin) from None
