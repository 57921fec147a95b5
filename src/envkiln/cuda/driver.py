"""NVIDIA's driver: its files, and which GPUs and toolkits a version of it serves."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from envkiln.base.versions import branch
from envkiln.cuda.catalog import Catalog, Gpu, Toolkit

DRIVER_PREFIX = "/usr/local/nvidia"
"""Where GKE mounts the driver, without refreshing the loader's cache."""
DRIVER_PROGRAMS = ("nvidia-smi", "/usr/bin/nvidia-smi")
"""The container runtime mounts it from the node."""
DRIVER_PATHS = {"LD_LIBRARY_PATH": f"{DRIVER_PREFIX}/lib64", "PATH": f"{DRIVER_PREFIX}/bin"}
LIBCUDA = "libcuda.so.1"
LINKED_NAMES = (LIBCUDA, "libnvidia-ml.so.1", "libcuda.so")
"""Those by which programs ask for the driver."""
LARGEST_STUB = 500_000
"""NVIDIA's stubs are under 100 kB, and the real libraries over 1 MB."""
FIRST_OPEN_BY_DEFAULT = 560
"""The branch in which NVIDIA made the open kernel modules its default."""
_COMPUTE_LIBRARY = re.compile(r"lib(?:cuda|nvidia-[\w-]+)\.so[.\d]*")


@dataclass(frozen=True)
class Accelerator:
    """A GPU with its driver."""

    gpu: Gpu
    driver: str
    cuda: str
    """The version that the driver reports."""

    @property
    def sm(self) -> int:
        return self.gpu.sm

    def __str__(self) -> str:
        return f"{self.gpu.name} (sm {self.sm}), driver {self.driver}"


class Obstacle(Enum):
    """What keeps CUDA off a node, whatever code an image holds."""

    OLD_GPU = auto()
    OLD_DRIVER = auto()
    WRONG_DRIVER = auto()
    """It can't drive the node's GPU at all."""


def is_compute_library(name: str) -> bool:
    """Whether a container that computes needs this library of its host."""
    return bool(_COMPUTE_LIBRARY.fullmatch(name))


def driver_mismatch(found: Accelerator, catalog: Catalog) -> str | None:
    """Why a driver can't drive a GPU at all, if so."""
    if found.gpu.last_driver and branch(found.driver) > branch(found.gpu.last_driver):
        return f"the last driver for the {found.gpu.name} is {found.gpu.last_driver}, not {found.driver}"
    knowing = (toolkit for toolkit in catalog.toolkits.values() if toolkit.highest_sm >= found.sm)
    first = min((branch(toolkit.paired_driver) for toolkit in knowing), default=0)
    if branch(found.driver) < first:
        return f"the {found.gpu.name} needs driver {first} or later, not {found.driver}"
    return None


def obstacles(toolkit: Toolkit | None, found: Accelerator, catalog: Catalog) -> dict[Obstacle, str]:
    """With the reason for each. For a toolkit that isn't known, only the driver and the GPU can be compared."""
    reasons = {}
    if toolkit and found.sm < toolkit.lowest_sm:
        reasons[Obstacle.OLD_GPU] = (
            f"CUDA {toolkit.version} starts at sm {toolkit.lowest_sm}, and the {found.gpu.name} is sm {found.sm}"
        )
    if toolkit and not toolkit.runs_on(found.driver):
        reasons[Obstacle.OLD_DRIVER] = (
            f"CUDA {toolkit.version} needs driver {toolkit.lowest_driver} or later, and the node has {found.driver}"
        )
    if not reasons and (mismatch := driver_mismatch(found, catalog)):
        reasons[Obstacle.WRONG_DRIVER] = mismatch
    return reasons
