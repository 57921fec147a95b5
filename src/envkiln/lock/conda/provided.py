"""Finds out which Python distributions conda packages install. The names can differ: pytorch installs torch."""

import asyncio
import json
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.parser import BytesHeaderParser
from typing import NamedTuple

import rattler
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.archives.conda import open_conda
from envkiln.base.archives.spool import Spool
from envkiln.base.log import log
from envkiln.lock.conda.channel import client, is_open_to_rattler
from envkiln.model.lock import CondaPackage
from envkiln.store.fetch.fetcher import Fetcher

_METADATA = re.compile(
    r"(?:lib/python[^/]*/)?site-packages/(?P<name>[^/-]+)(?:-(?P<version>[^/-]+))?[^/]*"
    r"\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)"
)
_TOO_LARGE_TO_FETCH = 16_000_000


class Provided(NamedTuple):
    name: str
    version: str
    by: str
    extras: list[str]
    """The distribution's `Requires-Dist` lines that belong to extras. conda's own metadata has no extras."""


def provided_by(packages: Sequence[CondaPackage], fetcher: Fetcher, whole: Collection[str] = ()) -> dict[str, Provided]:
    """Return the Python distributions that the conda packages install, by name.

    For a large package only the file list is downloaded, so its extras are unknown, unless `whole` names the package.
    """

    def cached(package: CondaPackage) -> list[Provided]:
        is_listed = is_large(package) and package.name not in whole and is_open_to_rattler(fetcher.channel_of(package))
        read = _listed_metadata if is_listed else _metadata
        key = f"{'lists' if is_listed else 'distributions'}-{package.sha256}"
        note = fetcher.cache.ensure(
            "notes", key, lambda to: to.write_text(json.dumps([*_provided(package, read(package, fetcher))]))
        )
        return [Provided(*load) for load in json.loads(note.read_text())]

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(cached, [package for package in packages if package.is_for_python])
        return {distribution.name: distribution for distributions in found for distribution in distributions}


def is_large(package: CondaPackage) -> bool:
    return package.size >= _TOO_LARGE_TO_FETCH


def _provided(package: CondaPackage, files: Iterator[tuple[str, bytes]]) -> Iterator[Provided]:
    for path, metadata in files:
        named, headers = _METADATA.fullmatch(path), BytesHeaderParser().parsebytes(metadata)
        assert named
        try:
            version = Version(headers["Version"] or named["version"] or package.version)
        except InvalidVersion:
            continue
        # Frameworks built from a tag often call themselves 1.11.0a0+git…, which sorts before 1.11.0, so we drop the
        # suffix.
        release = version.base_version if version.base_version == package.version else str(version)
        extras = [str(line) for line in headers.get_all("Requires-Dist", []) if re.search(r"\bextra\s*==", line)]
        yield Provided(canonicalize_name(headers["Name"] or named["name"]), release, package.name, extras)


def _listed_metadata(package: CondaPackage, fetcher: Fetcher) -> Iterator[tuple[str, bytes]]:
    log.debug("download the list of files of %s", fetcher.conda_url(package))
    try:
        listing = asyncio.run(rattler.PathsJson.from_remote_url(client(), fetcher.conda_url(package)))
    except OSError:  # rattler asks for "the last N bytes", to which Nexus answers 404.
        listing = None
    if not listing:  # The oldest packages have no file list.
        return _metadata(package, fetcher)
    paths = (str(entry.relative_path) for entry in listing.paths)
    return ((path, b"") for path in paths if _METADATA.fullmatch(path))


def _metadata(package: CondaPackage, fetcher: Fetcher) -> Iterator[tuple[str, bytes]]:
    with fetcher.cache.scratch() as scratch, Spool(scratch) as spool, fetcher.opening(package) as archive:
        members = open_conda(archive, package.file, spool)
        yield from ((path, member.read()) for path, member in members.items() if _METADATA.fullmatch(path))
