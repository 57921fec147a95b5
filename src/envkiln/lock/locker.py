"""Brings lock files up to date."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.base.log import log
from envkiln.base.once import Once
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.lock.first_use import data_warnings
from envkiln.lock.locks import Locks
from envkiln.lock.ranking import RankedChange, ranked
from envkiln.lock.requested import requested_on_either_side
from envkiln.lock.siblings import nearest_sibling
from envkiln.lock.staleness.input_hashes import input_hashes
from envkiln.lock.staleness.local_files import rebuilt_files
from envkiln.lock.staleness.older_readings import misreadings
from envkiln.lock.staleness.reasons import why_stale, why_to_solve
from envkiln.lock.staleness.request import Update, request_hash
from envkiln.lock.summary import LockSummary, summary_of
from envkiln.lock.unreachable import naming_the_line
from envkiln.model.changes import Change, changes_between
from envkiln.model.closure import base_names
from envkiln.model.editions import edition_changes, newest_edition
from envkiln.model.lock import BASE_IMAGE, Lock, LockMetadata
from envkiln.spec.cell import Cell, ParentCell
from envkiln.spec.compression import with_current_compression
from envkiln.spec.parent import Parent
from envkiln.spec.record import recorded_request
from envkiln.store.cache import Cache

_CONCURRENCY = 4


@dataclass(frozen=True)
class LockResult:
    cell: Cell
    lock: Lock
    old: Lock | None
    reasons: tuple[str, ...] = ()
    """The reasons why the old lock was stale."""

    @property
    def is_changed(self) -> bool:
        """Return whether the lock is new, was stale, or pins something else. New metadata alone is not a change."""
        return bool(self.reasons) or not self.old or self.lock.as_in_the_image() != self.old.as_in_the_image()

    @property
    def changes(self) -> list[Change]:
        return changes_between(self.old, self.lock)

    @property
    def ranked_changes(self) -> list[RankedChange]:
        """Return the changes from the old lock, the most important first. A first lock has none."""
        if not self.old:
            return []
        return ranked(self.changes, requested_on_either_side(self.old, self.lock, self.cell))

    @property
    def summary(self) -> LockSummary:
        return summary_of(self.cell, self.lock)

    @property
    def notes(self) -> list[str]:
        """Return notes on what an edition upgrade changes in the image, and on the choices that the solver made."""
        return [*self.upgrade_notes, *self.lock.notes]

    @property
    def upgrade_notes(self) -> list[str]:
        return edition_changes(self.old.edition, self.lock.edition) if self.old else []


@dataclass(frozen=True)
class Locker:
    locks: Locks
    cache: Cache
    reporter: Reporter
    once: Once = field(default_factory=Once)
    """The memo of index responses, shared by all cells so that each request is made only once."""

    def lock(
        self,
        cells: Iterable[Cell],
        update: Update,
        *,
        upgrade: bool = False,
        completing: bool = False,
        dry_run: bool = False,
        improve: Callable[[Cell, Lock], Lock] = lambda _, lock: lock,
    ) -> list[LockResult]:
        """Lock each cell that needs it, and return the results. If one cell fails, no lock is written.

        A cell stays in its lock's edition, unless `upgrade` moves it to the newest. `completing` adds the metadata
        (`basis`) to a current lock that has none. `improve` may replace each chosen cell's lock before it is written.
        `dry_run` returns the same results and writes no lock.

        A parent cell that was not chosen is locked too if it needs it, but is not among the results.
        """
        chosen = {self.locks.path(cell): cell.in_edition(newest_edition()) if upgrade else cell for cell in cells}
        everything = {self.locks.path(one): one for cell in chosen.values() for one in cell.lineage} | chosen
        olds = {cell: self.locks.read(cell) for cell in everything.values()}
        update.require_known({cell: olds[cell] for cell in chosen.values()})
        results: dict[Path, LockResult] = {}

        def locked(cell: Cell) -> LockResult:
            freed = update if (is_chosen := self.locks.path(cell) in chosen) else Update()
            result = self._result(self._after_its_parent(cell, results, freed), olds[cell], freed, completing)
            return replace(result, lock=improve(result.cell, result.lock)) if is_chosen else result

        with self.cache.in_use():
            for depth in sorted({len(cell.lineage) for cell in olds}):
                generation = [cell for cell in olds if len(cell.lineage) == depth]
                results |= {self.locks.path(one.cell): one for one in side_by_side(locked, generation, _CONCURRENCY)}
        for path, result in results.items():
            if not dry_run:
                self._write(result)
            if result.is_changed and path not in chosen:
                self.reporter.note(f"{'would lock' if dry_run else 'locked'} {result.cell.name} too, as a parent cell")
        for warning in dict.fromkeys(
            text for path in chosen for text in data_warnings(results[path].cell, results[path].lock)
        ):
            self.reporter.warn(warning)
        return [results[path] for path in chosen]

    def _write(self, result: LockResult) -> None:
        if isinstance(parent := result.cell.extends, Parent) and parent.image:
            self.locks.images.keep(parent.named, parent.image)
        if result.lock != result.old:
            self.locks.write(result.cell, result.lock)

    def _after_its_parent(self, cell: Cell, results: Mapping[Path, LockResult], update: Update) -> Cell:
        parent = cell.extends
        if isinstance(parent, ParentCell):
            new = results[self.locks.path(parent.cell)]
            parent = replace(parent, cell=new.cell, lock=new.lock)
        elif parent and parent.image and BASE_IMAGE in update:
            pin = self.locks.images.fetch(parent.named, cell.platform.name)
            if pin.spec.axes != parent.record.axes:
                hint = f"delete {shown(self.locks.paths(cell)[-1])} and lock again; the cell's name will change"
                raise cell.error(
                    f"extends {parent.named}, which now has other axes: {pin.spec.cell}", hint=hint, at=parent.named
                )
            parent = replace(parent, record=pin.spec, lock=pin.lock, image=pin)
        return cell.extending(parent) if parent else cell

    def solved(self, cell: Cell, old: Lock | None, update: Update) -> Lock:
        """Return an up-to-date lock for a cell, without writing it. This is `old` itself if nothing needs to change."""
        if old and old.edition != cell.edition:
            log.debug("%s moves from edition %d to %d", cell.name, old.edition, cell.edition)
            old = _in_edition_of(cell, old, is_offline=self.cache.remotes.offline)
        old = old and with_current_compression(cell, old)
        reasons = why_stale(cell, old) if old else []
        state = "missing" if not old else f"stale: {'; '.join(reasons)}" if reasons else "current"
        log.debug("the lock of %s for %s is %s", cell.name, cell.platform, state)
        if old and not reasons and not update.concerns(old):
            return old
        if self.cache.remotes.offline:
            raise cell.error(
                "can't be locked offline", hint="run `envkiln lock` on a machine that can reach the mirrors"
            )
        # The pinner and the solver are slow to import and most builds need neither, so they are imported here.
        from envkiln.lock.downloads.pinner import DownloadPinner

        needs_a_solve = not old or why_to_solve(cell, old) or update.concerns(old.without_downloads())
        if old:
            update = replace(update, packages=update.packages.union(rebuilt_files(cell, old).values()))
        if update.everything:
            cell = cell.taking_from_pypi(())
        elif not (old or cell.extends) and (old := nearest_sibling(cell, self.locks.path(cell))):
            log.debug("%s starts from the pins of %s", cell.name, old.cell)
        with self.reporter.task(f"lock {cell.name} for {cell.platform}"), naming_the_line(cell):
            (downloads := DownloadPinner(cell, old, update, self.cache, self.once)).check()
            if old and not needs_a_solve:
                return downloads.completed(old)
            from envkiln.lock.solve import solve

            before = old and old.without_downloads()
            lock = solve(cell, before, update, self.cache, self.reporter, self.once)
            return with_current_compression(cell, downloads.completed(lock))

    def _result(self, cell: Cell, old: Lock | None, update: Update, completing: bool) -> LockResult:
        lock = self.solved(cell, old, update)
        reasons = why_stale(cell.in_edition(old.edition), old) if old and lock is not old else ()
        cell = cell.taking_from_pypi(lock.from_pypi)
        if completing and not lock.basis:
            lock = lock.model_copy(update={"basis": LockMetadata(hashes=input_hashes(cell))})
        return LockResult(cell, lock, old, tuple(reasons))


def _in_edition_of(cell: Cell, old: Lock, *, is_offline: bool) -> Lock:
    """Convert an old lock to the cell's edition.

    The converted lock is stale if the old one was, or if the new edition needs a new solve.
    """
    before, moved = cell.in_edition(old.edition), old.in_edition(cell.edition)
    lacks_debs = not {deb.name for deb in old.debian}.issuperset(base_names(cell.rules, old.os, ()))
    # We must download a base image to learn which packages it lacks. Offline, we skip that so that the upgrade still
    # works.
    may_lack_debs = old.base and not is_offline and cell.rules.ordinary_system != old.rules.ordinary_system
    if lacks_debs or may_lack_debs or why_to_solve(before, old) or misreadings(before, old):
        return moved.model_copy(update={"spec": "0" * 64})
    basis = old.basis or LockMetadata(hashes=input_hashes(before))
    basis = basis.model_copy(update={"request": recorded_request(cell.spec, cell.rules)})
    return moved.model_copy(update={"spec": request_hash(cell), "basis": basis})
