"""The Python API, which the commands also use. It only connects the packages that lock, build, judge and ship.

A project keeps no state between calls: each call reads the matrix, the locks and the host's settings again. Those
packages are imported where they are used, so that a command doesn't load those that it doesn't need.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from envkiln.base.errors import InputError
from envkiln.base.once import one_call
from envkiln.image.oci import Image
from envkiln.lock.locker import LockResult
from envkiln.lock.locks import LockState
from envkiln.lock.staleness.request import Update
from envkiln.model.release import DEFAULT_RELEASE, Release
from envkiln.project.parts import ProjectParts, StrPath, optional_path
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import required_fleet
from envkiln.spec.matrix import Matrix
from envkiln.spec.select import Selection

if TYPE_CHECKING:
    from envkiln.build.assemble import BuiltImage
    from envkiln.build.leftovers import Leftovers
    from envkiln.build.vendor import Vendored
    from envkiln.build.verify import Verification
    from envkiln.judge.audit.result import Audit
    from envkiln.judge.diff.compare import Diff
    from envkiln.judge.fix.result import FixOutcome
    from envkiln.judge.fleet.grid import Grid
    from envkiln.judge.report.gather import Report
    from envkiln.judge.scan.result import LicenceScan, Scan
    from envkiln.judge.testing.runner import CheckResult
    from envkiln.lock.importing.importer import Imported
    from envkiln.lock.why import Explanation
    from envkiln.sandbox.interface import Outcome
    from envkiln.ship.ci.pipeline import PipelineOutcome
    from envkiln.ship.cloud.machine_images import MachineImages
    from envkiln.ship.export.engines import Loaded
    from envkiln.ship.export.exporter import Exported
    from envkiln.ship.history.history import History
    from envkiln.ship.lock_export.exporter import ExportedLock
    from envkiln.ship.publish.publication import DocumentedImage
    from envkiln.ship.publish.publisher import Published
    from envkiln.ship.render.folder import FileState

Executor = Literal["local", "slurm"]


class Project(ProjectParts):
    # Cells and locks

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        """Return the matrix's cells that `selection` matches, or all of them."""
        with one_call():
            return Matrix(self.path, self.locks, self.reporter).select(selection or Selection())

    def cell(self, name: str, platform: str | None = None) -> Cell:
        """Return the one cell that a name or glob matches. Raise `InputError` if it matches none or several.

        If the cell has several architectures, `platform` chooses one. The default is this host's, if the cell has it.
        """
        with one_call():
            return Matrix(self.path, self.locks, self.reporter).cell(name, platform)

    def lock_state(self, cell: Cell) -> LockState:
        """Return whether the cell's lock is "current", "stale" or "missing"."""
        with self._call([cell]) as (_, [cell]):
            return self.locks.state(cell)

    def lock(
        self,
        cells: Iterable[Cell],
        *,
        update: bool | Iterable[str] = False,
        upgrade: bool = False,
        dry_run: bool = False,
    ) -> list[LockResult]:
        """Write a lock for each cell whose lock is missing or stale, and return one result for each cell.

        `update=True` lets every pin move, and a list of names lets only those packages move. `upgrade` moves the locks
        to the newest edition. No lock is written with `dry_run`, or if any cell can't be solved.
        """
        with self._call(cells) as (_, cells):
            return self._locker.lock(cells, Update.of(update), upgrade=upgrade, completing=True, dry_run=dry_run)

    def fix(
        self, cells: Iterable[Cell], *, advisories: StrPath | None = None, dry_run: bool = False
    ) -> list[tuple[LockResult, "FixOutcome"]]:
        """Lock the cells, and then move as few pins as possible to fix the vulnerabilities that `scan` finds."""
        from envkiln.judge.fix.result import fix_locks
        from envkiln.judge.scan.policy import scan_policy

        with self._call(cells) as (_, cells), self.cache.in_use():
            return fix_locks(self._locker, cells, self._advisories(advisories), scan_policy(self.path), dry_run=dry_run)

    def import_file(self, path: StrPath, **options: Any) -> "Imported":
        """Add an environment from a file or a Dockerfile, and lock it. The options are those of `envkiln import`."""
        from envkiln.judge.secrets.detector import secret_in_variable
        from envkiln.lock.importing.dockerfile.importer import DockerfileImporter
        from envkiln.lock.importing.dockerfile.syntax import is_a_dockerfile
        from envkiln.lock.importing.importer import FileImporter, ImportRequest

        request = ImportRequest(Path(path), **options)
        with one_call():
            if is_a_dockerfile(request.path):
                return DockerfileImporter(self.path, request, self._locker, secret_in_variable).run()
            return FileImporter(self.path, request, self._locker).run()

    def why(self, cell: Cell, package: str) -> "list[Explanation]":
        """Explain why the cell's lock has `package`.

        There is one explanation for each kind of package with that name.
        """
        from envkiln.lock.why import why

        with self._call([cell]) as (_, [cell]):
            return why(cell, self.locks.current(cell), package)

    def export_lock(self, cell: Cell, format: str, to: StrPath | None = None) -> "ExportedLock":
        """Export the cell's current lock as `pylock`, `requirements` or `conda-explicit`. If `to` is given, write that
        file.
        """
        from envkiln.ship.lock_export.exporter import export_lock

        with self._call([cell]) as (_, [cell]):
            return export_lock(cell, self.locks.current(cell), format, optional_path(to), self.cache, self.reporter)

    # Building

    def build(
        self,
        cells: Iterable[Cell],
        *,
        frozen: bool = False,
        relock_missing: bool = False,
        jobs: int | None = None,
        executor: Executor = "local",
        push: str | None = None,
        labels: Mapping[str, str] | None = None,
        cache_from: Sequence[str] = (),
        insecure: bool = False,
    ) -> list["BuiltImage"]:
        """Build the cells into the OCI layout, and return the built images.

        `push` names a REGISTRY/PREFIX to upload them to. With `frozen`, no lock is ever written. `labels` are added to
        each image, and change neither the spec nor any layer. Layers already published under `push`, or under a
        REGISTRY/PREFIX in `cache_from`, are reused instead of rebuilt.
        """
        from envkiln.judge.audit.store import passing_scan
        from envkiln.layers.job import Watchers

        with self._call(cells) as (matrix, cells):
            builder, elsewhere, trusted = self.builder, None, [*([] if push is None else [push]), *cache_from]
            layers = self._registry_cache(matrix, trusted, insecure) if trusted else None
            if executor == "slurm":
                from envkiln.build.slurm.dispatch import make_on_slurm

                elsewhere = make_on_slurm
                if cache_from:
                    hint = "leave out --cache-from or --executor; with Slurm, use a shared cache instead"
                    raise InputError("Slurm's nodes can't take layers from --cache-from", hint=hint)
            elif layers:
                builder = replace(builder, lend=layers.lend, downloads_loans=push is None)
            build = partial(
                builder.build,
                cells,
                frozen=frozen,
                relock_missing=relock_missing,
                jobs=jobs,
                elsewhere=elsewhere,
                labels=labels,
            )
            watchers = Watchers(partial(passing_scan, self.cache, with_packages=push is None))
            if push is None or not layers:
                return build(lambda _: watchers)
            from envkiln.ship.publish.push import build_and_push

            gate = self._gate(matrix).for_a_push
            return build_and_push(build, watchers, cells, push, matrix.cells, self.images, gate, layers)

    def leftovers(self) -> "Leftovers":
        """Return the locks and built images that no cell uses any more. Nothing is deleted."""
        from envkiln.build.leftovers import leftovers

        with self._call() as (matrix, _):
            return leftovers(matrix, self.locks, self.layout)

    def verify(
        self, cells: Sequence[Cell], against: str, jobs: int | None = None, labels: Mapping[str, str] | None = None
    ) -> list["Verification"]:
        """Rebuild the cells from their locks, and return each one's digest beside the expected digest.

        `against` is an image digest, a release manifest or a release's version. The locks and the layout are not
        changed.
        """
        from envkiln.build.verify import verify

        with self._call(cells) as (_, cells):
            return verify(self.builder, cells, against, jobs, labels)

    def vendor(self, cells: Sequence[Cell], to: str) -> "Vendored":
        """Copy everything that building the cells would download to the folder or bucket `to`, for offline builds."""
        from envkiln.build.vendor import vendor

        with self._call(cells) as (_, cells):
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
        live: bool = False,
    ) -> "Outcome":
        """Run a command in the cell's built image, or the image's default command if none is given.

        Each mount is SRC:DST or SRC:DST:ro. Output goes to this process's stdout and stderr, or with `capture` into the
        returned outcome. `live` mounts your own files over their copies in the image.
        """
        from envkiln.build.live import with_working_tree
        from envkiln.sandbox.container import run_in_image

        with self._call([cell]) as (_, [cell]):
            image, tree = with_working_tree(self.images, cell) if live else (self.images.last(cell), None)
            run = partial(run_in_image, image, command, self.cache, self.reporter, capture=capture, live=tree)
            return run(user=user, mounts=mounts, network=network, gpu=gpu, env=env or {}, workdir=workdir)

    # Judging

    def test(self, cells: Iterable[Cell], *, profiles: Sequence[str] = ()) -> list["CheckResult"]:
        """Run the checks of built cells, plus the checks of the ML platforms named in `profiles`."""
        from envkiln.judge.testing.targets import check_cells

        with self._call(cells) as (_, cells):
            return check_cells(cells, profiles, self.images, self._results)

    def test_image(
        self, target: str, *, platform: str | None = None, profiles: Sequence[str] = ()
    ) -> list["CheckResult"]:
        """Run the checks on any image, even one that envkiln didn't build. `target` is a layout, archive or registry
        image.
        """
        from envkiln.judge.testing.targets import check_image

        with self._call() as (matrix, _):
            return check_image(target, platform, profiles, self._chooser(matrix), self._results)

    def audit(
        self, targets: Sequence[str], platform: str | None = None, nodes: Sequence[str] = ()
    ) -> list[tuple[str, Image, "Audit"]]:
        """Audit cells, layouts, archives or registry images. Return (requested name, image, audit) for each."""
        with self._call() as (matrix, _):
            return self._chooser(matrix).audited(targets, platform, nodes)

    def check(self, cells: Sequence[Cell], fleet: Path | None = None, nodes: Sequence[str] = ()) -> "Grid":
        """Return a verdict on whether each cell runs on each node type.

        `fleet` defaults to fleet.yaml beside the matrix. `nodes` selects node types by name or glob.
        """
        from envkiln.judge.fleet.check import check_fleet

        with self._call(cells) as (matrix, cells):
            return check_fleet(
                cells,
                required_fleet(self.path, fleet),
                nodes,
                all_cells=matrix.cells,
                image_of=self.images.if_current,
                lock_of=self.locks.read,
                kernels=self._kernels(matrix),
                reporter=self.reporter,
            )

    def scan(
        self,
        targets: Iterable[Cell | StrPath],
        *,
        advisories: StrPath | None = None,
        policy: StrPath | None = None,
        platform: str | None = None,
    ) -> "Scan":
        """Scan cells, lock files, release manifests or images for vulnerabilities.

        `policy` defaults to the policy file next to the matrix.
        """
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import scan

        with self._call() as (matrix, _), self.cache.in_use():
            rules, data = scan_policy(self.path, optional_path(policy)), self._advisories(advisories)
            return scan(self._subjects(matrix).of_targets(targets, platform), data, rules, self.reporter)

    def licences(
        self, targets: Iterable[Cell | StrPath], *, policy: StrPath | None = None, platform: str | None = None
    ) -> "LicenceScan":
        """List the licences of the packages in cells, lock files, release manifests or images.

        The result's `violations` are those that `policy` denies. It defaults to scan.yaml beside the matrix.
        """
        from envkiln.judge.scan.policy import scan_policy
        from envkiln.judge.scan.scanner import scan_licences

        with self._call() as (matrix, _), self.cache.in_use():
            rules = scan_policy(self.path, optional_path(policy))
            return scan_licences(self._subjects(matrix).of_targets(targets, platform), rules, self.reporter)

    def diff(self, old: str, new: str | None = None, globs: Sequence[str] = ()) -> "Diff":
        """Return how the cells differ between `old` and `new`, which defaults to the working tree.

        Each is a git revision, a lock file, a matrix file, or a release manifest or its version. `globs` selects cells
        by name.
        """
        from envkiln.judge.diff.compare import compare
        from envkiln.judge.diff.snapshot import SnapshotReader

        with self._call() as (matrix, _):
            reader = SnapshotReader(self.path, self.layout, self.cache, self.reporter)
            after = reader.read(new) if new else reader.of_matrix("working tree", self.path)
            return compare(reader.read(old), after, matrix.fleet, self._kernels(matrix), self.reporter, globs)

    def report(
        self, cells: Sequence[Cell], release: Release, title: str | None = None, advisories: Path | None = None
    ) -> "Report":
        """Collect the data for the HTML page of `envkiln report`: the cells' packages, sizes, findings and verdicts."""
        from envkiln.judge.report.gather import ReportGatherer
        from envkiln.judge.scan.scanner import scan_for_report

        with self._call(cells) as (matrix, cells):
            audit, scan = self._chooser(matrix).audit_of, partial(scan_for_report, self._subjects(matrix), advisories)
            gatherer = ReportGatherer(matrix, self.images, audit, scan, self._kernels(matrix), self.reporter)
            return gatherer.gather(cells, release, title)

    # Shipping

    def publish(
        self,
        cells: Sequence[Cell],
        to: Sequence[str],
        *,
        advisories: StrPath | None = None,
        allow_audit_errors: bool = False,
        **options: Any,
    ) -> list["Published"]:
        """Push the cells to each REGISTRY/PREFIX in `to` with their SBOMs and provenance, and record the release.

        A cell is built first if necessary, and must pass the gate. `options`, such as `version` and `dry_run`,
        correspond to the flags of `envkiln publish`.
        """
        from envkiln.ship.publish.publisher import publish

        with self._call(cells) as (matrix, cells):
            gate = self._gate(matrix, advisories, allow_audit_errors)
            return publish(cells, to, all_cells=matrix.cells, documenter=self._documenter, gate=gate, **options)

    def ci(
        self,
        cells: Sequence[Cell],
        to: Sequence[str] = (),
        *,
        advisories: StrPath | None = None,
        allow_audit_errors: bool = False,
        **options: Any,
    ) -> "PipelineOutcome":
        """Check the locks, then build and test each cell. If all pass, publish them to the registries in `to`."""
        from envkiln.ship.ci.pipeline import Pipeline

        with self._call(cells) as (matrix, cells):
            gate = self._gate(matrix, advisories, allow_audit_errors)
            publish = partial(self.publish, advisories=advisories, allow_audit_errors=allow_audit_errors)
            stages = self.build, self.test, gate, publish
            return Pipeline(self.path, matrix.cells, self.images, self._results, *stages).run(cells, to, **options)

    def history(
        self, registries: Sequence[str] = (), *, manifests: Sequence[StrPath] = (), insecure: bool = False
    ) -> "History":
        """Return the releases in the given registries or repositories, by default those in the release manifest."""
        from envkiln.ship.history.history import History

        return History(self.matrix.path, self.cache, self.reporter, registries, list(map(Path, manifests)), insecure)

    def documented(self, cell: Cell) -> "DocumentedImage":
        """Return the cell's built image together with its SBOM and provenance."""
        with self._call([cell]) as (_, [cell]), self.cache.in_use():
            return self._documenter.built(cell)

    def export(
        self,
        cells: Sequence[Cell],
        formats: Sequence[str],
        to: Sequence[str],
        release: Path = DEFAULT_RELEASE,
        **gate: Any,
    ) -> list["Exported"]:
        """Write each built cell in each format, such as "sif", to each folder or bucket in `to`.

        The images must pass the gate. The files are added to the release manifest at `release`.
        """
        from envkiln.ship.export.exporter import export

        with self._call(cells) as (matrix, cells):
            return export(cells, formats, to, release, images=self.images, gate=self._gate(matrix, **gate))

    def load(self, cells: Sequence[Cell], engine: str, **gate: Any) -> list["Loaded"]:
        """Load the built cells into the local `engine`, "docker" or "podman". The images must pass the gate."""
        from envkiln.ship.export.engines import load

        with self._call(cells) as (matrix, cells):
            return load(cells, engine, self.images, self.reporter, self._gate(matrix, **gate))

    def render(self, cells: Sequence[Cell], folder: Path, *, check: bool) -> tuple[list[Cell], dict[str, "FileState"]]:
        """Write the cells as Dockerfiles and Apptainer definitions into `folder`, or with `check` only compare them.

        Return all the cells in the folder, and the files that differed.
        """
        from envkiln.ship.render.folder import render

        with self._call(cells) as (matrix, cells):
            return render(cells, folder, check=check, all_cells=matrix.cells, locks=self.locks, gate=self._gate(matrix))

    def machine_images(
        self, config: Path | None = None, release: Path = DEFAULT_RELEASE, **gate: Any
    ) -> "MachineImages":
        """Return an object that builds and publishes machine images, such as AMIs, with cells preloaded.

        `config` defaults to cloud.yaml beside the matrix.
        """
        from envkiln.ship.cloud.machine_images import MachineImages

        matrix = self.matrix
        return MachineImages(
            matrix, self.images, self.cache, self.reporter, config, release, self._gate(matrix, **gate)
        )
