"""Reads and writes the lock files in the `locks` folder next to a matrix."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from envkiln.base.errors import shown
from envkiln.base.file_memory import FileMemory
from envkiln.base.limits import LOCK_MB, TooLarge, read_at_most
from envkiln.base.progress import Reporter
from envkiln.lock.image_pins import ImagePins
from envkiln.lock.staleness.reasons import brief_reasons, why_stale
from envkiln.model.editions import editions, newest_edition
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock, write_lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.matrix import Matrix
from envkiln.spec.parent import ImagePin
from envkiln.store.cache import Cache
from envkiln.store.file_notes import FileNotes

LockState = Literal["current", "stale", "missing"]

_HINT = "run `envkiln lock`, and commit the result"


class Locks:
    def __init__(self, matrix: Path, cache: Cache | None = None) -> None:
        self.folder = matrix.parent / "locks"
        self.images = ImagePins(self.folder / "_extended", cache)
        self.file_memory = FileNotes(cache, matrix) if cache else FileMemory()

    def path(self, cell: Cell) -> Path:
        return Path(self._name(cell))

    def read(self, cell: Cell) -> Lock | None:
        return read_lock(self.path(cell))

    def write(self, cell: Cell, lock: Lock) -> None:
        write_lock(self.path(cell), lock)

    def image_pin(self, reference: Text, platform: str) -> ImagePin:
        return self.images.get(reference, platform)

    def paths(self, cell: Cell) -> list[Path]:
        """Return the path of the cell's lock, followed by the paths that pin everything that the cell extends."""
        paths = [self.path(one) for one in cell.lineage]
        if first := cell.lineage[-1].parent:
            paths.append(self.images.path(first.named, cell.platform.name) if first.image else first.named.as_path())
        return paths

    def state(self, cell: Cell) -> LockState:
        state = lock_state(cell, self.read(cell))
        return "stale" if state == "current" and self._unpinned(cell) else state

    def why_stale(self, cell: Cell) -> list[str]:
        return self._unpinned(cell) or why_stale(cell, lock) if (lock := self.read(cell)) else []

    def _unpinned(self, cell: Cell) -> list[str]:
        is_missing = cell.published_ancestor and not (path := self.paths(cell)[-1]).exists()
        return [f"{shown(path)}, which pins the image that it extends, is missing"] if is_missing else []

    def current(self, cell: Cell) -> Lock:
        """Return a cell's lock. Raise `InputError` if the lock is missing or stale."""
        if not (lock := self.read(cell)):
            raise cell.error(f"has no lock for {cell.platform}", hint=_HINT)
        if reasons := self._unpinned(cell) or why_stale(cell, lock):
            cause = f"no longer matches its lock, {shown(self.path(cell))}: {brief_reasons(reasons)}"
            raise cell.error(cause, hint=_HINT)
        return lock

    def in_its_edition(self, cell: Cell) -> Cell:
        """Return the cell with the two settings that its lock decides: the edition, and which frameworks come from
        PyPI.
        """
        edition, from_pypi = _header(self._name(cell))
        return cell.in_edition(edition).taking_from_pypi(from_pypi)

    def oldest_edition(self, environment: str) -> int:
        return min((_header(path)[0] for path in self.folder.glob(f"{environment}/*.json")), default=newest_edition())

    def _name(self, cell: Cell) -> str:
        """Return the lock's path as a string, because making `Path` objects for thousands of cells is slow."""
        return f"{self.folder}/{cell.name.replace(':', '/')}.{cell.platform.architecture}.json"


def _header(path: Path | str) -> tuple[int, tuple[str, ...]]:
    """Return a lock file's edition and `from_pypi`, or the defaults if the file is missing or invalid.

    An invalid lock is reported later, when it is read in full.
    """
    with suppress(OSError, ValueError, AttributeError, TypeError, RecursionError, TooLarge):
        lock = json.loads(read_at_most(Path(path), LOCK_MB)) if os.path.exists(path) else None
        if lock is not None and (edition := lock.get("edition", 1)) in editions():
            return int(edition), tuple(map(str, lock.get("from_pypi", ())))
    return newest_edition(), ()


def open_matrix(path: Path, reporter: Reporter | None = None, cache: Cache | None = None) -> tuple[Matrix, Locks]:
    """Open a matrix and its locks, with each cell set to the edition of its lock.

    If a cache is given, an extended image that is not pinned yet is fetched from its registry.
    """
    locks = Locks(path, cache)
    return Matrix(path, locks, reporter), locks


def lock_state(cell: Cell, lock: Lock | None) -> LockState:
    if not lock:
        return "missing"
    return "stale" if why_stale(cell, lock) else "current"
