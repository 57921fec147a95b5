"""The order of versions in each ecosystem. An order function returns a sort key, or raises `BadVersion`."""

import re
from collections.abc import Callable
from functools import cache, cmp_to_key
from typing import Any

from packaging.version import InvalidVersion, Version
from univers import debian

VersionOrder = Callable[[str], Any]

_DEBIAN = re.compile(r"(?:(\d+):)?(\d[A-Za-z0-9.+~-]*?)(?:-([A-Za-z0-9.+~]+))?", re.ASCII)
_REPACKED = re.compile(r"[+.~-](dfsg|ds|repack).*")
_FIRST_REVISION = re.compile(r"1|1~(deb\d+u|exp)1|0\+deb\d+u1|0\.1")
_compare_debian: Callable[[Any, Any], int] = cache(debian.compare_version_objects)
_debian_key = cmp_to_key(_compare_debian)


class BadVersion(ValueError):
    def __init__(self, text: str) -> None:
        super().__init__(f"the version {text!r} can't be parsed")


@cache
def pypi_order(text: str) -> Version:
    """Return the sort key of a PyPI version.

    Drop the local label, because 2.1.0+cu121 has all the vulnerabilities of 2.1.0.
    """
    try:
        return Version(Version(text).public)
    except InvalidVersion:
        raise BadVersion(text) from None


@cache
def debian_order(text: str) -> Any:
    # univers' own parser rejects versions that dpkg accepts, such as 1.0~, so split the version here.
    epoch, upstream, revision = _debian_parts(text)
    return _debian_key(debian.Version(int(epoch or 0), upstream, revision or "0"))


def upstream_version(debian_version: str) -> str:
    """Return the upstream part of a Debian version, such as 1.2.13 for 1:1.2.13.dfsg-1."""
    return _REPACKED.sub("", _debian_parts(debian_version)[1].rpartition("really")[2].lstrip(".+"))


def is_first_upload(debian_version: str) -> bool:
    """Return whether this is Debian's first upload of an upstream version. Later revisions add Debian's own patches."""
    return bool(_FIRST_REVISION.fullmatch(_debian_parts(debian_version)[2] or "1"))


def _debian_parts(text: str) -> tuple[Any, ...]:
    if not (match := _DEBIAN.fullmatch(text)):
        raise BadVersion(text)
    return match.groups()
