"""Entries of a release manifest that no longer say what a reader would take them to."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from envkiln.base.errors import InputError, shown
from envkiln.image.layout import Layout
from envkiln.lock.neighbours import cells_beside
from envkiln.model.release import Release, ReleasedExport
from envkiln.ship.publish.names import short_digest
from envkiln.spec.cell import Cell

CellKey = tuple[str, str]
"""A cell's name and platform."""


def removed_cells(release: Release, cells: Sequence[Cell], matrix: Path, *, must_know: bool = False) -> list[CellKey]:
    """Return the cells that the release has, and that neither the matrix nor one beside it has.

    If one beside it can't be read, there are none, or with `must_know` that is an error."""
    listed = {(image.cell, image.platform) for image in release.images}
    listed |= {(export.cell, export.platform) for export in release.exports}
    if not (removed := listed - {(cell.name, cell.platform.name) for cell in cells}):
        return []
    try:
        return sorted(removed - {(cell.name, cell.platform.name) for cell in cells_beside(matrix)})
    except InputError:
        if must_know:
            raise
        return []


def removal_warning(removed: CellKey, manifest: Path, matrix: Path) -> str:
    name, platform = removed
    prune = shlex.join(["envkiln", "release", "--prune", "--release", shown(manifest), "-f", shown(matrix)])
    return f"the release has {name} for {platform}, which is no longer in the matrix; `{prune}` drops it"


def without_cells(release: Release, removed: Sequence[CellKey]) -> Release:
    images = tuple(image for image in release.images if (image.cell, image.platform) not in removed)
    exports = tuple(export for export in release.exports if (export.cell, export.platform) not in removed)
    return release.model_copy(update={"images": images, "exports": exports})


def export_remark(export: ReleasedExport, release: Release, layout: Layout) -> str:
    """Empty if the file is of the published image or, where none is published, of the built one."""
    published, built = release.image(export.cell, export.platform), None
    # A damaged layout should not keep a manifest from being shown.
    with suppress(InputError):
        built = layout.get(export.cell, export.platform, may_lack=())
    if not (current := published or built) or current.digest == export.digest:
        return ""
    if built and built.digest == export.digest:
        return f"not published yet ({short_digest(export.digest)})"
    return f"older digest ({short_digest(export.digest)})"
