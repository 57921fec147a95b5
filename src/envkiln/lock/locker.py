"""Brings lock files up to date."""

from collections.abc import Iterable
from dataclasses import dataclass

from envkiln.base.log import log
from envkiln.base.progress import Reporter
from envkiln.lock.locks import Locks, lock_state
from envkiln.lock.request import Update
from envkiln.model.changes import Change, changes_between
from envkiln.model.editions import edition_changes
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class LockResult:
    cell: Cell
    lock: Lock
    old: Lock | None

    @property
    def is_changed(self) -> bool:
        return self.lock is not self.old and self.lock != self.old

    @property
    def changes(self) -> list[Change]:
        return changes_between(self.old, self.lock)

    @property
    def notes(self) -> list[str]:
        """What a move to a later edition does to the image."""
        return edition_changes(self.old.edition, self.lock.edition) if self.old else []


@dataclass(frozen=True)
class Locker:
    locks: Locks
    cache: Cache
    reporter: Reporter

    def lock(self, cells: Iterable[Cell], update: Update) -> list[LockResult]:
        """Pin each cell that needs it, in the cell's edition. If any can't be solved, no lock is written."""
        olds = {cell: self.locks.read(cell) for cell in cells}
        update.require_known(olds)
        with self.cache.in_use():
            results = [LockResult(cell, self.solved(cell, old, update), old) for cell, old in olds.items()]
        for result in results:
            if result.is_changed:
                self.locks.write(result.cell, result.lock)
        return results

    def solved(self, cell: Cell, old: Lock | None, update: Update) -> Lock:
        """Writes nothing."""
        if old and old.edition != cell.edition:
            log.debug("%s moves from edition %d to %d", cell.name, old.edition, cell.edition)
            old = old.in_edition(cell.edition)
        state = lock_state(cell, old)
        log.debug("the lock of %s for %s is %s", cell.name, cell.platform, state)
        if old and state == "current" and not update.concerns(old):
            return old
        if self.cache.remotes.offline:
            raise cell.error("can't be locked offline", hint="run `envkiln lock` where the mirrors answer")
        # The solvers take long to import, and most builds need none.
        from envkiln.lock.solve import solve

        with self.reporter.task(f"lock {cell.name} for {cell.platform}"):
            return solve(cell, old, update, self.cache, self.reporter)
