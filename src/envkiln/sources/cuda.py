"""The GPUs that a source is compiled for, and how each build system is told."""

from collections.abc import Sequence
from typing import NamedTuple

from envkiln.facts import facts
from envkiln.lock.model import Nvcc
from envkiln.plan.recipes import TOOLCHAIN_PREFIX
from envkiln.spec.cell import Cell

BASE_CUDA = "/usr/local/cuda"
_COMMON_SM = (60, 70, 75, 80, 86, 89, 90, 100, 120)
"""For a project that names neither targets nor a fleet."""


class Toolkit(NamedTuple):
    lowest_sm: int
    highest_sm: int
    gcc: int


def toolkit_of(cell: Cell, version: str) -> Toolkit:
    known = facts("cuda")["toolkits"]
    if version not in known:
        hint = f"the known ones are {', '.join(known)}"
        raise cell.error(f"compiles for CUDA {version}, of which envkiln knows nothing", hint=hint, at=version)
    lowest, highest = map(int, known[version]["sm"])
    return Toolkit(lowest, highest, int(known[version]["gcc"]))


def sm_targets(cell: Cell) -> tuple[int, ...]:
    """The spec's, else the fleet's, else the common ones."""
    from envkiln.fleet.targets import fleet_sm

    assert cell.cuda
    lowest, highest, _ = toolkit_of(cell, cell.cuda)
    named = {int(text.replace(".", "")): text for text in cell.spec.sm}
    for sm, text in named.items():
        if not lowest <= sm <= highest:
            hint = f"its nvcc compiles for {lowest} to {highest}; newer GPUs compile the PTX of the highest target"
            raise cell.error(f"names sm {sm}, which CUDA {cell.cuda} lacks", hint=hint, at=text)
    common = tuple(sm for sm in _COMMON_SM if lowest <= sm <= highest)
    return tuple(sorted(named)) or fleet_sm(cell.environment.origin.file, cell.cuda, cell.platform) or common


def cuda_variables(cell: Cell, nvcc: Nvcc) -> dict[str, str]:
    home = {"base": BASE_CUDA, "conda": TOOLCHAIN_PREFIX, "debian": "/usr"}[nvcc.origin]
    variables = {"CUDA_HOME": home, "CUDACXX": f"{home}/bin/nvcc", **_spellings(sm_targets(cell))}
    if nvcc.gcc:
        compiler = f"/usr/bin/g++-{nvcc.gcc}"
        variables |= {"CC": f"/usr/bin/gcc-{nvcc.gcc}", **dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), compiler)}
    return variables


def _spellings(targets: Sequence[int]) -> dict[str, str]:
    """Machine code for each, and PTX for the highest, so that later GPUs run too."""
    *older, newest = targets
    return {
        "SM": " ".join(map(str, targets)),
        "CUDAARCHS": ";".join([*(f"{sm}-real" for sm in older), str(newest)]),
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{sm // 10}.{sm % 10}" for sm in targets) + "+PTX",
        "TF_CUDA_COMPUTE_CAPABILITIES": ",".join([*(f"sm_{sm}" for sm in older), f"compute_{newest}"]),
        "HOROVOD_BUILD_CUDA_CC_LIST": ",".join(map(str, targets)),
        "NVCC_GENCODE": " ".join(
            [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in targets]
            + [f"-gencode=arch=compute_{newest},code=compute_{newest}"]
        ),
    }
