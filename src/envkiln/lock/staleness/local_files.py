"""Finds the pins whose local file has been rebuilt, as `--find-links` wheels often are.

A published file never changes, but a local one can, and the cache would keep serving the old contents.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError
from envkiln.base.hashing import file_sha256
from envkiln.model.channels import channels_of_pins
from envkiln.model.lock import CondaPackage, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.fetch.fetcher import find_links_of


def local_files(cell: Cell, lock: Lock) -> tuple[str, ...]:
    """Return the names of the pinned files that come from local folders, for a new lock to record."""
    found = _in_folders(cell, lock) if cell.rules.imports.records_local_files else ()
    return tuple(sorted(pin.file for pin, paths in found if any(path.name == pin.file for path in paths)))


def rebuilt_files(cell: Cell, lock: Lock) -> dict[str, str]:
    """Return the pinned local files that have changed, each with its package's name.

    A missing folder, as on a build host, is not a change.
    """
    was_local = lock.basis.local_files if lock.basis else ()
    rebuilt = {}
    for pin, paths in _in_folders(cell, lock):
        namesakes = [path for path in paths if path.name == pin.file]
        is_renamed = pin.file in was_local and paths and not namesakes
        if is_renamed or (namesakes and pin.sha256 not in map(_sha256, namesakes)):
            rebuilt[pin.file] = pin.name
    for package, path in _in_channels(cell, lock):
        if _sha256(path) != package.sha256:
            rebuilt[package.file] = package.name
    return rebuilt


def paths_to_watch(cell: Cell, lock: Lock) -> list[Path]:
    """Return the files that `rebuilt_files` looks at, so that a build isn't skipped after one has changed."""
    of_pip = (path for _, paths in _in_folders(cell, lock) for path in paths)
    return [*of_pip, *(path for _, path in _in_channels(cell, lock))]


def _in_channels(cell: Cell, lock: Lock) -> Iterator[tuple[CondaPackage, Path]]:
    channels, inherited = channels_of_pins(cell.spec.channels, lock), cell.parent.lock.conda if cell.parent else ()
    for package in lock.conda:
        is_own = _is_local(channel := channels.get(package.channel, "")) and package not in inherited
        if is_own and (path := _path(channel) / package.subdir / package.file).is_file():
            yield package, path


def _in_folders(cell: Cell, lock: Lock) -> Iterator[tuple[PyPIPackage, list[Path]]]:
    """Yield each pip pin with the files for its project in the cell's local `--find-links` folders and indexes.

    Skip pins whose requirement has a URL or a `--hash`, and those inherited from the parent.
    """
    pages = list(filter(_is_local, find_links_of(cell)))
    # A later index is used only for projects that the earlier ones lack. We can't check that offline, so we stop at the
    # first remote index.
    indexes = list(
        takewhile(_is_local, (index for index in cell.spec.indexes if index not in cell.spec.index_projects))
    )
    if not (pages or indexes):
        return
    from envkiln.store.fetch.simple_index import files_linked_from, files_of  # slow to import

    linked = []
    for page in pages:
        with suppress(InputError):
            linked += files_linked_from(page)
    hashed = set(map(requirement_name, cell.spec.pip.hashes))
    inherited = cell.parent.lock.inputs if cell.parent else []
    sdists = (source.sdist for source in lock.sources if source.sdist)
    for pin in (pin for pin in (*lock.pypi, *sdists) if not (pin.asked or pin.name in hashed or pin in inherited)):
        own = [file for file in linked if canonicalize_name(file.name).startswith(f"{pin.name}-")]
        listed = [*own, *next(filter(None, (files_of(pin.name, index) for index in indexes)), ())]
        yield pin, [path for file in listed if _is_local(file.url) and (path := _path(file.url)).is_file()]


def _is_local(address: str) -> bool:
    return address.startswith("file:") and "$" not in address


def _path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path))


def _sha256(path: Path) -> str:
    status = path.stat()
    return _hashed(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _hashed(path: Path, _state: tuple[int, ...]) -> str:
    """Return a file's SHA-256, memoised until the file changes.

    One command checks a lock several times, and a folder of wheels may contain gigabytes.
    """
    return file_sha256(path)
