"""Decides whether a GPU can run the kernels in a CUDA library."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase

from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names

SmTarget = int | str
"""A compile target: an sm number such as 90, or one with nvcc's suffix, "90a" (one GPU) or "100f" (one family)."""

TEGRA_SM = (32, 53, 62, 72, 87, 101, 110)
"""The sm numbers of Jetson and DRIVE boards, whose machine code runs on no other GPU."""
_FIRST_WITH_OWN_KERNELS = 90
_PYTHON_PACKAGE = re.compile(r".*-packages/(?!nvidia/)[^/]+/")


@dataclass(frozen=True, slots=True)
class Kernels:
    """The GPUs that a library has machine code and PTX for.

    Targets use nvcc's spelling: "80", "90a" for only that GPU, and in PTX "100f" for only that family.
    """

    code_targets: tuple[str, ...] = ()
    ptx_targets: tuple[str, ...] = ()
    has_functions: bool = True
    """Whether the code for these targets contains functions that a GPU has to run."""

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
    """The library has only PTX for the GPU, which the driver must compile on first use."""
    NATIVE = 2


def support(sm: int, machine_code: Iterable[SmTarget], ptx: Iterable[SmTarget] = ()) -> Support:
    if any(_serves(target, sm, across_majors=False) for target in machine_code):
        return Support.NATIVE
    return Support.PTX if any(_serves(target, sm, across_majors=True) for target in ptx) else Support.NONE


def sm_number(target: SmTarget) -> int:
    return int(str(target).rstrip("af"))


def essential_kernels(kernels: Mapping[str, Kernels]) -> dict[str, Kernels]:
    """Return the libraries that must have code for a GPU for the image to work on it, with the frameworks' first."""
    names = cuda_names()

    def rank(path: str) -> int:
        ranks = (index for index, glob in enumerate(names.main_kernels) if fnmatchcase(path, glob))
        return next(ranks, len(names.main_kernels))

    paths = [path for path in kernels if kernels[path].has_functions and not is_among(path, names.optional_kernels)]
    needed = (
        path
        for path in paths
        if is_among(path, names.main_kernels) or not any(_is_fast_path(path, other, kernels) for other in paths)
    )
    return {path: kernels[path] for path in sorted(needed, key=rank)}


def _is_fast_path(path: str, other: str, kernels: Mapping[str, Kernels]) -> bool:
    """Return whether the library at `path` only speeds up the newest GPUs, and `other` is its general fallback.

    Both must belong to the same Python package. vLLM has such a pair.
    """
    own, general = kernels[path], kernels[other]
    package = _PYTHON_PACKAGE.match(path)
    if not (package and other.startswith(package[0]) and own.sm and general.sm):
        return False
    is_special = min(own.sm + own.ptx) >= _FIRST_WITH_OWN_KERNELS > general.sm[0]
    return is_special and any(support(sm, general.code_targets) for sm in own.sm)


def _serves(target: SmTarget, sm: int, *, across_majors: bool) -> bool:
    number = sm_number(target)
    if str(target).endswith("a") or (number in TEGRA_SM and not across_majors):
        return number == sm
    return number <= sm and (number // 10 == sm // 10 or (across_majors and not str(target).endswith("f")))
