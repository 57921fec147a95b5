"""Shows the host's NVIDIA GPUs to a sandbox, in the places where GKE puts them."""

import re
import shutil
from pathlib import Path

from envkiln.plan.environment import DRIVER_PREFIX
from envkiln.process import output_of
from envkiln.sandbox.bubblewrap import Mount

_DRIVER_LIBRARY = re.compile(
    r"^\s*(lib(?:cuda|nvidia-[\w-]+)\.so[.\d]*) \(libc6,(?:x86-64|AArch64).*=> (.+)", re.MULTILINE
)


def gpu_mounts(devices: Path = Path("/dev"), loader_cache: Path = Path("/etc/ld.so.cache")) -> list[Mount]:
    """None if this host has no GPU with a driver."""
    if not any(devices.glob("nvidia[0-9]*")):
        return []
    libraries = dict(reversed(_DRIVER_LIBRARY.findall(output_of(["/sbin/ldconfig", "-p", "-C", loader_cache]))))
    if "libcuda.so.1" not in libraries:
        return []
    mounts = [Mount(path, f"/dev/{path.name}", "dev-bind") for path in sorted(devices.glob("nvidia*"))]
    mounts += (Mount(Path(path), f"{DRIVER_PREFIX}/lib64/{name}", "ro-bind") for name, path in libraries.items())
    if program := shutil.which("nvidia-smi"):
        mounts.append(Mount(Path(program), f"{DRIVER_PREFIX}/bin/nvidia-smi", "ro-bind"))
    return mounts
