"""The GPUs that source builds compile for, unless their spec names others."""

from pathlib import Path

from envkiln.errors import InputError
from envkiln.fleet.nodes import fleet_beside
from envkiln.platforms import Platform


def fleet_sm(matrix_path: Path, cuda: str, platform: Platform | str) -> tuple[int, ...]:
    """The sm numbers, lowest first, that give machine code to the GPUs of the fleet beside a matrix.

    A GPU that the toolkit can't serve is left out. With no fleet file there are none.
    """
    if not (fleet := fleet_beside(matrix_path)):
        return ()
    if not (toolkit := fleet.catalog.toolkit(cuda)):
        hint = "describe it under `toolkits` in fleet.yaml"
        raise InputError(f"CUDA {cuda} is unknown", hint=hint, origin=getattr(cuda, "origin", None))
    found = (node.accelerator for node in fleet.nodes if node.accelerator and str(node.platform) == str(platform))
    return tuple(sorted({target for each in found if (target := toolkit.target_for(each.sm))}))
