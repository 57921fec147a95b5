"""Collects what the page shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from envkiln.audit import Finding, audit_cell
from envkiln.errors import shown
from envkiln.fleet.built import image_of_its_lock
from envkiln.fleet.check import check
from envkiln.fleet.grid import Grid
from envkiln.fleet.nodes import fleet_beside
from envkiln.oci.image import Image
from envkiln.project import Project
from envkiln.publish.release import Release
from envkiln.report.packages import Package, packages_of
from envkiln.report.pulling import load_command, published_as, pull_commands
from envkiln.report.sizes import Sizes, sizes_of
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class Entry:
    """A cell on the page."""

    cell: Cell
    title: str
    image: Image | None
    state: str
    findings: Sequence[Finding] | None
    """None if there is no image to audit."""
    commands: Sequence[str]

    @property
    def has_problems(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings or ())

    @property
    def tally(self) -> str:
        counts = Counter(finding.severity for finding in self.findings or ())
        return ", ".join(f"{count} {severity}{'s' * (count > 1)}" for severity, count in counts.items()) or "none"


@dataclass(frozen=True)
class Report:
    title: str
    entries: Sequence[Entry]
    grid: Grid | None
    sizes: Sizes
    packages: dict[Package, list[int]]
    """With the indexes of the entries that have each."""

    @property
    def summary(self) -> str:
        built = sum(bool(entry.image) for entry in self.entries)
        return f"Cells: {len(self.entries)}, of which {built} built. Verdicts and findings come from the images' files."


def gather(project: Project, cells: Sequence[Cell], release: Release, title: str | None = None) -> Report:
    """Audits each image that has not been audited."""
    has_platforms = len({cell.platform for cell in cells}) > 1
    entries = [_entry(project, cell, release, has_platforms) for cell in cells]
    locks = {cell: project.current_lock(cell) for cell in cells if project.lock_state(cell) == "current"}
    indexes = {cell: index for index, cell in enumerate(cells)}
    fleet = fleet_beside(project.matrix)
    return Report(
        title=title or f"Images of {shown(project.matrix)}",
        entries=entries,
        grid=check(project, cells, fleet, images={entry.cell: entry.image for entry in entries}) if fleet else None,
        sizes=sizes_of({entry.title: entry.image for entry in entries if entry.image}),
        packages={package: [indexes[cell] for cell in holders] for package, holders in packages_of(locks).items()},
    )


def _entry(project: Project, cell: Cell, release: Release, has_platforms: bool) -> Entry:
    title = f"{cell.name} ({cell.platform.architecture})" if has_platforms else cell.name
    image = image_of_its_lock(project, cell)
    if released := published_as(cell, image, release):
        state, commands = "published" if image else "published earlier, and not built here", pull_commands(released)
    elif image:
        state, commands = "built, and not published", [load_command(project, cell)]
    else:
        state, commands = "not built" if project.lock_state(cell) == "current" else "not locked", []
    return Entry(cell, title, image, state, audit_cell(project, cell).findings if image else None, commands)
