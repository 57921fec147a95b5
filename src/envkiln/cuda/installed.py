"""Detects which CUDA version an image's installed files were built for."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envkiln.base.versions import major, numbers
from envkiln.cuda.variables import VERSION_PATTERN

BUILD_RECORDS = ("/torch/version.py", "/tensorflow/python/platform/build_info.py")
"""The path suffixes of the files in which frameworks record how they were built."""

_TORCH_CUDA = re.compile(rf"^cuda\b[^=\n]*= *['\"]{VERSION_PATTERN}", re.M)
_TORCH_HIP = re.compile(r"^hip\b[^=\n]*= *['\"]\d", re.M)
_TENSORFLOW_CUDA = re.compile(rf"cuda_version(?:_number)?['\"]?\s*[,:=]\s*['\"]{VERSION_PATTERN}")
_TENSORFLOW_IS_CUDA = re.compile(r"is_cuda_build['\"]?\s*[,:=]\s*True")
_TENSORFLOW_IS_ROCM = re.compile(r"is_rocm_build['\"]?\s*[,:=]\s*True")
_RUNTIME = re.compile(rf"/libcudart(?:-[0-9a-f]{{8}})?\.so\.{VERSION_PATTERN}")


class FrameworkBuild(NamedTuple):
    framework: str
    path: str
    cuda: str | None
    """The CUDA version of the build. It is None for a CPU build, and empty if the version is unknown."""


def build_described_by(path: str, text: str) -> FrameworkBuild | None:
    """Return the CUDA version that torch/version.py or TensorFlow's build_info.py states, as a `FrameworkBuild`.

    Return None for any other file, or for a ROCm build.
    """
    if path.endswith("-packages/torch/version.py") and not _TORCH_HIP.search(text):
        return FrameworkBuild("PyTorch", path, match[1] if (match := _TORCH_CUDA.search(text)) else None)
    if path.endswith("/build_info.py") and not _TENSORFLOW_IS_ROCM.search(text):
        cuda = match[1] if (match := _TENSORFLOW_CUDA.search(text)) else ""
        return FrameworkBuild("TensorFlow", path, cuda if _TENSORFLOW_IS_CUDA.search(text) else None)
    return None


def jax_build(record: str, distributions: Iterable[str], binaries: Iterable[str]) -> FrameworkBuild | None:
    """Detect which CUDA JAX was built for, from the distributions and binaries in the same folder as jaxlib.

    Return None for a ROCm build.
    """
    beside = " ".join(distributions)
    if plugin := re.search(r"\bjax-cuda(\d+)-", beside):
        return FrameworkBuild("JAX", record, plugin[1])
    if "jax-rocm" in beside:
        return None
    # Before JAX had plugins, jaxlib itself contained the CUDA code.
    return FrameworkBuild("JAX", record, "" if any(path.startswith("jaxlib/cuda") for path in binaries) else None)


def runtime_versions(paths: Iterable[str]) -> list[str]:
    """Return the version of each copy of the CUDA runtime (libcudart) among these library paths."""
    return [match[1] for path in paths if (match := _RUNTIME.search(path))]


def cuda_in_use(builds: Iterable[FrameworkBuild], runtimes: Sequence[str], declared: str) -> str | None:
    built_for = [build.cuda for build in builds if build.cuda]
    used = [version for version in runtimes if not built_for or major(version) in map(major, built_for)]
    found = max([*used, *built_for], key=numbers, default=None)
    # A wheel's libcudart has only the major version in its name, so prefer the version that the image declares.
    return declared if declared and found in (None, str(major(declared))) else found
