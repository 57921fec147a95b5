"""Finds what stops an image from using a node's fast network, or from starting on a node without one."""

from collections.abc import Iterator

from envkiln.cuda.transport import EFA_NEEDS, MELLANOX_VARIABLE, asks_for_mellanox
from envkiln.judge.audit.evidence.network import nccl_plugin, network_parts
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("efa-incomplete", "mellanox-variable")


def findings(view: View) -> Iterator[Finding]:
    if asks_for_mellanox(view.env):
        problem = (
            "when it is set, enroot and Pyxis can't start the container on a node without InfiniBand, and they hide EFA"
        )
        unset = f"`env: {{{MELLANOX_VARIABLE}: void}}`"
        fix = f"remove it (in a matrix: {unset})"
        fix = f"run `envkiln lock --upgrade`; if your `env` or a base sets it, write {unset}" if view.is_ours else fix
        yield Finding("mellanox-variable", "warning", f"ENV {MELLANOX_VARIABLE}", problem, fix, use="enroot")
    if (plugin := nccl_plugin(view)) and "efa" in (parts := network_parts(view)):
        fix = (
            "install aws-ofi-nccl 1.17 and a libfabric built for CUDA and rdma-core 50 (in a matrix: `features: [efa]`)"
        )
        fix = "run `envkiln lock --upgrade`, and don't pin `efa` to an older `ref`" if view.is_ours else fix
        for part, need in EFA_NEEDS.items():
            if part not in parts:
                problem = f"{need.lacking}: NCCL will fall back to {need.instead} there"
                yield Finding("efa-incomplete", "warning", plugin, problem, fix, use=part)
