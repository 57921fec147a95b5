"""How conda-forge and PyPI spell which CUDA a package is for."""

import re

from envkiln.base.globs import is_among
from envkiln.base.versions import major
from envkiln.cuda.names import cuda_names
from envkiln.model.facts import frameworks

CONDA_VERSION_PACKAGES = ("cudatoolkit", "cuda-version")
"""Those whose version is the CUDA of a conda environment: the first until CUDA 11, and the second since."""

_CUDA_BUILDS = '[build="*cuda*"]'
# The pytorch channel names its CUDA builds like py3.11_cuda12.4_cudnn9.1.0_0.
_CPU_BUILDS = '[build="^(?!.*cuda)(cpu|py|h).*$"]'
# As in nvidia-cublas-cu12, cupy-cuda12x, jax-cuda13-plugin and torch 2.5.1+cu118.
_WHEEL_MAJOR = re.compile(r"[-+]cu(?:da)?(1\d)(?:\d|x)?\b")
_RUNTIME_WHEEL = "nvidia-cuda-runtime"
VERSION_WHEELS = (_RUNTIME_WHEEL, "cuda-toolkit")
"""Those whose own version is their CUDA's."""


def is_cuda_package(name: str) -> bool:
    return is_among(name, cuda_names().packages)


def conda_runtime(cuda: str) -> str:
    return "cudatoolkit" if major(cuda) < 12 else "cuda-cudart"


def conda_version_specs(cuda: str) -> tuple[str, ...]:
    return tuple(f"{name}={cuda}" for name in (*reversed(CONDA_VERSION_PACKAGES), "pytorch-cuda"))


def conda_variant_specs(cuda: str | None) -> tuple[str, ...]:
    """They bind every framework to a CUDA build, or with None to a CPU build."""
    return tuple(framework.variant + (_CUDA_BUILDS if cuda else _CPU_BUILDS) for framework in frameworks().values())


def wheel_constraint(cuda: str) -> str:
    """Keeps NVIDIA's wheels to one CUDA. Since 13 their names have no suffix."""
    suffix = "" if major(cuda) >= 13 else f"-cu{major(cuda)}"
    return f"{_RUNTIME_WHEEL}{suffix}=={cuda}.*"


def wheel_cuda_major(name: str, version: str) -> str | None:
    if found := _WHEEL_MAJOR.search(f"{name} {version}"):
        return found[1]
    return version.partition(".")[0] if name in VERSION_WHEELS else None
