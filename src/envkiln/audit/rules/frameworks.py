"""What the frameworks were built for, against what the image is for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envkiln.audit.findings import Finding, Severity
from envkiln.audit.view import View, is_listed

_VERSION = r"(\d{1,3}(?:\.\d{1,2})?)"
_TORCH_CUDA = re.compile(rf"^cuda\b[^=\n]*= *['\"]{_VERSION}", re.M)
_TORCH_HIP = re.compile(r"^hip\b[^=\n]*= *['\"]\d", re.M)
_TENSORFLOW_CUDA = re.compile(rf"cuda_version(?:_number)?['\"]?\s*[,:=]\s*['\"]{_VERSION}")
_TENSORFLOW_IS_CUDA = re.compile(r"is_cuda_build['\"]?\s*[,:=]\s*True")
_TENSORFLOW_IS_ROCM = re.compile(r"is_rocm_build['\"]?\s*[,:=]\s*True")
_RUNTIME = re.compile(rf"/libcudart(?:-[0-9a-f]{{8}})?\.so\.{_VERSION}")


class Build(NamedTuple):
    framework: str
    path: str
    cuda: str | None
    """None for a CPU build; empty where the version can't be told."""


def builds(view: View) -> Iterator[Finding]:
    found = list(_builds(view))
    wanted = _declared_cuda(view) or max(_runtimes(view), key=_numbers, default="")
    for build in found:
        if build.cuda is None and is_for_gpus(view):
            # One framework may be there to read data for another.
            severity: Severity = "warning" if any(each.cuda is not None for each in found) else "error"
            problem = (
                f"this {build.framework} is a CPU build, in an image for GPUs: it will see no GPU, and say nothing"
            )
            fix = f"install its build for CUDA {wanted}".strip()
            yield Finding("cpu-framework", severity, build.path, problem, fix)
        elif build.cuda and wanted and (major := _major(build.cuda)) != _major(wanted):
            if major in map(_major, _runtimes(view)):
                severity, effect = "warning", f"it brings its own runtime, and needs a driver for CUDA {major}"
                effect += "; extensions that are compiled in the image won't match it"
            else:
                severity, effect = "error", f"there is no CUDA {major} runtime for it to load"
            problem = f"this {build.framework} is built for CUDA {build.cuda}, and the image is for {wanted}: {effect}"
            yield Finding(
                "cuda-mismatch", severity, build.path, problem, f"install its build for CUDA {_major(wanted)}"
            )


def is_for_gpus(view: View) -> bool:
    is_declared = _declared_cuda(view) or view.env.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
    return bool(is_declared or _runtimes(view) or any(binary.kernels for binary in view.binaries.values()))


def cuda_in_use(view: View) -> str | None:
    runtimes = _runtimes(view)
    if majors := {_major(build.cuda) for build in _builds(view) if build.cuda}:
        runtimes = [each for each in runtimes if _major(each) in majors]
    declared = _declared_cuda(view)
    # A wheel's runtime is named for its major alone.
    known = [*runtimes, *(build.cuda for build in _builds(view) if build.cuda)]
    return max(known, key=_numbers, default=declared or None)


def _declared_cuda(view: View) -> str:
    version = re.match(_VERSION, view.env.get("CUDA_VERSION", ""))
    match = version or re.search(rf"cuda>={_VERSION}", view.env.get("NVIDIA_REQUIRE_CUDA", ""))
    return match[1] if match else ""


def _runtimes(view: View) -> list[str]:
    return [match[1] for path in view.binaries if (match := _RUNTIME.search(path))]


def _builds(view: View) -> Iterator[Build]:
    for path, file in view.tree.files.items():
        if not file.text or is_listed("dormant", path):
            continue
        if path.endswith("-packages/torch/version.py") and not _TORCH_HIP.search(file.text):
            yield Build("PyTorch", path, match[1] if (match := _TORCH_CUDA.search(file.text)) else None)
        elif path.endswith("/build_info.py") and not _TENSORFLOW_IS_ROCM.search(file.text):
            cuda = match[1] if (match := _TENSORFLOW_CUDA.search(file.text)) else ""
            yield Build("TensorFlow", path, cuda if _TENSORFLOW_IS_CUDA.search(file.text) else None)
    for jaxlib in (each for each in view.distributions if each.name == "jaxlib"):
        beside = " ".join(each.name for each in view.distributions if each.folder == jaxlib.folder)
        if plugin := re.search(r"\bjax-cuda(\d+)-", beside):
            yield Build("JAX", jaxlib.record, plugin[1])
        elif "jax-rocm" not in beside:
            # Before its plugins, jaxlib held the CUDA code itself.
            inside = (path for path in view.binaries if path.startswith(f"{jaxlib.folder}/jaxlib/cuda"))
            yield Build("JAX", jaxlib.record, "" if any(inside) else None)


def _major(version: str) -> int:
    return _numbers(version)[0]


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
