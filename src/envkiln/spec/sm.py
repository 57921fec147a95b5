"""The GPUs that a cell's sources are compiled for."""

from envkiln.base.errors import InputError
from envkiln.base.platforms import Platform
from envkiln.cuda.catalog import Toolkit, known_toolkits
from envkiln.cuda.nvcc import COMMON_SM
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import Fleet


def sm_targets(cell: Cell) -> tuple[int, ...]:
    """The spec's, else the fleet's, else the common ones. Lowest first."""
    assert cell.cuda
    toolkit = compiling_toolkit(cell, cell.cuda)
    lowest, highest = toolkit.lowest_sm, toolkit.highest_sm
    named = {int(text.replace(".", "")): text for text in cell.spec.sm}
    for sm, text in named.items():
        if not lowest <= sm <= highest:
            hint = f"its nvcc compiles for {lowest} to {highest}; newer GPUs compile the PTX of the highest target"
            raise cell.error(f"names sm {sm}, which CUDA {cell.cuda} lacks", hint=hint, at=text)
    common = tuple(sm for sm in COMMON_SM if lowest <= sm <= highest)
    return tuple(sorted(named)) or fleet_sm(cell.fleet(), cell.cuda, cell.platform) or common


def compiling_toolkit(cell: Cell, version: str) -> Toolkit:
    if version not in known_toolkits():
        hint = f"the known ones are {', '.join(known_toolkits())}"
        raise cell.error(f"compiles for CUDA {version}, of which envkiln knows nothing", hint=hint, at=version)
    return known_toolkits()[version]


def fleet_sm(fleet: Fleet | None, cuda: str, platform: Platform, *, tegra_serves_all: bool = False) -> tuple[int, ...]:
    """The sm numbers that give the fleet's GPUs machine code. A GPU that the toolkit can't serve is left out.

    With `tegra_serves_all`, those that the first release chose.
    """
    if not fleet:
        return ()
    if not (toolkit := fleet.catalog.toolkit(cuda)):
        hint = "describe it under `toolkits` in fleet.yaml"
        raise InputError(f"CUDA {cuda} is unknown", hint=hint, origin=getattr(cuda, "origin", None))
    gpus = (node.accelerator for node in fleet.nodes if node.accelerator and node.platform == platform)
    return tuple(
        sorted({target for gpu in gpus if (target := toolkit.target_for(gpu.sm, tegra_serves_all=tegra_serves_all))})
    )
