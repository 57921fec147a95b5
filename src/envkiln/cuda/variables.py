"""The variables by which an image asks NVIDIA's container runtime for GPUs."""

import re
from collections.abc import Mapping

from envkiln.cuda.catalog import known_toolkits
from envkiln.cuda.driver import DRIVER_PATHS
from envkiln.model.paths import search_path

VERSION_PATTERN = r"(\d{1,3}(?:\.\d{1,2})?)"


def with_gpu_variables(env: Mapping[str, str], cuda: str) -> dict[str, str]:
    """What a base image has set stays."""
    return {
        "CUDA_VERSION": str(cuda),
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": driver_requirement(cuda),
        **env,
        **{name: search_path([env.get(name, ""), folder]) for name, folder in DRIVER_PATHS.items()},
    }


def driver_requirement(cuda: str) -> str:
    """A driver for this CUDA, or one that runs it by minor-version compatibility. A space means "or"."""
    toolkit = known_toolkits().get(cuda)
    if toolkit and toolkit.lowest_driver != toolkit.paired_driver:
        return f"cuda>={cuda} driver>={toolkit.lowest_driver}"
    return f"cuda>={cuda}"


def declared_cuda(env: Mapping[str, str]) -> str:
    """The version that an image's variables name, or nothing."""
    version = re.match(VERSION_PATTERN, env.get("CUDA_VERSION", ""))
    match = version or re.search(rf"cuda>={VERSION_PATTERN}", env.get("NVIDIA_REQUIRE_CUDA", ""))
    return match[1] if match else ""


def asks_for_gpus(env: Mapping[str, str]) -> bool:
    return bool(declared_cuda(env)) or env.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
