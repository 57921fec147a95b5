"""Shows the host's NVIDIA GPUs to a sandbox, in the places where GKE puts them."""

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
"""The last is what older releases of Slurm set."""
_PTX_CACHE = f"{DRIVER_PREFIX}/compiled-ptx"
_LARGEST_PTX_CACHE = 4 << 30


def with_gpus(sandbox: Sandbox, cache: Cache) -> Sandbox:
    """Add this job's GPUs, and let any image find their driver."""
    # The driver compiles PTX as a program starts, which can take half an hour. Each check would repeat that.
    (compiled := cache.own / "indexes" / "compiled-ptx").mkdir(parents=True, exist_ok=True)
    env = {**sandbox.env, "CUDA_CACHE_PATH": _PTX_CACHE, "CUDA_CACHE_MAXSIZE": str(_LARGEST_PTX_CACHE)}
    env |= {name: os.environ[name] for name in _SCHEDULERS_VARIABLES if name in os.environ}
    env["LD_LIBRARY_PATH"] = search_path([env.get("LD_LIBRARY_PATH", ""), f"{DRIVER_PREFIX}/lib64"])
    env["PATH"] = search_path([env.get("PATH", SYSTEM_PATH), f"{DRIVER_PREFIX}/bin"])
    return replace(sandbox, env=env, mounts=[*sandbox.mounts, *gpu_mounts(), Mount(compiled, _PTX_CACHE)])


def gpu_mounts(devices: Path = Path("/dev"), loader_cache: Path = Path("/etc/ld.so.cache")) -> list[Mount]:
    """There are none if this host has no GPU with a driver, or if a scheduler gave this job none."""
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
    """A job sees all of its node's devices, and its cgroup refuses to open those of other jobs."""
    try:
        os.close(os.open(device, os.O_RDWR))
    except OSError:
        return False
    return True
