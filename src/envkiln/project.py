"""The Python API, which the commands work through. It hands each stage what that needs, and holds no logic.

Stages are imported where they are used, so that a command starts without those that it doesn't need.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.image.layout import DEFAULT_LAYOUT, Layout
from envkiln.image.oci import Image
from envkiln.lock.locker import Locker, LockResult
from envkiln.lock.locks import LockState, open_matrix
from envkiln.lock.staleness.request import Update
from envkiln.model.editions import newest_edition
from envkiln.model.release import DEFAULT_RELEASE, Release
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import required_fleet
from envkiln.spec.select import Selection
from envkiln.store.cache import Cache
from envkiln.store.remotes import Remotes

if TYPE_CHECKING:
    from envkiln.build.assemble import BuiltImage
    from envkiln.build.builder import Elsewhere, ImageBuilder
    from envkiln.build.leftovers import Leftovers
    from envkiln.build.status import BuiltImages
    from envkiln.build.vendor import Vendored
    from envkiln.build.verify import Verification
    from envkiln.judge.audit.result import Audit
    from envkiln.judge.diff.compare import Diff
    from envkiln.judge.fix.result import FixOutcome
    from envkiln.judge.fleet.grid import Grid
    from envkiln.judge.fleet.libraries import KernelReader
    from envkiln.judge.report.gather import Report
    from envkiln.judge.scan.data.advisories import Advisories
    from envkiln.judge.scan.result import LicenceScan, Scan
    from envkiln.judge.scan.subjects import ScanSubject, SubjectReader
    from envkiln.judge.testing.runner import CheckResult
    from envkiln.lock.importing.importer import Imported
    from envkiln.lock.why import Explanation
    from envkiln.sandbox.bubblewrap import Outcome
    from envkiln.ship.cloud.machine_images import MachineImages
    from envkiln.ship.export.engines import Loaded
    from envkiln.ship.export.exporter import Exported
    from envkiln.ship.history.history import History
    from envkiln.ship.lock_export.exporter import ExportedLock
    from envkiln.ship.publish.publication import DocumentedImage, Documenter
    from envkiln.ship.publish.publisher import Published
    from envkiln.ship.publish.push import SendLayer
    from envkiln.ship.render.folder import FileState

StrPath = str | PathLike[str]
Executor = Literal["local", "slurm"]


class Project:
    def __init__(
        self,
        matrix: StrPath = "environments/matrix.yaml",
        *,
        layout: StrPath = DEFAULT_LAYOUT,
        cache: StrPath | None = None,
        reporter: Reporter | None = None,
        remotes: Remotes | None = None,
    ) -> None:
        self.reporter = reporter or Reporter()
        self.cache = Cache(Path(cache) if cache else None, remotes)
        self.matrix, self.locks = open_matrix(Path(matrix), self.reporter, self.cache)
        self.layout = Layout(Path(layout))

    # Cells and locks

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        return self.matrix.select(selection or Selection())

    def cell(self, name: str, platform: str | None = None) -> Cell:
        return self.matrix.cell(name, platform)

    def lock_state(self, cell: Cell) -> LockState:
        return self.locks.state(self._as_locked(cell))

    def lock(
        self, cells: Iterable[Cell], *, update: bool | Iterable[str] = False, upgrade: bool = False
    ) -> list[LockResult]:
        """Pin each cell that needs it. `update` frees all old pins, or the named ones. `upgrade` moves the locks to
        the newest edition. If any cell can't be solved, no lock is written."""
        freed = Update(everything=update) if isinstance(update, bool) else Update(packages=frozenset(update))
        locked = map(self._as_locked, cells)
        wanted = [cell.in_edition(newest_edition()) if upgrade else cell for cell in locked]
        results = Locker(self.locks, self.cache, self.reporter).lock(wanted, freed, completing=True)
        if upgrade or any(result.cell not in wanted for result in results):
            self.matrix, self.locks = open_matrix(self.matrix.path, cache=self.cache)
        return results

    def fix(self, cells: Iterable[Cell], *, advisories: StrPath | None = None) -> list[tuple[LockResult, "FixOutcome"]]:
        """Like `lock`, and then moves as few pins as clear what `scan` finds."""
        from envkiln.judge.fix.result import fix_locks
        from envkiln.judge.scan.policy import scan_policy

        locker, wanted = Locker(self.locks, self.cache, self.reporter), [*map(self._as_locked, cells)]
        with self.cache.in_use():
            results = fix_locks(locker, wanted, self.advisories(advisories), scan_policy(self.matrix.path))
        self.matrix, self.locks = open_matrix(self.matrix.path, cache=self.cache)
        return results

    def import_file(self, path: StrPath, **options: Any) -> "Imported":
        """Add an environment that is `from` a file, and lock it. The options are those of `envkiln import`."""
        from envkiln.lock.importing.importer import FileImporter, ImportRequest

        locker = Locker(self.locks, self.cache, self.reporter)
        imported = FileImporter(self.matrix.path, ImportRequest(Path(path), **options), locker).run()
        self.matrix, self.locks = open_matrix(self.matrix.path, cache=self.cache)
        return imported

    def why(self, cell: Cell, package: str) -> "list[Explanation]":
        """Why its lock has a package, for each kind of package with that name."""
        from envkiln.lock.why import why

        return why(cell := self._as_locked(cell), self.locks.current(cell), package)

    def export_lock(self, cell: Cell, format: str, to: StrPath | None = None) -> "ExportedLock":
        """Its current lock as `pylock`, `requirements` or `conda-explicit`. With `to`, that file is written too."""
        from envkiln.ship.lock_export.exporter import export_lock

        lock = self.locks.current(cell := self._as_locked(cell))
        return export_lock(cell, lock, format, Path(to) if to else None, self.cache, self.reporter)

    # Building

    @cached_property
    def images(self) -> "BuiltImages":
        from envkiln.build.status import BuiltImages

        return BuiltImages(self.layout, self.locks, self.cache, self.reporter)

    @cached_property
    def builder(self) -> "ImageBuilder":
        from envkiln.build.builder import ImageBuilder
        from envkiln.store.shared_cache import shared_cache_of

        shared = shared_cache_of(self.cache, self.reporter)
        return ImageBuilder(self.layout, self.locks, self.cache, self.reporter, shared)

    def build(
        self,
        cells: Iterable[Cell],
        *,
        frozen: bool = False,
        relock_missing: bool = False,
        jobs: int | None = None,
        executor: Executor = "local",
        send: "SendLayer | None" = None,
    ) -> list["BuiltImage"]:
        """Build cells into the layout. With `frozen` no lock is ever written. `send` is what `pushing` gives."""
        from envkiln.judge.audit.store import passing_scan
        from envkiln.layers.job import Watchers

        def watchers(cell: Cell) -> Watchers:
            """No audit follows a bare push."""
            return Watchers(layer_made=partial(send, cell)) if send else Watchers(partial(passing_scan, self.cache))

        builder = replace(self.builder, watchers=watchers)
        elsewhere = self._slurm(jobs) if executor == "slurm" else None
        chosen = [self._as_locked(cell) for cell in cells]
        return builder.build(chosen, frozen=frozen, relock_missing=relock_missing, jobs=jobs, elsewhere=elsewhere)

    def leftovers(self) -> "Leftovers":
        from envkiln.build.leftovers import leftovers

        return leftovers(self.matrix, self.locks, self.layout)

    def verify(self, cells: Sequence[Cell], against: str, jobs: int | None = None) -> list["Verification"]:
        from envkiln.build.verify import verify

        return verify(self.builder, cells, against, jobs)

    def vendor(self, cells: Sequence[Cell], to: str) -> "Vendored":
        from envkiln.build.vendor import vendor

        return vendor(self.builder, cells, to)

    def run(
        self,
        cell: Cell,
        command: Sequence[str] = (),
        *,
        user: str | None = None,
        mounts: Sequence[str] = (),
        network: bool = False,
        gpu: bool = False,
        env: Mapping[str, str] | None = None,
        workdir: str | None = None,
        capture: bool = False,
    ) -> "Outcome":
        """Run a command, by default the image's own, in a built image. Mounts are SRC:DST or SRC:DST:ro.
        Its output goes to our streams, or with `capture` into the outcome."""
        from envkiln.sandbox.container import run_in_image

        image = self.images.last(self._as_locked(cell))
        return run_in_image(
            image,
            command,
            self.cache,
            self.reporter,
            user=user,
            mounts=mounts,
            network=network,
            gpu=gpu,
            env=env or {},
            workdir=workdir,
            capture=capture,
        )

    # Judging

    def test(self, cells: Iterable[Cell], *, profiles: Sequence[str] = ()) -> list["CheckResult"]:
        """Run the checks of built cells, and those of the named platforms."""
        from envkiln.image.unpacked import image_root
        from envkiln.judge.testing.runner import Runner
        from envkiln.judge.testing.subject import subject_of_cell

        built = [(cell, self.images.current(cell), self.locks.current(cell)) for cell in map(self._as_locked, cells)]
        with self.cache.in_use():
            roots = (image_root(image, self.cache, self.reporter) for _, image, _ in built)
            subjects = (subject_of_cell(cell, lock, image, next(roots)) for cell, image, lock in built)
            return [result for one in subjects for result in Runner(one, self.cache, self.reporter).run_all(profiles)]

    def test_image(
        self, target: str, *, platform: str | None = None, profiles: Sequence[str] = ()
    ) -> list["CheckResult"]:
        """Likewise for anyone's image: in a layout, an archive or a registry."""
        from envkiln.image.unpacked import image_root
        from envkiln.judge.audit.choose import ImageChooser
        from envkiln.judge.testing.runner import Runner
        from envkiln.judge.testing.subject import subject_of_image

        with self.cache.in_use():
            [(_, image)] = ImageChooser(self.matrix, self.images, self.cache, self.reporter).chosen([target], platform)
            subject = subject_of_image(target, image, image_root(image, self.cache, self.reporter), self.matrix.path)
            return Runner(subject, self.cache, self.reporter).run_all(profiles)

    def audit(
        self, targets: Sequence[str], platform: str | None = None, nodes: Sequence[str] = ()
    ) -> list[tuple[str, Image, "Audit"]]:
        """Of cells, layouts, archives or registries' images, each with the name that it was asked for by."""
        from envkiln.judge.audit.auditor import audit_image
        from envkiln.judge.audit.choose import ImageChooser, chosen_fleet
        from envkiln.judge.audit.policy import policy_beside

        fleet, policy = chosen_fleet(self.matrix, nodes), policy_beside(self.matrix.path)
        return [
            (name, image, audit_image(image, self.cache, self.reporter, fleet=fleet, policy=policy, name=name))
            for name, image in ImageChooser(self.matrix, self.images, self.cache, self.reporter).chosen(
                targets, platform
            )
        ]

    def check(self, cells: Sequence[Cell], fleet: Path | None = None, nodes: Sequence[str] = ()) -> "Grid":
        from envkiln.judge.fleet.check import check_fleet

        return check_fleet(
            cells,
            required_fleet(self.matrix.path, fleet),
            nodes,
            all_cells=self.matrix.cells,
            image_of=self.images.if_current,
            kernels=self._kernels,
            reporter=self.reporter,
        )

    def advisories(self, folder: StrPath | None = None) -> "Advisories":
        """Those of a folder of OSV's zips. Without one they are fetched, and cached for a day."""
        from envkiln.judge.scan.data.feeds import open_advisories

        return open_advisories(Path(folder) if folder else None, self.cache, self.reporter)

    def scan(
        self,
        targets: Iterable[Cell | StrPath],
        *,
        advisories: StrPath | None = None,
        policy: StrPath | None = None,
        platform: str | None = None,
    ) -> "Scan":
        """Of cells, lock files, release manifests or images. The policy is by default the one beside the matrix."""
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import scan

        rules = scan_policy(self.matrix.path, Path(policy) if policy else None)
        with self.cache.in_use():
            data = self.advisories(advisories)
            return scan(self._scan_subjects(targets, platform), data, rules, self.reporter)

    def licences(
        self, targets: Iterable[Cell | StrPath], *, policy: StrPath | None = None, platform: str | None = None
    ) -> "LicenceScan":
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import scan_licences

        rules = scan_policy(self.matrix.path, Path(policy) if policy else None)
        with self.cache.in_use():
            return scan_licences(self._scan_subjects(targets, platform), rules, self.reporter)

    def diff(self, old: str, new: str | None = None, globs: Sequence[str] = ()) -> "Diff":
        from envkiln.judge.diff.compare import compare
        from envkiln.judge.diff.snapshot import SnapshotReader

        reader = SnapshotReader(self.matrix.path, self.layout, self.cache, self.reporter)
        after = reader.read(new) if new else reader.of_matrix("working tree", self.matrix.path)
        return compare(reader.read(old), after, self.matrix.fleet, self._kernels, self.reporter, globs)

    def report(
        self, cells: Sequence[Cell], release: Release, title: str | None = None, advisories: Path | None = None
    ) -> "Report":
        from envkiln.judge.report.gather import ReportGatherer
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import scan_for_report

        def scan(locked: Sequence[Cell]) -> "Scan | None":
            subjects, policy = self._scan_subjects(locked, None), scan_policy(self.matrix.path)
            return scan_for_report(subjects, advisories, policy, self.cache, self.reporter)

        gatherer = ReportGatherer(self.matrix, self.images, self._audit_cell, scan, self._kernels, self.reporter)
        return gatherer.gather(cells, release, title)

    # Shipping

    def publish(
        self, cells: Sequence[Cell], to: Sequence[str], *, advisories: StrPath | None = None, **options: Any
    ) -> list["Published"]:
        from envkiln.ship.publish.publisher import publish

        options |= {"audit": self._audit_cell, "require_policy": partial(self._require_policy, advisories)}
        return publish(cells, to, all_cells=self.matrix.cells, documenter=self._documenter, **options)

    def history(
        self, registries: Sequence[str] = (), *, manifests: Sequence[StrPath] = (), insecure: bool = False
    ) -> "History":
        """The releases in these registries or repositories; by default, in those of the release manifest."""
        from envkiln.ship.history.history import History

        paths = list(map(Path, manifests))
        return History(self.matrix, self.locks, self.cache, self.reporter, registries, paths, insecure)

    def pushing(self, cells: Sequence[Cell], to: str) -> AbstractContextManager["SendLayer"]:
        """Pushes the cells once the block has built them."""
        from envkiln.ship.publish.push import pushed_afterwards

        return pushed_afterwards(
            cells, to, all_cells=self.matrix.cells, images=self.images, cache=self.cache, reporter=self.reporter
        )

    def documented(self, cell: Cell) -> "DocumentedImage":
        """A built image with its SBOM and provenance."""
        with self.cache.in_use():
            return self._documenter.built(cell)

    def export(
        self, cells: Sequence[Cell], formats: Sequence[str], to: Sequence[str], release: Path = DEFAULT_RELEASE
    ) -> list["Exported"]:
        from envkiln.ship.export.exporter import export

        return export(cells, formats, to, release, images=self.images, cache=self.cache, reporter=self.reporter)

    def load(self, cells: Sequence[Cell], engine: str) -> list["Loaded"]:
        from envkiln.ship.export.engines import load

        return load(cells, engine, self.images, self.reporter)

    def render(self, cells: Sequence[Cell], folder: Path, *, check: bool) -> tuple[list[Cell], dict[str, "FileState"]]:
        from envkiln.ship.render.folder import render

        return render(cells, folder, check=check, all_cells=self.matrix.cells, locks=self.locks, cache=self.cache)

    def machine_images(self, config: Path | None = None, release: Path = DEFAULT_RELEASE) -> "MachineImages":
        from envkiln.ship.cloud.machine_images import MachineImages

        return MachineImages(self.matrix, self.images, self.cache, self.reporter, config, release)

    def _as_locked(self, cell: Cell) -> Cell:
        """A caller may hold a cell from before its lock moved to another edition."""
        return self.locks.as_locked(cell)

    def _slurm(self, jobs: int | None) -> "Elsewhere":
        try:
            from envkiln.build.slurm.dispatch import make_on_slurm
        except ImportError as error:
            cause = f"Slurm needs a library that is not installed ({error})"
            raise EnvkilnError(cause, hint="run `pip install 'envkiln[slurm]'`") from None
        return partial(make_on_slurm, self.builder, jobs)

    def _audit_cell(self, cell: Cell, image: Image) -> "Audit":
        from envkiln.judge.audit.auditor import audit_image
        from envkiln.judge.audit.policy import policy_beside

        fleet, policy = self.matrix.fleet, policy_beside(self.matrix.path)
        return audit_image(image, self.cache, self.reporter, fleet=fleet, policy=policy, name=cell.name)

    def _require_policy(self, advisories: StrPath | None, images: Mapping[Cell, Image]) -> None:
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import require_policy_met, scan

        if policy := scan_policy(self.matrix.path):
            subjects = [self._subject_reader.of_built(cell, image) for cell, image in images.items()]
            require_policy_met(scan(subjects, self.advisories(advisories), policy, self.reporter))

    def _scan_subjects(self, targets: Iterable[Cell | StrPath], platform: str | None) -> "list[ScanSubject]":
        reader, subjects = self._subject_reader, []
        for target in targets:
            if isinstance(target, Cell):
                subjects.append(reader.of_cell(self._as_locked(target)))
            elif Path(target).suffix == ".json":
                subjects += reader.of_file(Path(target), platform)
            else:
                from envkiln.judge.audit.choose import ImageChooser

                chooser = ImageChooser(self.matrix, self.images, self.cache, self.reporter)
                subjects += (reader.of_image(*named) for named in chooser.chosen([str(target)], platform))
        return subjects

    @property
    def _subject_reader(self) -> "SubjectReader":
        from envkiln.judge.scan.subjects import SubjectReader

        return SubjectReader(self.matrix, self.locks, self.cache, self.reporter)

    @property
    def _kernels(self) -> "KernelReader":
        from envkiln.judge.fleet.libraries import KernelReader

        return KernelReader(self.cache, self.reporter, self.matrix.needs)

    @property
    def _documenter(self) -> "Documenter":
        from envkiln.ship.publish.publication import Documenter

        return Documenter(self.matrix.path, self.images, self.builder)
