"""Which way NCCL's traffic takes between nodes, by their network and by what the image has."""

from collections.abc import Collection
from typing import Literal, NamedTuple

NETWORKS = ("infiniband", "roce", "efa", "gpudirect-tcpx", "slingshot", "ethernet")

NetworkPart = Literal["nccl", "verbs", "plugin", "efa"]
"""NCCL itself; libibverbs with a provider; a network plugin for NCCL; a libfabric with the EFA provider."""


class Transport(NamedTuple):
    name: str
    lacking: str = ""
    """Why it is not the network's own."""
    feature: str = ""
    """The one that mends that."""

    def __str__(self) -> str:
        return f"NCCL falls back to {self.name}, as {self.lacking}" if self.lacking else f"NCCL uses {self.name}"


def transport_on(network: str | None, parts: Collection[str]) -> Transport | None:
    """None if there is no NCCL, or the network is not known."""
    if not network or "nccl" not in parts:
        return None
    if network in ("infiniband", "roce"):
        return (
            Transport("verbs")
            if "verbs" in parts
            else Transport("TCP", "the image has no libibverbs with a provider", "rdma")
        )
    if network == "efa":
        is_whole = "plugin" in parts and "efa" in parts
        return Transport("EFA") if is_whole else Transport("TCP", "the image has no aws-ofi-nccl with EFA", "efa")
    if network != "ethernet" and "plugin" in parts:
        return Transport("TCP", "the image's own plugin may hide the one that the host mounts")
    return Transport("TCP" if network == "ethernet" else "the plugin that the host mounts")
