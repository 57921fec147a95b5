"""Collects the data for the HTML page of `envkiln report`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from envkiln.base.errors import shown
from envkiln.base.formatting import counted
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages
from envkiln.image.oci import Image
from envkiln.judge.audit.result import Audit
from envkiln.judge.fleet.check import check_fleet
from envkiln.judge.fleet.grid import Grid
from envkiln.judge.fleet.libraries import KernelReader
from envkiln.judge.report.packages import PackageRow, packages_of
from envkiln.judge.report.pulling import load_command, published_as, pull_commands
from envkiln.judge.report.sizes import Sizes, sizes_of
from envkiln.judge.scan.result import Scan
from envkiln.model.findings import Finding
from envkiln.model.release import Release
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix


@dataclass(frozen=True)
class CellRow:
    """The data that the report shows for one cell."""

    cell: Cell
    title: str
    image: Image | None
    state: str
    findings: Sequence[Finding] | None
    """The audit's findings. None if the cell has no current image to audit."""
    commands: Sequence[str]

    @property
    def has_problems(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings or ())

    @property
    def tally(self) -> str:
        counts = Counter(finding.severity for finding in self.findings or ())
        return ", ".join(counted(count, severity) for severity, count in counts.items()) or "none"


@dataclass(frozen=True)
class Report:
    title: str
    entries: Sequence[CellRow]
    grid: Grid | None
    sizes: Sizes
    packages: dict[PackageRow, list[int]]
    """Each package, with the indexes in `entries` of the cells that have it."""
    scan: Scan | None
    """The vulnerability scan of the locked cells. None if no advisories are available."""

    @property
    def summary(self) -> str:
        built = sum(bool(entry.image) for entry in self.entries)
        return f"Cells: {len(self.entries)}, of which {built} built. Verdicts and findings come from the images' files."


@dataclass(frozen=True)
class ReportGatherer:
    matrix: Matrix
    images: BuiltImages
    audit: Callable[[Cell, Image], Audit]
    scan: Callable[[Sequence[Cell]], Scan | None]
    kernels: KernelReader
    reporter: Reporter

    def gather(self, cells: Sequence[Cell], release: Release, title: str | None = None) -> Report:
        """Collect the report's data for `cells`. This audits each image that has not been audited yet."""
        has_platforms, image_of = len({cell.platform for cell in cells}) > 1, cache(self.images.if_current)
        rows = [self._row(cell, image_of(cell), release, has_platforms) for cell in cells]
        locks = self.images.locks
        locked = [cell for cell in cells if locks.state(cell) == "current"]
        packages = packages_of({cell: locks.current(cell) for cell in locked})
        indexes = {cell: index for index, cell in enumerate(cells)}
        grid = None
        if fleet := self.matrix.fleet:
            grid = check_fleet(
                cells,
                fleet,
                all_cells=self.matrix.cells,
                image_of=image_of,
                lock_of=self.images.locks.read,
                kernels=self.kernels,
                reporter=self.reporter,
            )
        return Report(
            title=title or f"Images of {shown(self.matrix.path)}",
            entries=rows,
            grid=grid,
            sizes=sizes_of({row.title: row.image for row in rows if row.image}),
            packages={package: [indexes[cell] for cell in holders] for package, holders in packages.items()},
            scan=self.scan(locked),
        )

    def _row(self, cell: Cell, image: Image | None, release: Release, has_platforms: bool) -> CellRow:
        title = f"{cell.name} ({cell.platform.architecture})" if has_platforms else cell.name
        if released := published_as(cell, image, release):
            state, commands = "published" if image else "published earlier, and not built here", pull_commands(released)
        elif image:
            state, commands = "built, and not published", [load_command(self.matrix.path, self.images.layout, cell)]
        else:
            state, commands = "not built" if self.images.locks.state(cell) == "current" else "not locked", []
        return CellRow(cell, title, image, state, self.audit(cell, image).findings if image else None, commands)
