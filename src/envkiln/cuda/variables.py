"""The environment variables with which an image requests GPUs from NVIDIA's container runtime."""

import re
from collections.abc import Mapping

from envkiln.base.versions import major
from envkiln.model.editions import Edition, editions
from envkiln.model.paths import search_path

VERSION_PATTERN = r"(\d{1,3}(?:\.\d{1,2})?)"


def with_gpu_variables(env: Mapping[str, str], cuda: str, edition: Edition) -> dict[str, str]:
    """Return `env` with the GPU variables and search paths added. Values that `env` already has are kept."""
    return {
        "CUDA_VERSION": str(cuda),
        **edition.gpu_variables,
        "NVIDIA_REQUIRE_CUDA": driver_requirement(cuda, edition),
        **env,
        **{name: search_path([env.get(name, ""), folder]) for name, folder in edition.gpu_paths.items()},
    }


def driver_requirement(cuda: str, edition: Edition) -> str:
    """Return a value for NVIDIA_REQUIRE_CUDA that accepts every driver that can run this CUDA version.

    That includes older drivers, through minor-version compatibility. The space in the value means "or".
    """
    lowest = edition.lowest_drivers.get(cuda) or edition.lowest_drivers.get(str(major(cuda)))
    return f"cuda>={cuda} driver>={lowest}" if lowest else f"cuda>={cuda}"


def mended_requirement(env: Mapping[str, str]) -> str | None:
    """Return the newest edition's NVIDIA_REQUIRE_CUDA if `env` has an earlier edition's stricter value, or None."""
    if not (cuda := declared_cuda(env)):
        return None
    *earlier, newest = (driver_requirement(cuda, edition) for edition in editions().values())
    return newest if env.get("NVIDIA_REQUIRE_CUDA") in set(earlier) - {newest} else None


def declared_cuda(env: Mapping[str, str]) -> str:
    """Return the CUDA version that an image's environment variables declare, or "" if they declare none."""
    version = re.match(VERSION_PATTERN, env.get("CUDA_VERSION", ""))
    match = version or re.search(rf"cuda>={VERSION_PATTERN}", env.get("NVIDIA_REQUIRE_CUDA", ""))
    return match[1] if match else ""


def asks_for_gpus(env: Mapping[str, str]) -> bool:
    return bool(declared_cuda(env)) or env.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
