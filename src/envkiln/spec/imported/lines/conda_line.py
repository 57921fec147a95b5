"""Parses a conda requirement, in any of the syntaxes that conda's files use."""

import re
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envkiln.base.errors import InputError, Origin
from envkiln.base.secrets import redacted
from envkiln.spec.imported.lines.pinned_files import checked_hash
from envkiln.spec.language.document import Text

_SUBDIR = r"/(?:noarch|(?:linux|osx|win)-\w+)"
_BY_ADDRESS = re.compile(rf"(\S+://\S+){_SUBDIR}/(\S+)-([^-]+)-([^-]+?)(?:\.conda|\.tar\.bz2)(?:#(?:sha256:)?(\w+))?")
# conda also accepts `NAME:package` with one colon, as a namespace that it ignores. Users mean a channel by it.
_LINE = re.compile(
    rf"(?:(?P<channel>\S+?)(?:{_SUBDIR})?::|(?P<namespace>[\w-]+):)?(?P<name>\w[\w.+-]*)"
    r"\s*(?P<version>[=<>!~]*[\w*][^\s=]*(?:(?<=[,|<>!~])=+[^\s=]+)*)?(?:[\s=]+(?P<build>[\w.*+]+))?"
    r"\s*(?:\[(?P<keys>.*)\])?"
)
_KEY = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,\s]+))""")


class CondaLine(NamedTuple):
    name: str
    origin: Origin
    version: str = ""
    """The version with its operators, such as ==1.2.3, =1.2 or >=1,<2."""
    build: str = ""
    channel: str = ""
    keys: tuple[tuple[str, str], ...] = ()
    """The other fields in the line's brackets, such as a hash."""

    @property
    def pinned(self) -> str | None:
        """Return the exact version or series that the line requests, or None if it gives a range or no version."""
        return found[1] if (found := re.fullmatch(r"={1,2}(\d[\w.+!]*?)\.?\*?", self.version)) else None

    @property
    def specifiers(self) -> SpecifierSet | None:
        """Return the line's versions as pip specifiers. Return None if pip can't express them, as with `1.2|1.4`."""
        exact = self.pinned and f"=={self.pinned}{'' if self.version.startswith('==') else '.*'}"
        try:
            return SpecifierSet(exact or self.version)
        except InvalidSpecifier:
            return None

    @property
    def text(self) -> Text:
        start = f"{self.channel}::{self.name}" if self.channel else self.name
        if self.build and self.version.startswith("==") and not self.keys:
            return Text(f"{start}={self.version[2:]}={self.build}", self.origin)
        if not (self.build or self.keys):
            return Text(start + self.version, self.origin)
        keys = (("version", self.version), ("build", self.build), *self.keys)
        return Text(start + "[" + ",".join(f'{key}="{value}"' for key, value in keys if value) + "]", self.origin)

    def __str__(self) -> str:
        return self.name + (f"={self.pinned}" if self.pinned else self.version)

    def in_any_build(self) -> "CondaLine":
        return self._replace(build="", keys=())

    def at(self, version: str) -> "CondaLine":
        return self.in_any_build()._replace(version=version)


def read_conda_line(text: Text, *, keeps_hash: bool = True) -> CondaLine:
    """Parse a conda match spec or package URL. If `keeps_hash` is false, drop the hash at the end of a URL, as editions
    1 and 2 do.
    """
    if address := _BY_ADDRESS.fullmatch(text):
        digest = address[5] if keeps_hash else None
        algorithm = "sha256" if digest and len(digest) > 32 else "md5"
        hashes = ((algorithm, checked_hash(algorithm, Text(digest, text.origin))),) if digest else ()
        return CondaLine(address[2], text.origin, f"=={address[3]}", address[4], address[1], hashes)
    if not (found := _LINE.fullmatch(re.sub(r"(?<=[=<>,|])\s+|\s+(?=[,|])", "", text.strip()))):
        hint = "write it like numpy, numpy=2.1 or numpy>=2,<3; pip's lines go under `- pip:`"
        raise InputError(f"{redacted(text)!r} is not a conda package", hint=hint, origin=text.origin)
    keys = {key: "".join(values) for key, *values in _KEY.findall(found["keys"] or "")}
    if found["keys"] and not keys:
        hint = "conda has no extras; move the line under `- pip:`"
        raise InputError(f"{redacted(text)!r} is not a conda package", hint=hint, origin=text.origin)
    version, build = keys.pop("version", found["version"] or ""), keys.pop("build", found["build"] or "")
    channel = keys.pop("channel", found["channel"] or found["namespace"] or "")
    return CondaLine(found["name"].lower(), text.origin, _spelled(version, build), build, channel, (*keys.items(),))


def _spelled(version: str, build: str) -> str:
    """Return a conda version with an explicit operator. A bare version is exact, and so is one followed by a build."""
    plain = version.lstrip("=")
    if plain in ("", "*") or not plain[0].isdigit() or re.search(r"[,|]", plain):
        return "" if plain in ("", "*") else f" {version}" if version[0].isdigit() else version
    is_series = "*" in plain or (version.count("=") == 1 and not build)
    return f"={plain}" if is_series else f"=={plain}"
