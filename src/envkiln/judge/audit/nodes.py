"""Checks an image's GPU code and requirements against the fleet.

A fleet may have node types that an image is not meant for. So a problem on some of them is a warning, and it is an
error only if the image works on no GPU node type.
"""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envkiln.base.formatting import and_more
from envkiln.cuda.driver import Obstacle
from envkiln.cuda.fit import Fit, Library, fit
from envkiln.cuda.triton import TRITON_FINDING, triton_failure
from envkiln.cuda.variables import mended_requirement
from envkiln.image.labels import cell_name, is_a_cpu_cell, uses_of
from envkiln.image.oci import Image
from envkiln.judge.audit.result import Audit
from envkiln.model.findings import Finding, Severity
from envkiln.spec.fleet import Fleet, Node

FLEET_IDS = (
    "container-refused",
    "driver-too-old",
    "gpu-through-ptx",
    "gpu-unsupported",
    "host-glibc",
    "nccl-falls-back",
    "wrong-architecture",
    "wrong-driver",
)
_OTHER_ARCHITECTURE = "build it for the nodes' architecture (in a matrix: `platform`)"
_NEWER_DRIVER = "upgrade the driver there, or use an older CUDA"
_OBSTACLES = {
    Obstacle.OLD_GPU: ("gpu-unsupported", "use an older CUDA, or keep the image off those nodes"),
    Obstacle.OLD_DRIVER: ("driver-too-old", _NEWER_DRIVER),
    Obstacle.WRONG_DRIVER: ("wrong-driver", "correct that node type's `driver` in fleet.yaml, or install another"),
}


def against_fleet(image: Image, audit: Audit, fleet: Fleet, name: str) -> list[Finding]:
    """Return the image's findings on the fleet's node types of its architecture.

    Skip node types whose `except` matches `name`.
    """
    nodes = [node for node in fleet.nodes if node.platform.architecture == image.architecture]
    if not nodes:
        problem = f"the image is for {image.architecture}, and no node type has that architecture: it will not start"
        return [Finding("wrong-architecture", "warning", "platform", problem, _OTHER_ARCHITECTURE)]
    if is_a_cpu_cell(image):
        return []
    if audit.kernels and any(node.accelerator for node in fleet.nodes) and not any(node.accelerator for node in nodes):
        problem = f"the image is for {image.architecture}, and no GPU node type has that architecture: it gets no GPU"
        return [Finding("wrong-architecture", "warning", "platform", problem, _OTHER_ARCHITECTURE)]
    libraries = audit.libraries
    main_path = next((library.path for library in libraries if library.is_essential), "ENV CUDA_VERSION")
    triton = next((finding.path for finding in audit.findings if finding.id == TRITON_FINDING), None)
    by_node = []
    for node in nodes:
        if (found := node.accelerator) and not (name and node.excuses(name)):
            checks = node.runtime.checks_requirements
            fitted = fit(audit.cuda, image.env, libraries, found, fleet.catalog, checks_requirements=checks)
            where = f"on node type {node.name}, {found}"
            by_node.append([*_at_start(fitted, where, main_path, image, node), *_in_libraries(fitted, where, found.sm)])
            if (transport := node.transport(audit.network_parts, image.env)) and transport.fix:
                path, problem = f"network {node.network}", f"whose network is {node.network}, {transport}"
                problem = f"on node type {node.name}, {problem}"
                by_node[-1].append(Finding("nccl-falls-back", "warning", path, problem, transport.fix))
            if triton and (failure := triton_failure(found.driver)):
                severity: Severity = "error" if "compile" in (*uses_of(image), *node.uses) else "note"
                fix = "upgrade the driver there, or keep the image off those nodes"
                by_node[-1].append(Finding("driver-too-old", severity, triton, f"{where}, {failure}", fix))
            if warning := node.glibc_warning(audit.glibc):
                problem = f"on node type {node.name}, {warning}: they won't load, though CUDA will"
                by_node[-1].append(Finding("host-glibc", "warning", "platform", problem, "use a newer `os` or `base`"))
    fails_everywhere = all(any(finding.severity == "error" for finding in findings) for findings in by_node)
    return [
        finding if fails_everywhere or finding.severity != "error" else replace(finding, severity="warning")
        for findings in by_node
        for finding in findings
    ]


def _at_start(fitted: Fit, where: str, path: str, image: Image, node: Node) -> Iterator[Finding]:
    is_our_fault = cell_name(image) is not None and mended_requirement(image.env) and not fitted.obstacles
    fix = "run `envkiln lock --upgrade`" if is_our_fault else _NEWER_DRIVER
    if fitted.refusal:
        problem = f"{where}, the container will not start: {fitted.refusal}"
        yield Finding("container-refused", "error", "ENV NVIDIA_REQUIRE_CUDA", problem, fix)
    elif fitted.possible_refusal and not fitted.obstacles:
        problem = f"{where}, {node.runtime.doubt}: {fitted.possible_refusal}"
        yield Finding("container-refused", "warning", "ENV NVIDIA_REQUIRE_CUDA", problem, fix)
    # Report each cause once. A refused container already implies an old driver, and a library with no code for the GPU
    # already implies an old GPU.
    is_reported = {Obstacle.OLD_DRIVER: bool(fitted.refusal), Obstacle.OLD_GPU: bool(fitted.without_code)}
    for obstacle, reason in fitted.obstacles.items():
        if not is_reported.get(obstacle):
            name, fix = _OBSTACLES[obstacle]
            yield Finding(name, "error", path, f"{where}, CUDA will fail to start: {reason}", fix)


def _in_libraries(fitted: Fit, where: str, sm: int) -> Iterator[Finding]:
    def about(libraries: Sequence[Library], name: str, severity: Severity, effect: str, fix: str) -> Finding:
        first, *others = (library.path for library in libraries)
        return Finding(name, severity, first, f"{where}, {effect}: {_describe_code(libraries)}", fix, tuple(others))

    rebuild = f"use a build for sm {sm}, or keep the image off those nodes"
    if fitted.without_code:
        effect = "it will fail with `no kernel image is available`"
        yield about(fitted.without_code, "gpu-unsupported", "error", effect, rebuild)
    if fitted.through_ptx and fitted.driver_for_ptx:
        effect = "it needs its PTX, which is too new for that driver"
        yield about(fitted.through_ptx, "gpu-unsupported", "error", effect, f"{rebuild}; or {_NEWER_DRIVER}")
    elif fitted.through_ptx:
        effect = "the driver must compile its PTX first, which can take minutes"
        yield about(fitted.through_ptx, "gpu-through-ptx", "warning", effect, rebuild)
    if fitted.optional_without_code:
        effect = "an optional library can't run"
        yield about(fitted.optional_without_code, "gpu-unsupported", "note", effect, "none, unless you use it there")


def _describe_code(libraries: Sequence[Library]) -> str:
    first, paths = libraries[0], [library.path for library in libraries]
    code = f"code for sm {', '.join(map(str, first.sm))}" if first.sm else "no machine code"
    ptx = f"PTX for {', '.join(map(str, first.ptx))}" if first.ptx else "no PTX"
    return f"{posixpath.basename(first.path)} has {code} and {ptx}{and_more(paths)}"
