"""Checks that each framework was built for the image's CUDA version."""

from collections.abc import Iterator

from envkiln.base.versions import major, numbers
from envkiln.cuda.installed import FrameworkBuild
from envkiln.cuda.variables import declared_cuda
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity

IDS = ("cpu-framework", "cuda-mismatch")


def findings(view: View) -> Iterator[Finding]:
    wanted = declared_cuda(view.env) or max(view.cuda_runtimes, key=numbers, default="")
    for build in view.framework_builds:
        if build.cuda is None and view.is_for_gpus:
            yield _cpu_build(view, build, wanted)
        elif build.cuda and wanted and view.is_for_gpus and major(build.cuda) != major(wanted):
            yield _mismatch(view, build, major(build.cuda), wanted)


def _cpu_build(view: View, build: FrameworkBuild, wanted: str) -> Finding:
    # A CPU build is only a warning beside a GPU framework, since it may be there just to load data.
    has_another = any(other.cuda is not None for other in view.framework_builds)
    # A wheel may carry GPU code into an image that is meant for CPUs.
    is_doubtful = not view.asks_for_gpus and all("-packages/" in path for path in view.kernels) and view.kernels
    severity: Severity = "warning" if has_another or is_doubtful else "error"
    problem = f"this {build.framework} is a CPU build, in an image for GPUs: it will silently run without a GPU"
    return Finding("cpu-framework", severity, build.path, problem, f"install its build for CUDA {wanted}".strip())


def _mismatch(view: View, build: FrameworkBuild, needed: int, wanted: str) -> Finding:
    severity: Severity
    if needed in map(major, view.cuda_runtimes):
        severity, effect = "warning", f"it brings its own runtime, and needs a driver for CUDA {needed}"
        effect += "; extensions that are compiled in the image won't match it"
    else:
        severity, effect = "error", f"there is no CUDA {needed} runtime for it to load"
    problem = f"this {build.framework} is built for CUDA {build.cuda}, and the image is for {wanted}: {effect}"
    return Finding("cuda-mismatch", severity, build.path, problem, f"install its build for CUDA {major(wanted)}")
