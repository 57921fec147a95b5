"""Checks a project's cells against its fleet, with the binaries of those that are built."""

from collections.abc import Mapping, Sequence

from envkiln.fleet.built import image_of_its_lock, libraries_of
from envkiln.fleet.grid import Grid, judge_all
from envkiln.fleet.nodes import Fleet, names_cell
from envkiln.fleet.verdict import Demands
from envkiln.oci.image import Image
from envkiln.plan.environment import final_env
from envkiln.project import Project
from envkiln.spec.cell import Cell


def check(
    project: Project,
    cells: Sequence[Cell],
    fleet: Fleet,
    node_globs: Sequence[str] = (),
    images: Mapping[Cell, Image | None] | None = None,
) -> Grid:
    """A chosen cell's image is read if no audit has read it; the other cells, which may be suggested, are not.

    `images` are those that the caller has looked up already.
    """
    nodes, chosen = fleet.chosen(node_globs), set(cells)
    for doubt in [*fleet.doubts, *_idle_excuses(fleet, project.cells())]:
        project.reporter.warn(doubt)

    def demands_of(cell: Cell) -> Demands:
        is_zstd = cell.spec.compression == "zstd"
        if not cell.cuda:
            return Demands(cell.platform.name, None, is_zstd=is_zstd)
        if not (image := images[cell] if images and cell in images else image_of_its_lock(project, cell)):
            return Demands(cell.platform.name, cell.cuda, final_env(cell, {}, {}), is_zstd)
        libraries = libraries_of(image, project, may_read=cell in chosen)
        return Demands(cell.platform.name, cell.cuda, image.env, is_zstd, libraries)

    return judge_all(cells, nodes, fleet.catalog, demands_of, alternatives=project.cells())


def _idle_excuses(fleet: Fleet, cells: Sequence[Cell]) -> list[str]:
    globs = (glob for node in fleet.nodes for glob in node.excused)
    idle = (glob for glob in globs if not any(names_cell(glob, cell.name) for cell in cells))
    return [f"{glob.origin}: '{glob}' matches no cell" for glob in idle]
