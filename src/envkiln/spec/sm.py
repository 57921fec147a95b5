"""Chooses the GPU compute capabilities that a cell's sources are compiled for, using its edition's tables."""

from envkiln.base.errors import InputError
from envkiln.cuda.catalog import Catalog, Toolkit
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import fleet_gpus


def sm_targets(cell: Cell) -> tuple[int, ...]:
    """Return the compute capabilities to compile for, lowest first: the spec's `sm`, else the fleet's, else the common
    ones.
    """
    assert cell.cuda
    toolkit = compiling_toolkit(cell, cell.cuda)
    lowest, highest = toolkit.lowest_sm, toolkit.highest_sm
    named = {int(text.replace(".", "")): text for text in cell.spec.sm}
    for sm, text in named.items():
        if not lowest <= sm <= highest:
            hint = f"choose from {lowest} to {highest}; newer GPUs can run the PTX code of the highest target"
            raise cell.error(f"names sm {sm}, which CUDA {cell.cuda} can't compile for", hint=hint, at=text)
    common = tuple(sm for sm in cell.rules.common_sm if lowest <= sm <= highest)
    return tuple(sorted(named)) or fleet_sm(cell) or common


def compiling_toolkit(cell: Cell, version: str) -> Toolkit:
    if not (toolkit := (catalog := Catalog(cell.rules.hardware)).toolkit(version)):
        hint = f"the known CUDA versions are {', '.join(catalog.toolkits)}"
        if version in editions()[newest_edition()].hardware["toolkits"]:
            hint = "`envkiln lock --upgrade` moves its lock to an edition that does"
        raise cell.error(
            f"compiles for CUDA {version}, which edition {cell.edition} doesn't know", hint=hint, at=version
        )
    return toolkit


def fleet_sm(cell: Cell, *, tegra_serves_all: bool = False) -> tuple[int, ...]:
    """Return the compute capabilities to compile for, so that each of the fleet's GPUs gets native code.

    GPUs that the cell's CUDA version does not support are left out. `tegra_serves_all` lets a target for NVIDIA's
    embedded Tegra chips stand in for a newer GPU, as envkiln 0.1 did.
    """
    try:
        catalog, gpus = fleet_gpus(cell.folder.matrix, cell.platform, cell.rules.hardware)
    except InputError as error:
        cause = f"edition {cell.edition} can't tell which GPUs to compile {cell.name} for: {error.cause}"
        later = ", or run `envkiln lock --upgrade` if `check` knows it" if cell.edition < newest_edition() else ""
        raise InputError(cause, hint=f"{error.hint}; or give the cell `sm`{later}", origin=error.origin) from None
    toolkit = catalog.toolkit(cell.cuda or "0")
    targets = {toolkit.target_for(gpu.sm, tegra_serves_all=tegra_serves_all) for gpu in gpus} if toolkit else set()
    return tuple(sorted(filter(None, targets)))
