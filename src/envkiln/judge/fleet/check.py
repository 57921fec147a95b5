"""Checks a project's cells against its fleet. A cell that is built is judged by its image's binaries."""

from collections.abc import Callable, Sequence

from envkiln.base.globs import names_cell
from envkiln.base.progress import Reporter
from envkiln.cuda.triton import TRITON_FINDING
from envkiln.image.oci import Image
from envkiln.judge.fleet.grid import Grid, judge_all
from envkiln.judge.fleet.libraries import KernelReader
from envkiln.judge.fleet.verdict import Demands
from envkiln.model.lock import Lock
from envkiln.plan.environment import final_env
from envkiln.spec.cell import Cell
from envkiln.spec.compression import zstd_source
from envkiln.spec.fleet import Fleet


def check_fleet(
    cells: Sequence[Cell],
    fleet: Fleet,
    node_globs: Sequence[str] = (),
    *,
    all_cells: Sequence[Cell],
    image_of: Callable[[Cell], Image | None],
    lock_of: Callable[[Cell], Lock | None],
    kernels: KernelReader,
    reporter: Reporter,
) -> Grid:
    """Return the verdict for each of `cells` on each selected node type.

    The images of `cells` are audited if they have not been yet. The rest of `all_cells` may be suggested as
    alternatives, but their images are not read.
    """
    nodes, chosen = fleet.chosen(node_globs), set(cells)
    for doubt in [*fleet.doubts, *_unmatched_excepts(fleet, all_cells)]:
        reporter.warn(doubt)

    def has_zstd_layers(cell: Cell) -> bool:
        if zstd_source(cell, lock_of(cell), lambda child: lock_of(child.lineage[1])):
            return True
        # Only the built image shows how the layers of a base image are compressed.
        lowest = cell.lineage[-1]
        image = image_of(lowest) if lowest.published_ancestor or lowest.spec.base else None
        return bool(image and image.has_zstd_layers)

    def demands_of(cell: Cell) -> Demands:
        is_zstd = has_zstd_layers(cell)
        if not cell.cuda:
            return Demands(cell.platform.name, None, final_env(cell, {}, {}), is_zstd)
        if not (image := image_of(cell)):
            return Demands(cell.platform.name, cell.cuda, final_env(cell, {}, {}), is_zstd)
        if not (audit := kernels.audit(image, may_read=cell in chosen)):
            return Demands(cell.platform.name, cell.cuda, image.env, is_zstd)
        # A wheel may bring a different minor version of CUDA than the cell names. Its PTX has that version, so judge by
        # it.
        cuda = audit.cuda or cell.cuda
        return Demands(
            cell.platform.name,
            cuda,
            image.env,
            is_zstd,
            audit.libraries,
            audit.lost_gpu_code,
            audit.glibc,
            audit.network_parts,
            any(finding.id == TRITON_FINDING for finding in audit.findings),
            cell.spec.uses,
            audit.unopened,
        )

    grid = judge_all(cells, nodes, fleet.catalog, demands_of, alternatives=all_cells)
    for warning in grid.warnings:
        reporter.warn(warning)
    return grid


def _unmatched_excepts(fleet: Fleet, cells: Sequence[Cell]) -> list[str]:
    globs = (glob for node in fleet.nodes for glob in node.excused)
    idle = (glob for glob in globs if not any(names_cell(glob, cell.name) for cell in cells))
    return [f"{glob.origin}: '{glob}' matches no cell" for glob in idle]
