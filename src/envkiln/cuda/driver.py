"""Describes NVIDIA's driver: its files, and the GPUs and CUDA toolkits that each version supports."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from envkiln.base.versions import branch
from envkiln.cuda.catalog import Catalog, Gpu, Toolkit

DRIVER_PREFIX = "/usr/local/nvidia"
"""The folder where GKE mounts the driver. GKE doesn't refresh the loader's cache afterwards."""
DRIVER_PROGRAMS = ("nvidia-smi", "/usr/bin/nvidia-smi")
"""The name and the path of nvidia-smi, which the container runtime mounts from the node."""
DRIVER_PATHS = {"LD_LIBRARY_PATH": f"{DRIVER_PREFIX}/lib64", "PATH": f"{DRIVER_PREFIX}/bin"}
LIBCUDA = "libcuda.so.1"
LINKED_NAMES = (LIBCUDA, "libnvidia-ml.so.1", "libcuda.so")
"""The library names that programs use to load the driver."""
LARGEST_STUB = 500_000
"""The largest size that counts as a stub. NVIDIA's stub libraries are under 100 kB, and the real ones over 1 MB."""
FIRST_OPEN_BY_DEFAULT = 560
"""The first driver branch in which NVIDIA's open kernel modules are the default."""
_COMPUTE_LIBRARY = re.compile(r"lib(?:cuda|nvidia-[\w-]+)\.so[.\d]*")


@dataclass(frozen=True)
class Accelerator:
    """A GPU together with the driver that is installed for it."""

    gpu: Gpu
    driver: str
    cuda: str
    """The CUDA version that the driver reports."""

    @property
    def sm(self) -> int:
        return self.gpu.sm

    def __str__(self) -> str:
        return f"{self.gpu.name} (sm {self.sm}), driver {self.driver}"


class Obstacle(Enum):
    """A reason why CUDA can't work on a node, whatever GPU code the image contains."""

    OLD_GPU = auto()
    OLD_DRIVER = auto()
    WRONG_DRIVER = auto()
    """The driver doesn't support the node's GPU at all."""


def is_compute_library(name: str) -> bool:
    """Return whether this is a driver library that a container needs from its host to run CUDA."""
    return bool(_COMPUTE_LIBRARY.fullmatch(name))


def driver_mismatch(found: Accelerator, catalog: Catalog) -> str | None:
    """Return the reason why the driver doesn't support the GPU, or None if it does."""
    if found.gpu.last_driver and branch(found.driver) > branch(found.gpu.last_driver):
        return f"the last driver that supports the {found.gpu.name} is {found.gpu.last_driver}, not {found.driver}"
    knowing = (toolkit for toolkit in catalog.toolkits.values() if toolkit.highest_sm >= found.sm)
    first = min((branch(toolkit.paired_driver) for toolkit in knowing), default=0)
    if branch(found.driver) < first:
        return f"the {found.gpu.name} needs driver {first} or later, not {found.driver}"
    return None


def obstacles(toolkit: Toolkit | None, found: Accelerator, catalog: Catalog) -> dict[Obstacle, str]:
    """Return each obstacle to running a toolkit on a GPU and driver, with its explanation.

    If the toolkit is None, only the driver and the GPU are checked against each other.
    """
    reasons = {}
    if toolkit and found.sm < toolkit.lowest_sm:
        reasons[Obstacle.OLD_GPU] = (
            f"CUDA {toolkit.version} needs sm {toolkit.lowest_sm} or later, and the {found.gpu.name} is sm {found.sm}"
        )
    if toolkit and not toolkit.runs_on(found.driver):
        reasons[Obstacle.OLD_DRIVER] = (
            f"CUDA {toolkit.version} needs driver {toolkit.lowest_driver} or later, and the node has {found.driver}"
        )
    if not reasons and (mismatch := driver_mismatch(found, catalog)):
        reasons[Obstacle.WRONG_DRIVER] = mismatch
    return reasons
