"""Recognises other vendors' accelerators, so that their names get a helpful error instead of a spelling suggestion."""

import re

from envkiln.base.errors import InputError

_ONLY_NVIDIA = "envkiln supports only NVIDIA GPUs and CUDA"
_AS_A_CPU_CELL = (
    f"{_ONLY_NVIDIA}; for another vendor, write `cuda: none` and add its libraries with `base` or `pip`, "
    "and list its nodes in fleet.yaml with `gpu: none` and no `driver`"
)
_AS_A_CPU_NODE = f"{_ONLY_NVIDIA}; list this node with `gpu: none` and no `driver`, to check it as a CPU node"

_NAMES = re.compile(
    r"(?<![a-z0-9])(amd(?!64)|rocm|hip|rccl|radeon|instinct|mi[ -]?\d{2,3}[a-z]?|gfx[0-9a-f]*|rx[ -]?\d{3,4}(xtx?)?"
    r"|intel|oneapi|xpu|sycl|arc|gaudi|habana|hpu|synapseai|tpu|trainium|inferentia|neuron|ascend|npu|cann"
    r"|apple|metal|mps)(?![a-z])",
    re.IGNORECASE,
)


def is_from_another_vendor(name: str) -> bool:
    return bool(_NAMES.search(name))


def require_nvidias(gpu: str) -> None:
    if is_from_another_vendor(gpu):
        raise InputError(f"'{gpu}' is not an NVIDIA GPU", hint=_AS_A_CPU_NODE, origin=getattr(gpu, "origin", None))


def hint_for(unknown: str, otherwise: str) -> str:
    """Return the hint for an unknown key, version or feature: a special one for `rocm` and such, else `otherwise`."""
    return _AS_A_CPU_CELL if is_from_another_vendor(unknown) else otherwise
