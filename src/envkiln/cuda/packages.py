"""Reads and writes the ways in which conda-forge and PyPI mark the CUDA version of a package."""

import re
from collections.abc import Mapping

from envkiln.base.globs import is_among
from envkiln.base.platforms import Platform
from envkiln.base.versions import major, numbers
from envkiln.cuda.names import cuda_names
from envkiln.model.facts import frameworks

CONDA_VERSION_PACKAGES = ("cudatoolkit", "cuda-version")
"""The conda packages that set an environment's CUDA version: `cudatoolkit` up to CUDA 11, and `cuda-version` since."""

CUDA_SELECTOR = "pytorch-cuda"
"""The package with which the pytorch channel selects among its CUDA builds."""

_CUDA_BUILDS = '[build="*cuda*"]'
# The pytorch channel names its CUDA builds like py3.11_cuda12.4_cudnn9.1.0_0.
_CPU_BUILDS = '[build="^(?!.*cuda)(cpu|py|h).*$"]'
# Matches names such as nvidia-cublas-cu12, cupy-cuda12x and jax-cuda13-plugin.
_NAMED_MAJOR = re.compile(r"-cu(?:da)?(1\d)(?:\d|x)?\b")
# Matches versions such as 2.5.1+cu118, 2.7.4+cu12torch2.5cxx11abiFALSE, 0.3.25+cuda11.cudnn82 and 2.1.2+pt25cu124.
_LOCAL_CUDA = re.compile(r"cu(?:da)?(1\d)(\d)?")
_RUNTIME_WHEEL = re.compile(r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit")
# Only these libraries share CUDA's major version. The others have their own numbering.
_NUMBERED_LIKE_CUDA = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc|nvJitLink|cupti)\.so\.(\d+)")


def is_cuda_package(name: str) -> bool:
    return is_among(name, cuda_names().packages)


def conda_runtime(cuda: str) -> str:
    return "cudatoolkit" if major(cuda) < 12 else "cuda-cudart"


def conda_version_specs(cuda: str) -> tuple[str, ...]:
    return tuple(f"{name}={cuda}" for name in (*reversed(CONDA_VERSION_PACKAGES), CUDA_SELECTOR))


def conda_variant_specs(cuda: str | None) -> tuple[str, ...]:
    """Return conda specs that restrict every framework to its CUDA builds, or to its CPU builds if `cuda` is None."""
    return tuple(framework.variant + (_CUDA_BUILDS if cuda else _CPU_BUILDS) for framework in frameworks().values())


def named_cuda_major(project: str) -> int | None:
    return int(found[1]) if (found := _NAMED_MAJOR.search(project)) else None


def local_version_cuda(local: str) -> str | None:
    """Return the CUDA version in a local version label (the part after `+`), such as 11.8 for cu118, or None."""
    return f"{found[1]}.{found[2] or 0}" if (found := _LOCAL_CUDA.search(local)) else None


def runtime_wheel_cuda(project: str, version: str) -> str | None:
    """Return the CUDA version of NVIDIA's runtime or toolkit wheel, which is its own version.

    Return None for others.
    """
    found = _RUNTIME_WHEEL.fullmatch(project) and re.match(r"\d+\.\d+", version)
    return found[0] if found else None


def pypi_cuda(project: str, version: str, table: Mapping[str, Mapping[str, str]] | None = None) -> str | None:
    """Return the CUDA version that a framework's x86-64 wheel on PyPI is built for, or None if it is unknown.

    `table` is an edition's replacement for the built-in table.
    """
    since = (table or cuda_names().pypi_cuda_since).get(project, {})
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return next((since[first] for first in reversed([*since]) if numbers(first) <= release), None)


def bundled_cuda(project: str, version: str, platform: Platform) -> str | None:
    """Return the CUDA version that an early torch wheel on PyPI bundles without declaring it, or None for others."""
    cuda = pypi_cuda(project, version) if "+" not in version and platform.machine == "x86_64" else None
    return cuda if cuda and major(cuda) < 11 else None


def wheel_cuda_major(project: str, version: str, platform: Platform) -> int | None:
    cuda = local_version_cuda(version.partition("+")[2]) or runtime_wheel_cuda(project, version)
    cuda = cuda or bundled_cuda(project, version, platform)
    return major(cuda) if cuda else named_cuda_major(project)


def library_cuda_major(soname: str) -> int | None:
    return int(found[1]) if (found := _NUMBERED_LIKE_CUDA.match(soname)) else None
