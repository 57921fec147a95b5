"""Finds the URLs of package repositories. They come from the user's configuration, and never from a lock."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

from envkiln.base.addresses import expanded, is_address
from envkiln.base.errors import InputError
from envkiln.base.once import once_per_call
from envkiln.base.process import output_of
from envkiln.model.channels import DEFAULT_INDEX
from envkiln.store.fetch.condarc import conda_settings

_OSV_BUCKET = "https://storage.googleapis.com/osv-vulnerabilities"
_SNAPSHOT_OPTIONS = {
    "debian": "Acquire::Snapshots::URI::Origin::Debian",
    "debian-security": "Acquire::Snapshots::URI::Override::Label::Debian-Security",
    "ubuntu": "Acquire::Snapshots::URI::Origin::Ubuntu",
}


class Connection(TypedDict, total=False):
    """The TLS and proxy options that are passed to `requests` along with a URL."""

    verify: bool | str
    proxies: dict[str, str]


def channel_url(channel: str) -> str:
    """Return a conda channel's URL, with its variables expanded and with a trailing slash."""
    return expanded(channel_address(channel)).rstrip("/") + "/"


def channel_address(channel: str) -> str:
    """Return a conda channel's URL as the spec or conda's configuration gives it, without expanding variables."""
    if is_address(channel):
        return channel
    settings = conda_settings()
    if mirrored := (settings.get("mirrored_channels") or {}).get(channel):
        return str(mirrored[0])
    if channel == "defaults":
        return _defaults(settings)
    if members := (settings.get("custom_multichannels") or {}).get(channel):
        if len(members) == 1 and is_address(members[0]):
            return str(members[0])
        cause = f"this host's conda configuration defines `{channel}` as a list of other channels"
        raise InputError(cause, hint="name those in `channels` instead", origin=getattr(channel, "origin", None))
    custom = (settings.get("custom_channels") or {}).get(channel)
    if server := custom or os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias"):
        return f"{server.rstrip('/')}/{channel}"
    return public_channel_url(channel)


def _defaults(settings: dict[str, Any]) -> str:
    """Return the URL of conda's `defaults`, which is a list of channels. The first one has the packages."""
    if (listed := settings.get("default_channels")) and listed[0] != "defaults":
        return channel_address(listed[0])
    hint = "put its URL under `default_channels` in .condarc, or in `channels`; Anaconda's terms apply to it"
    raise InputError("this host's conda configuration has no URL for the channel `defaults`", hint=hint)


def conda_connection() -> Connection:
    """Return the `requests` options that match conda's `ssl_verify` and `proxy_servers` settings."""
    settings, connection = conda_settings(), Connection()
    verify = str(os.environ.get("CONDA_SSL_VERIFY") or settings.get("ssl_verify", True))
    if verify.lower() not in ("true", "yes", "on", "1", "truststore"):
        connection["verify"] = verify.lower() not in ("false", "no", "off", "0") and os.path.expanduser(verify)
    if proxies := settings.get("proxy_servers"):
        connection["proxies"] = {scheme: expanded(address) for scheme, address in proxies.items() if address}
    return connection


@cache
def public_channel_url(name: str) -> str:
    """Return the URL at which conda looks for a channel when no mirror is configured."""
    import rattler  # slow to import

    return rattler.Channel(name).base_url


def index_urls(extra: Iterable[str]) -> list[str]:
    """Return the URLs of a cell's package indexes in search order, ending with the default index."""
    return [*map(expanded, index_addresses(extra))]


def index_addresses(extra: Iterable[str]) -> list[str]:
    """Return the URLs of a cell's package indexes in search order, without expanding their variables."""
    return [_default_index() if index == DEFAULT_INDEX else index for index in (*extra, DEFAULT_INDEX)]


@once_per_call
def _default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    # Check the variable first: it overrides pip's files, and starting pip takes a third of a second.
    if named := os.environ.get("PIP_INDEX_URL"):
        return named
    listing = output_of([sys.executable, "-m", "pip", "config", "list"])
    settings = dict(line.split("=", 1) for line in listing.splitlines())
    for section in (":env:", "install", "global"):
        # pip treats an empty value as unset.
        if value := ast.literal_eval(settings.get(f"{section}.index-url", "''")):
            return str(value)
    return PYPI_SIMPLE_ENDPOINT


def debian_mirror(archive: str) -> str:
    """Return the URL of an apt archive, such as `debian` or `ubuntu-ports`.

    It comes from an ENVKILN_*_MIRROR variable, or else this host's apt sources, or else is the public archive.
    """
    for name in (archive, archive.partition("-")[0]):
        if mirror := os.environ.get(f"ENVKILN_{name.upper().replace('-', '_')}_MIRROR"):
            return mirror.rstrip("/") + archive.removeprefix(name)
    return _apt_source(archive) or public_debian_mirror(archive)


@once_per_call
def _apt_source(archive: str) -> str | None:
    sources = [*Path("/etc/apt").glob("sources.list"), *sorted(Path("/etc/apt").glob("sources.list.d/*"))]
    in_use = [path for path in sources if path.suffix in (".list", ".sources") and os.access(path, os.R_OK)]
    # Match on the components too, because other vendors also have a /debian, and a PPA has a /ubuntu with `main`.
    components = r"main[ \t]+(?:restricted|universe)" if archive.startswith("ubuntu") else "main"
    one_line = rf"^deb\s.*?(https?://\S+/{archive})/?\s+\S+\s+{components}\b"
    stanza = rf"^URIs:\s*(https?://\S+/{archive})/?\s*\n(?:.+\n)*?Components:\s*{components}\b"
    for path in in_use:
        if found := re.search(f"{one_line}|{stanza}", path.read_text(errors="replace"), re.MULTILINE):
            return found[1] or found[2]
    return None


@cache
def public_debian_mirror(archive: str) -> str:
    """Return the public URL of an apt archive, which is the default that the packageurl library knows."""
    from packageurl.contrib.purl2url import get_download_url  # slow to import

    system = archive.partition("-")[0]
    any_package: str = get_download_url(f"pkg:deb/{system}/apt@1?arch=all")  # type: ignore[no-untyped-call]
    address = any_package.partition("/pool/")[0] + archive.removeprefix(system)
    return address.replace("//archive.", "//ports.") if archive == "ubuntu-ports" else address


def advisories_url(ecosystem: str) -> str:
    """Return the URL of OSV's zip file of advisories for an ecosystem, on the user's mirror if one is set."""
    server = os.environ.get("ENVKILN_ADVISORIES_MIRROR") or _OSV_BUCKET
    return f"{server.rstrip('/')}/{ecosystem}/all.zip"


def debian_snapshot(archive: str, date: str) -> str | None:
    """Return the URL of an apt archive's snapshot at a time such as 2026-01-31T12:00:00Z, or None if it is unknown."""
    # Ubuntu's snapshots have every architecture in one archive.
    stamp, archive = re.sub("[-:]", "", date), archive.removesuffix("-ports")
    if server := os.environ.get(f"ENVKILN_{archive.partition('-')[0].upper()}_SNAPSHOT"):
        return f"{server.rstrip('/')}/{archive}/{stamp}"
    return _apt_setting(_SNAPSHOT_OPTIONS[archive]).replace("@SNAPSHOTID@", stamp).rstrip("/") or None


@once_per_call
def _apt_setting(name: str) -> str:
    return output_of(["apt-config", "dump", "--format", "%v", name]) if shutil.which("apt-config") else ""
