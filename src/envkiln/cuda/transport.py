"""Works out which transport NCCL uses between nodes, from their network and the libraries in the image."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

NETWORKS = ("infiniband", "roce", "efa", "gpudirect-tcpx", "slingshot", "ethernet")
VERBS_NETWORKS = ("infiniband", "roce")
MELLANOX_VARIABLE = "MELLANOX_VISIBLE_DEVICES"

NetworkPart = Literal["nccl", "verbs", "plugin", "efa", "efa-cuda", "efa-p5", "efa-p6"]
"""A networking component that an image may have.

The values are NCCL itself, libibverbs with a provider, a network plugin for NCCL, libfabric with the EFA provider, and
the keys of `EFA_NEEDS`.
"""


class EfaNeed(NamedTuple):
    since_sm: int
    """The lowest sm of the GPUs whose AWS instances need this part of the EFA software."""
    lacking: str
    instead: str = "TCP"


EFA_NEEDS: dict[NetworkPart, EfaNeed] = {
    "efa-cuda": EfaNeed(0, "libfabric finds no libcudart.so, and so can't reach the GPU's memory"),
    "efa-p5": EfaNeed(90, "libfabric's rdma-core is too old for RDMA write, which P5 and later instances need"),
    "efa-p6": EfaNeed(100, "aws-ofi-nccl is older than 1.15, and doesn't support P6 instances", "a slower protocol"),
}


class Transport(NamedTuple):
    name: str
    lacking: str = ""
    """The reason why NCCL can't use the network's fast transport, or empty if it can."""
    fix: str = ""
    """The fix to suggest, or empty if an audit rule already reports the cause."""

    def __str__(self) -> str:
        return f"NCCL falls back to {self.name}, as {self.lacking}" if self.lacking else f"NCCL uses {self.name}"


def asks_for_mellanox(env: Mapping[str, str]) -> bool:
    """Return whether the variables activate enroot's hook for Mellanox adapters.

    The hook fails on a node without such an adapter, and hides all other adapters.
    """
    return env.get(MELLANOX_VARIABLE, "") not in ("", "void", "none")


def efa_needs(sm: int) -> list[NetworkPart]:
    return [part for part, need in EFA_NEEDS.items() if sm >= need.since_sm]


def transport_on(network: str | None, parts: Collection[str], env: Mapping[str, str], sm: int) -> Transport | None:
    """Return the transport that NCCL would use on a network, or None if the network is unknown or there is no NCCL."""
    if not network or "nccl" not in parts:
        return None
    if network == "ethernet":
        return Transport("TCP")
    if name := _turned_off_by(network, env):
        return Transport("TCP", f"the image sets {name}={env[name]}", f"remove {name}")
    if network in VERBS_NETWORKS:
        if "verbs" in parts:
            return Transport("verbs")
        return Transport("TCP", "the image has no libibverbs with a provider", "add `features: [rdma]`")
    if network == "efa":
        if "efa" not in parts:
            return Transport("TCP", "the image has no aws-ofi-nccl with EFA", "add `features: [efa]`")
        lacked = (EFA_NEEDS[part] for part in efa_needs(sm) if part not in parts)
        return next((Transport(need.instead, need.lacking) for need in lacked), Transport("EFA"))
    if "plugin" in parts:
        return Transport("TCP", "the image's own plugin may hide the one that the host mounts", "leave the plugin out")
    return Transport("the plugin that the host mounts")


def _turned_off_by(network: str, env: Mapping[str, str]) -> str | None:
    providers = env.get("FI_PROVIDER", "efa").lower()
    is_off = {
        "NCCL_NET": env.get("NCCL_NET", "").lower() == "socket",
        "NCCL_IB_DISABLE": network in VERBS_NETWORKS and env.get("NCCL_IB_DISABLE") == "1",
        "NCCL_NET_PLUGIN": network not in VERBS_NETWORKS and env.get("NCCL_NET_PLUGIN", "").lower() == "none",
        # A leading ^ lists the providers to leave out.
        "FI_PROVIDER": network == "efa" and bool(providers) and ("efa" in providers) == providers.startswith("^"),
    }
    return next((name for name in is_off if is_off[name]), None)
