"""Sets an image's GPU code and requirements against the fleet.

A fleet may have nodes that an image is not meant for. So what keeps it off some is a warning, and an error only
when no GPU node is left.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from envkiln.base.formatting import and_more
from envkiln.cuda.catalog import Toolkit
from envkiln.cuda.driver import Accelerator
from envkiln.cuda.kernels import Kernels, Support, essential_kernels, support
from envkiln.cuda.requirements import refusal
from envkiln.image.oci import Image
from envkiln.judge.audit.result import Audit
from envkiln.model.findings import Finding
from envkiln.spec.fleet import Fleet, Node

FLEET_IDS = ("container-refused", "driver-too-old", "gpu-through-ptx", "gpu-unsupported", "wrong-architecture")


def against_fleet(image: Image, audit: Audit, fleet: Fleet, name: str) -> list[Finding]:
    """Node types whose `except` has the name are left out."""
    nodes = [node for node in fleet.nodes if node.platform.architecture == image.architecture]
    if not nodes:
        problem = f"the image is for {image.architecture}, and no node type is: it will not start"
        return [Finding("wrong-architecture", "warning", "platform", problem, "build it for the nodes' platform")]
    nodes = [node for node in nodes if not (name and node.excuses(name))]
    toolkit = fleet.catalog.toolkit(audit.cuda) if audit.cuda else None
    kernels = essential_kernels(audit.kernels)
    found = {
        node.name: list(_on_node(image, kernels, toolkit, node, node.accelerator)) for node in nodes if node.accelerator
    }
    is_hopeless = all(any(finding.severity == "error" for finding in findings) for findings in found.values())
    optional = {
        path: library for path, library in audit.kernels.items() if library.has_functions and path not in kernels
    }
    return [*_unserved(optional, nodes)] + [
        finding if is_hopeless or finding.severity != "error" else replace(finding, severity="warning")
        for findings in found.values()
        for finding in findings
    ]


def _on_node(
    image: Image, kernels: Mapping[str, Kernels], toolkit: Toolkit | None, node: Node, found: Accelerator
) -> Iterator[Finding]:
    where = f"on node type {node.name}, {found}"
    newer = "upgrade the driver there, or use an older CUDA"
    if node.runtime.checks_requirements and (reason := refusal(image.env, found)):
        problem = f"{where}, the container will not start: {reason}"
        yield Finding("container-refused", "error", "ENV NVIDIA_REQUIRE_CUDA", problem, newer)
    elif toolkit and not toolkit.runs_on(found.driver):
        problem = f"{where}, CUDA will fail to start: CUDA {toolkit.version} needs driver {toolkit.lowest_driver}"
        yield Finding("driver-too-old", "error", next(iter(kernels), "ENV CUDA_VERSION"), problem, newer)
    levels = {path: support(found.sm, library.code_targets, library.ptx_targets) for path, library in kernels.items()}
    fix = f"use a build for sm {found.sm}, or keep the image off those nodes"
    if paths := [path for path, level in levels.items() if level == Support.NONE]:
        problem = f"{where}, it will fail with `no kernel image is available`: {_holding(paths, kernels)}"
        yield Finding("gpu-unsupported", "error", paths[0], problem, fix, tuple(paths[1:]))
    if paths := [path for path, level in levels.items() if level == Support.PTX]:
        if toolkit and not toolkit.ptx_runs_on(found.driver):
            problem = f"{where}, it needs its PTX, which is too new for that driver: {_holding(paths, kernels)}"
            yield Finding("gpu-unsupported", "error", paths[0], problem, f"{fix}; or {newer}", tuple(paths[1:]))
        else:
            problem = (
                f"{where}, the driver must compile its PTX first, which can take minutes: {_holding(paths, kernels)}"
            )
            yield Finding("gpu-through-ptx", "warning", paths[0], problem, fix, tuple(paths[1:]))


def _unserved(optional: Mapping[str, Kernels], nodes: Sequence[Node]) -> Iterator[Finding]:
    for node in nodes:
        if not (found := node.accelerator):
            continue
        if paths := [
            path
            for path, library in optional.items()
            if not support(found.sm, library.code_targets, library.ptx_targets)
        ]:
            problem = f"on node type {node.name}, {found}, an optional library can't run: {_holding(paths, optional)}"
            yield Finding(
                "gpu-unsupported", "note", paths[0], problem, "none, unless you use it there", tuple(paths[1:])
            )


def _holding(paths: Sequence[str], kernels: Mapping[str, Kernels]) -> str:
    first = kernels[paths[0]]
    code = f"code for sm {', '.join(first.code_targets)}" if first.code_targets else "no machine code"
    ptx = f"PTX for {', '.join(first.ptx_targets)}" if first.ptx_targets else "no PTX"
    return f"{posixpath.basename(paths[0])} has {code} and {ptx}{and_more(paths)}"
