"""The variables that activate an image. Platforms skip entrypoints and profiles, so these must do."""

from collections.abc import Mapping

from envkiln.facts import facts
from envkiln.plan.recipes import CONDA_PREFIX
from envkiln.spec.cell import Cell

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DRIVER_PREFIX = "/usr/local/nvidia"
"""Where GKE mounts the driver, without refreshing the loader's cache."""


def starting_env(cell: Cell) -> dict[str, str]:
    """Before conda's activation scripts and the spec have their say."""
    env = {"PATH": f"{CONDA_PREFIX}/bin:{SYSTEM_PATH}", "CONDA_PREFIX": CONDA_PREFIX, "LANG": "C.UTF-8"}
    if not cell.cuda:
        return env
    return env | {
        "PATH": f"{env['PATH']}:{DRIVER_PREFIX}/bin",
        "LD_LIBRARY_PATH": f"{DRIVER_PREFIX}/lib64",
        "CUDA_VERSION": str(cell.cuda),
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": _requirement(cell.cuda),
    }


def final_env(cell: Cell, activated: Mapping[str, str]) -> dict[str, str]:
    env = starting_env(cell) | dict(activated) | {str(name): str(value) for name, value in cell.spec.env.items()}
    for name, folders in cell.spec.prepend.items():
        env[name] = ":".join(filter(None, [*folders, env.get(name)]))
    return dict(sorted(env.items()))


def _requirement(cuda: str) -> str:
    """A driver for this CUDA, or one that runs it by minor-version compatibility. A space means "or"."""
    lowest = facts("cuda")["toolkits"].get(cuda, {}).get("lowest_driver")
    return f"cuda>={cuda}" + (f" driver>={lowest}" if lowest else "")
