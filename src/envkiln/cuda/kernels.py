"""Whether a GPU can run what a CUDA library holds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase

from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names

SmTarget = int | str
"""An sm number, such as 90; or one with nvcc's suffix: "90a" for that GPU alone, "100f" for its family."""

TEGRA_SM = (32, 53, 62, 72, 87, 101, 110)
"""Of Jetson and DRIVE boards. Their machine code runs on no other GPU."""


@dataclass(frozen=True, slots=True)
class Kernels:
    """Targets as nvcc spells them: "80", "90a" for that GPU alone, and in PTX "100f" for its family alone."""

    code_targets: tuple[str, ...] = ()
    ptx_targets: tuple[str, ...] = ()
    has_functions: bool = True
    """Whether the targets hold the functions that a GPU has to run."""

    @property
    def sm(self) -> list[int]:
        return sorted({sm_number(target) for target in self.code_targets})

    @property
    def ptx(self) -> list[int]:
        return sorted({sm_number(target) for target in self.ptx_targets})

    def as_json(self) -> dict[str, list[int]]:
        return {"sm": self.sm, "ptx": self.ptx}


class Support(IntEnum):
    NONE = 0
    PTX = 1
    """The driver must compile it at first use."""
    NATIVE = 2


def support(sm: int, machine_code: Iterable[SmTarget], ptx: Iterable[SmTarget] = ()) -> Support:
    if any(_serves(target, sm, across_majors=False) for target in machine_code):
        return Support.NATIVE
    return Support.PTX if any(_serves(target, sm, across_majors=True) for target in ptx) else Support.NONE


def sm_number(target: SmTarget) -> int:
    return int(str(target).rstrip("af"))


def essential_kernels(kernels: Mapping[str, Kernels]) -> dict[str, Kernels]:
    """The libraries that must have code for a GPU if the image is to work on it, frameworks' first."""
    names = cuda_names()

    def rank(path: str) -> int:
        ranks = (index for index, glob in enumerate(names.main_kernels) if fnmatchcase(path, glob))
        return next(ranks, len(names.main_kernels))

    paths = (path for path in kernels if kernels[path].has_functions and not is_among(path, names.optional_kernels))
    return {path: kernels[path] for path in sorted(paths, key=rank)}


def _serves(target: SmTarget, sm: int, *, across_majors: bool) -> bool:
    number = sm_number(target)
    if str(target).endswith("a") or (number in TEGRA_SM and not across_majors):
        return number == sm
    return number <= sm and (number // 10 == sm // 10 or (across_majors and not str(target).endswith("f")))
