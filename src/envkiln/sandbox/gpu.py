"""Shows the host's NVIDIA GPUs to a sandbox, in the places where GKE puts them."""

import re
import shutil
from pathlib import Path

from envkiln.base.process import output_of
from envkiln.cuda.driver import DRIVER_PREFIX, LIBCUDA, is_compute_library
from envkiln.sandbox.bubblewrap import Mount

_CACHED_LIBRARY = re.compile(r"^\s*(\S+) \(libc6,(?:x86-64|AArch64).*=> (.+)", re.MULTILINE)


def gpu_mounts(devices: Path = Path("/dev"), loader_cache: Path = Path("/etc/ld.so.cache")) -> list[Mount]:
    """None if this host has no GPU with a driver."""
    if not any(devices.glob("nvidia[0-9]*")):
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
