"""Finds the outdated entries of a release manifest: removed cells, and exports of other images than the current."""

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
"""A cell's name and architecture."""


def removed_cells(release: Release, cells: Sequence[Cell], matrix: Path, *, must_know: bool = False) -> list[CellKey]:
    """Return the release's cells that are in neither this matrix nor another matrix in the same folder.

    If one of the other matrices can't be read, return no cells, or raise if `must_know` is set.
    """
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
    """Return a remark such as "older digest (…)" if an exported file is not of the cell's current image, or else "".

    The current image is the published one, or the built one if none is published.
    """
    published, built = release.image(export.cell, export.platform), None
    # A damaged layout should not keep a manifest from being shown.
    with suppress(InputError):
        built = layout.get(export.cell, export.platform, may_lack=())
    if not (current := published or built) or current.digest == export.digest:
        return ""
    if built and built.digest == export.digest:
        return f"not published yet ({short_digest(export.digest)})"
    return f"older digest ({short_digest(export.digest)})"
