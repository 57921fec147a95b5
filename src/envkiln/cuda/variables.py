"""The variables by which an image asks NVIDIA's container runtime for GPUs."""

import re
from collections.abc import Mapping

from envkiln.base.versions import major
from envkiln.model.editions import Edition, editions
from envkiln.model.paths import search_path

VERSION_PATTERN = r"(\d{1,3}(?:\.\d{1,2})?)"


def with_gpu_variables(env: Mapping[str, str], cuda: str, edition: Edition) -> dict[str, str]:
    """What a base image has set stays."""
    return {
        "CUDA_VERSION": str(cuda),
        **edition.gpu_variables,
        "NVIDIA_REQUIRE_CUDA": driver_requirement(cuda, edition),
        **env,
        **{name: search_path([env.get(name, ""), folder]) for name, folder in edition.gpu_paths.items()},
    }


def driver_requirement(cuda: str, edition: Edition) -> str:
    """A driver for this CUDA, or one that runs it by minor-version compatibility. A space means "or"."""
    lowest = edition.lowest_drivers.get(cuda) or edition.lowest_drivers.get(str(major(cuda)))
    return f"cuda>={cuda} driver>={lowest}" if lowest else f"cuda>={cuda}"


def mended_requirement(env: Mapping[str, str]) -> str | None:
    """The newest edition's NVIDIA_REQUIRE_CUDA, if the image has a stricter one that an earlier edition wrote."""
    if not (cuda := declared_cuda(env)):
        return None
    *earlier, newest = (driver_requirement(cuda, edition) for edition in editions().values())
    return newest if env.get("NVIDIA_REQUIRE_CUDA") in set(earlier) - {newest} else None


def declared_cuda(env: Mapping[str, str]) -> str:
    """The version that an image's variables name, or nothing."""
    version = re.match(VERSION_PATTERN, env.get("CUDA_VERSION", ""))
    match = version or re.search(rf"cuda>={VERSION_PATTERN}", env.get("NVIDIA_REQUIRE_CUDA", ""))
    return match[1] if match else ""


def asks_for_gpus(env: Mapping[str, str]) -> bool:
    return bool(declared_cuda(env)) or env.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
