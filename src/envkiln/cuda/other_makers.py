"""Recognises accelerators that are not NVIDIA's, so that their names are not taken for typing errors."""

import re

from envkiln.base.errors import InputError

_ONLY_NVIDIA = "envkiln knows only NVIDIA's GPUs and CUDA"
_AS_A_CPU_CELL = (
    f"{_ONLY_NVIDIA}; for another maker's, write `cuda: none` and bring its libraries with `base` or `pip`, "
    "and list its nodes in fleet.yaml with `gpu: none` and no `driver`"
)
_AS_A_CPU_NODE = f"{_ONLY_NVIDIA}; list this node with `gpu: none` and no `driver`, and it is judged as a CPU node"

_NAMES = re.compile(
    r"(?<![a-z0-9])(amd(?!64)|rocm|hip|rccl|radeon|instinct|mi[ -]?\d{2,3}[a-z]?|gfx[0-9a-f]*|rx[ -]?\d{3,4}(xtx?)?"
    r"|intel|oneapi|xpu|sycl|arc|gaudi|habana|hpu|synapseai|tpu|trainium|inferentia|neuron|ascend|npu|cann"
    r"|apple|metal|mps)(?![a-z])",
    re.IGNORECASE,
)


def is_another_makers(name: str) -> bool:
    return bool(_NAMES.search(name))


def require_nvidias(gpu: str) -> None:
    if is_another_makers(gpu):
        raise InputError(f"'{gpu}' is not a GPU of NVIDIA's", hint=_AS_A_CPU_NODE, origin=getattr(gpu, "origin", None))


def hint_for(unknown: str, otherwise: str) -> str:
    """The hint for an unknown key, version or feature, such as `rocm`."""
    return _AS_A_CPU_CELL if is_another_makers(unknown) else otherwise
