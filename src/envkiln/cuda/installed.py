"""Tells from installed files which CUDA they are for."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envkiln.base.versions import major, numbers
from envkiln.cuda.variables import VERSION_PATTERN

BUILD_RECORDS = ("/torch/version.py", "/tensorflow/python/platform/build_info.py")
"""The ends of the paths of the files in which frameworks say how they were built."""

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
    """None for a CPU build; empty where the version can't be told."""


def build_described_by(path: str, text: str) -> FrameworkBuild | None:
    """None for another file than PyTorch's or TensorFlow's record of its build, and for a build for AMD's GPUs."""
    if path.endswith("-packages/torch/version.py") and not _TORCH_HIP.search(text):
        return FrameworkBuild("PyTorch", path, match[1] if (match := _TORCH_CUDA.search(text)) else None)
    if path.endswith("/build_info.py") and not _TENSORFLOW_IS_ROCM.search(text):
        cuda = match[1] if (match := _TENSORFLOW_CUDA.search(text)) else ""
        return FrameworkBuild("TensorFlow", path, cuda if _TENSORFLOW_IS_CUDA.search(text) else None)
    return None


def jax_build(record: str, distributions: Iterable[str], binaries: Iterable[str]) -> FrameworkBuild | None:
    """From the names of the distributions beside jaxlib, and the paths of the binaries in their folder."""
    beside = " ".join(distributions)
    if plugin := re.search(r"\bjax-cuda(\d+)-", beside):
        return FrameworkBuild("JAX", record, plugin[1])
    if "jax-rocm" in beside:
        return None
    # Before its plugins, jaxlib held the CUDA code itself.
    return FrameworkBuild("JAX", record, "" if any(path.startswith("jaxlib/cuda") for path in binaries) else None)


def runtime_versions(paths: Iterable[str]) -> list[str]:
    """Of the copies of the CUDA runtime among some libraries."""
    return [match[1] for path in paths if (match := _RUNTIME.search(path))]


def cuda_in_use(builds: Iterable[FrameworkBuild], runtimes: Sequence[str], declared: str) -> str | None:
    built_for = [build.cuda for build in builds if build.cuda]
    used = [version for version in runtimes if not built_for or major(version) in map(major, built_for)]
    found = max([*used, *built_for], key=numbers, default=None)
    # A wheel's runtime is named for its major alone, so the image's variables may say more.
    return declared if declared and found in (None, str(major(declared))) else found
