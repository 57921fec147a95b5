"""Finds the cells that a release does not hold as they are now."""

from collections.abc import Sequence

from envkiln.build.inputs import inputs_hash
from envkiln.project import Project
from envkiln.publish.release import Release
from envkiln.spec.cell import Cell


def changed_among(project: Project, cells: Sequence[Cell], release: Release) -> list[Cell]:
    """Builds and downloads nothing. A cell's platforms are published together, so they change together."""

    def is_changed(cell: Cell) -> bool:
        released = release.image(cell.name, cell.platform.name)
        if not released or project.lock_state(cell) != "current":
            return True
        return released.inputs != inputs_hash(cell, project.current_lock(cell))

    changed = {cell.name for cell in cells if is_changed(cell)}
    return [cell for cell in cells if cell.name in changed]
