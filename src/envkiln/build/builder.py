"""Builds cells into a layout, locking them first if they need it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path

from envkiln.base import shipped
from envkiln.base.errors import InputError
from envkiln.base.formatting import counted
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.build.assemble import BuiltImage, CellBuild, Lend
from envkiln.build.changed_files import remember_files
from envkiln.build.inherited import published_layers
from envkiln.build.listing import write_listing
from envkiln.build.receipt import Receipt, Watched
from envkiln.build.status import in_layout, inputs_hash
from envkiln.image.build_labels import labelled, require_usable_labels
from envkiln.image.layout import Layout
from envkiln.image.loan import despite_lost_layers
from envkiln.image.oci import Blob
from envkiln.layers.job import Watchers
from envkiln.lock.describing import report_new_lock
from envkiln.lock.locker import Locker
from envkiln.lock.locks import Locks
from envkiln.lock.staleness.local_files import paths_to_watch
from envkiln.lock.staleness.request import Update
from envkiln.lock.vanished import relocked
from envkiln.model.lock import Lock
from envkiln.sandbox.choice import require_a_sandbox
from envkiln.spec.cell import Cell
from envkiln.spec.certificates import certificate_warnings
from envkiln.spec.fleet import fleet_path
from envkiln.spec.needs import needs_path
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import MissingInput
from envkiln.store.shared_cache import SharedCache

Elsewhere = Callable[["ImageBuilder", int | None, Sequence[CellBuild]], set[str]]
"""A function that builds missing layers on other machines, such as Slurm nodes, and puts them in the cache.

It returns the keys of their recipes.
"""
_DOWNLOADS_AT_ONCE = 4


@dataclass(frozen=True)
class ImageBuilder:
    layout: Layout
    locks: Locks
    cache: Cache
    reporter: Reporter
    shared: SharedCache | None
    gate: Callable[[BuiltImage], None]
    """A function that raises an error if an image's layers must not go to a shared cache."""
    lend: Lend | None = None
    downloads_loans: bool = False
    """Whether layers reused from a registry are downloaded into the layout. Otherwise they stay in the registry."""

    def prepare(self, cell: Cell, lock: Lock, jobs: int | None = None) -> CellBuild:
        return CellBuild(cell, lock, self.cache, self.reporter, jobs, self.shared, lend=self.lend)

    def build(
        self,
        cells: Iterable[Cell],
        watchers: Callable[[Cell], Watchers] = lambda _: Watchers(),
        *,
        frozen: bool = False,
        relock_missing: bool = False,
        jobs: int | None = None,
        elsewhere: Elsewhere | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[BuiltImage]:
        """Build each cell in turn. With `frozen`, a missing or stale lock is an error instead of being written."""
        if frozen and relock_missing:
            raise InputError(
                "--frozen forbids changing a lock, and --relock-missing changes it", hint="give one of them"
            )
        if elsewhere and relock_missing:
            raise InputError("--relock-missing works only on this host", hint="leave it or --executor out")
        require_usable_labels(labels := labels or {})
        self.layout.require_usable()
        locks = {cell: self.locks.current(cell) for cell in cells} if frozen else self._locked(cells)
        for cell in (cell for cell in locks if self.cache.remotes.offline and not cell.is_reproducible):
            raise cell.error("has a step that uses the network", hint="build it online, or make the step a source")
        with self.cache.in_use():
            made = (
                elsewhere(self, jobs, [self.prepare(*locked, jobs) for locked in locks.items()]) if elsewhere else set()
            )
            is_mixed = len({cell.platform for cell in locks}) > 1
            positions = [
                f" for {cell.platform}" * is_mixed + f" (cell {number} of {len(locks)})" * (len(locks) > 1)
                for number, cell in enumerate(locks, 1)
            ]
            builds = (
                replace(self.prepare(cell, lock, jobs), watchers=watchers, position=position)
                for (cell, lock), position in zip(locks.items(), positions, strict=True)
            )
            return [self._build(build, relock_missing, made, labels) for build in builds]

    def leave_receipt(self, receipt: Receipt, matrix: Path, images: Sequence[BuiltImage]) -> None:
        def are_still_ours() -> bool:
            """Return whether no other command has changed these locks or images since this build wrote them."""
            held = ((built, in_layout(self.layout, built.cell)) for built in images)
            return all(
                image and (self.locks.read(built.cell), image.digest) == (built.lock, built.image.digest)
                for built, image in held
            )

        # A later build may not trust the registry that lent these layers, so it must not reuse this result.
        if any(built.image.loans for built in images):
            return
        blobs = [blob for built in images for blob in built.image.layers]
        named = [path for built in images for cell in built.cell.lineage for path in self._local_paths(cell)]
        watched = Watched(
            settings=[
                shipped.PACKAGE,
                shipped.EDITIONS,
                matrix,
                fleet_path(matrix),
                needs_path(matrix),
                matrix.parent / "features",
            ],
            local=[*named, *(path for built in images for path in built.read)],
            named=named,
            written=[
                self.layout.path / "index.json",
                *(path for built in images for path in self.locks.paths(built.cell)),
            ],
            blobs=[self.layout.blob(digest) for built in images for digest in built.image.digests],
            layers=[blob.path.parent.name for blob in blobs if blob.path.parents[1].name == "layers"],
        )
        receipt.keep(watched, [built.as_reused().as_json() for built in images], are_still_ours)

    def _local_paths(self, cell: Cell) -> list[Path]:
        lock = self.locks.read(cell)
        return [*cell.spec.local_paths, *(paths_to_watch(cell, lock) if lock else ())]

    @property
    def _locker(self) -> Locker:
        return Locker(self.locks, self.cache, self.reporter)

    def _locked(self, cells: Iterable[Cell]) -> dict[Cell, Lock]:
        cells = list(cells)
        if any(not (cell.spec.base or self.locks.read(cell)) for cell in cells):
            # Locking a new cell needs a sandbox. We check for one now, before the package indexes are downloaded.
            require_a_sandbox(self.cache)
        results = self._locker.lock(cells, Update())
        for result in results:
            report_new_lock(result, self.reporter)
        return {result.cell: result.lock for result in results}

    def _build(self, build: CellBuild, relock_missing: bool, made: set[str], labels: Mapping[str, str]) -> BuiltImage:
        """Build one cell. `made` has the keys of layers that other machines just made, which don't count as reused."""
        cell = build.cell
        build.provider.made |= made
        for line in filter(None, (folder.summary for folder in build.local.copies)):
            self.reporter.note(f"{cell.name}: {line}")
        for line in certificate_warnings(build.local.certificates):
            self.reporter.warn(f"{cell.name}: {line}")
        try:
            build, built = self._assembled(build)
        except MissingInput as error:
            if not relock_missing:
                raise
            cell, lock = relocked(
                self._locker, cell, build.lock, lambda *locked: self.prepare(*locked).provider.fetcher, error
            )
            return self._build(replace(build, cell=cell, lock=lock), relock_missing, made, labels)
        built = replace(built, image=labelled(built.image, labels))
        self.layout.put(cell.name, built.image, inputs_hash(cell, build.lock, build.local), published_layers(cell))
        write_listing(self.layout, cell, built.image, built.listing)
        remember_files(self.cache, self.layout, cell, built.image, build.local)
        if self.shared and self.shared.is_writable:
            self.gate(built)
            build.share_withheld()
        if absent := [layer for layer in built.image.layers if not self.layout.blob(layer.digest).exists()]:
            note = f"left {counted(len(absent), 'layer')} in the registry, for run, test, audit or export to fetch"
            self.reporter.detail(f"{cell.name}: {note}")
        for conflict in built.conflicts if not all(built.reused) else ():
            self.reporter.warn(f"{cell.name}: {conflict}")
        return built

    def _assembled(self, first: CellBuild) -> tuple[CellBuild, BuiltImage]:
        attempts = chain([first], map(replace, repeat(first)))

        def attempt() -> tuple[CellBuild, BuiltImage]:
            (build := next(attempts)).provider.made = first.provider.made
            layers = (built := build.assemble()).image.layers
            # The small top layer has the spec and the lock, which many commands read.
            side_by_side(Blob.here, layers if self.downloads_loans else layers[-1:], _DOWNLOADS_AT_ONCE)
            return build, built

        return despite_lost_layers(attempt)
