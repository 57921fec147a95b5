"""Mounts the host's NVIDIA GPUs and driver in a sandbox, at the paths that GKE uses."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from envkiln.base.process import output_of
from envkiln.cuda.driver import DRIVER_PREFIX, LIBCUDA, is_compute_library
from envkiln.model.paths import SYSTEM_PATH, search_path
from envkiln.sandbox.interface import Mount, Sandbox
from envkiln.store.cache import Cache

_CACHED_LIBRARY = re.compile(r"^\s*(\S+) \(libc6,(?:x86-64|AArch64).*=> (.+)", re.MULTILINE)
_SCHEDULERS_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_NO_DEVICE = ("", "-1", "NoDevFiles")
"""Values of CUDA_VISIBLE_DEVICES that mean no GPU. Older versions of Slurm set `NoDevFiles`."""
_PTX_CACHE = f"{DRIVER_PREFIX}/compiled-ptx"
_LARGEST_PTX_CACHE = 4 << 30


def with_gpus(sandbox: Sandbox, cache: Cache) -> Sandbox:
    """Return `sandbox` with this job's GPUs mounted, and with the variables that let any image find the driver."""
    # The driver compiles PTX when a program starts, which can take half an hour. Cache the result, so that each check
    # doesn't repeat the work.
    (compiled := cache.own / "indexes" / "compiled-ptx").mkdir(parents=True, exist_ok=True)
    env = {**sandbox.env, "CUDA_CACHE_PATH": _PTX_CACHE, "CUDA_CACHE_MAXSIZE": str(_LARGEST_PTX_CACHE)}
    env |= {name: os.environ[name] for name in _SCHEDULERS_VARIABLES if name in os.environ}
    env["LD_LIBRARY_PATH"] = search_path([env.get("LD_LIBRARY_PATH", ""), f"{DRIVER_PREFIX}/lib64"])
    env["PATH"] = search_path([env.get("PATH", SYSTEM_PATH), f"{DRIVER_PREFIX}/bin"])
    return replace(sandbox, env=env, mounts=[*sandbox.mounts, *gpu_mounts(), Mount(compiled, _PTX_CACHE)])


def gpu_mounts(devices: Path = Path("/dev"), loader_cache: Path = Path("/etc/ld.so.cache")) -> list[Mount]:
    """Return the mounts for the GPU devices, the driver's libraries and nvidia-smi.

    The list is empty if this host has no GPU with a driver, or if a scheduler gave this job no GPU.
    """
    is_given_none = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0] in _NO_DEVICE
    if is_given_none or not any(map(_may_open, devices.glob("nvidia[0-9]*"))):
        return []
    cached = _CACHED_LIBRARY.findall(output_of(["/sbin/ldconfig", "-p", "-C", loader_cache]))
    libraries = {name: path for name, path in reversed(cached) if is_compute_library(name)}
    if LIBCUDA not in libraries:
        return []
    mounts = [Mount(path, f"/dev/{path.name}", "dev-bind") for path in sorted(devices.glob("nvidia*"))]
    mounts += (Mount(Path(path), f"{DRIVER_PREFIX}/lib64/{name}", "ro-bind") for name, path in libraries.items())
    if program := shutil.which("nvidia-smi"):
        mounts.append(Mount(Path(program), f"{DRIVER_PREFIX}/bin/nvidia-smi", "ro-bind"))
    return mounts


def _may_open(device: Path) -> bool:
    """Return whether this job can open `device`. Other jobs' GPUs are visible too, but the cgroup blocks them."""
    try:
        os.close(os.open(device, os.O_RDWR))
    except OSError:
        return False
    return True
