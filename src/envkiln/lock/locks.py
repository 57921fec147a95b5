"""The lock files beside a matrix."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from envkiln.base.errors import shown
from envkiln.base.progress import Reporter
from envkiln.lock.image_pins import ImagePins
from envkiln.lock.staleness.reasons import why_stale
from envkiln.model.editions import editions, newest_edition
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock, write_lock
from envkiln.spec.cell import Cell, ParentCell
from envkiln.spec.language.document import Text
from envkiln.spec.matrix import Matrix
from envkiln.spec.parent import ImagePin
from envkiln.store.cache import Cache

LockState = Literal["current", "stale", "missing"]

_HINT = "run `envkiln lock`, and commit the result"


class Locks:
    def __init__(self, matrix: Path, cache: Cache | None = None) -> None:
        self.folder = matrix.parent / "locks"
        self.images = ImagePins(self.folder / "_extended", cache)

    def path(self, cell: Cell) -> Path:
        return Path(self._name(cell))

    def read(self, cell: Cell) -> Lock | None:
        return read_lock(self.path(cell))

    def write(self, cell: Cell, lock: Lock) -> None:
        write_lock(self.path(cell), lock)

    def image_pin(self, reference: Text, platform: str) -> ImagePin:
        return self.images.get(reference, platform)

    def paths(self, cell: Cell) -> list[Path]:
        """Its own, and those of all that it extends."""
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
        """A cell's lock, which must exist and match the spec."""
        if not (lock := self.read(cell)):
            raise cell.error(f"has no lock for {cell.platform}", hint=_HINT)
        if reasons := self._unpinned(cell) or why_stale(cell, lock):
            raise cell.error(f"no longer matches its lock, {shown(self.path(cell))}: {'; '.join(reasons)}", hint=_HINT)
        return lock

    def as_locked(self, cell: Cell) -> Cell:
        """With what its lock decides of its spec. What is wrong with a lock is said when it is read."""
        cell = self._with_its_own_lock(cell)
        if isinstance(parent := cell.extends, ParentCell):
            parent = replace(parent, cell=self.as_locked(parent.cell), read_lock=self.read)
        return cell.extending(parent) if parent else cell

    def _with_its_own_lock(self, cell: Cell) -> Cell:
        with suppress(OSError, ValueError, AttributeError, TypeError), open(self._name(cell), "rb") as file:
            if (edition := (lock := json.load(file)).get("edition", 1)) in editions():
                return cell.in_edition(int(edition)).taking_from_pypi(tuple(map(str, lock.get("from_pypi", ()))))
        return cell.in_edition(newest_edition()).taking_from_pypi(())

    def _name(self, cell: Cell) -> str:
        """As text, since listing thousands of cells would spend its time making paths."""
        return f"{self.folder}/{cell.name.replace(':', '/')}.{cell.platform.architecture}.json"


def open_matrix(path: Path, reporter: Reporter | None = None, cache: Cache | None = None) -> tuple[Matrix, Locks]:
    """Each cell is in the edition of its lock. With a cache, an extended image that has no pin yet is fetched."""
    locks = Locks(path, cache)
    return Matrix(path, locks, reporter), locks


def lock_state(cell: Cell, lock: Lock | None) -> LockState:
    if not lock:
        return "missing"
    return "stale" if why_stale(cell, lock) else "current"
