"""The variables that activate an image. Platforms skip entrypoints and profiles, so these must do."""

from collections.abc import Iterable, Mapping

from envkiln.facts import facts
from envkiln.plan.recipes import CONDA_PREFIX, SECOND_CONDA_PREFIX
from envkiln.spec.cell import Cell

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DRIVER_PREFIX = "/usr/local/nvidia"
"""Where GKE mounts the driver, without refreshing the loader's cache."""


def conda_prefix(cell: Cell) -> str:
    return SECOND_CONDA_PREFIX if cell.spec.base_python else CONDA_PREFIX


def starting_env(cell: Cell, base: Mapping[str, str]) -> dict[str, str]:
    """The base image's variables and ours, before conda's activation scripts and the spec have their say."""
    env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", **base}
    if not cell.spec.base_python:
        env["CONDA_PREFIX"] = CONDA_PREFIX
    if not cell.spec.base_python or cell.spec.conda:
        env["PATH"] = _joined([f"{conda_prefix(cell)}/bin", env["PATH"]])
    if not cell.cuda:
        return env
    return {
        "CUDA_VERSION": str(cell.cuda),
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": _requirement(cell.cuda),
        **env,
        "PATH": _joined([env["PATH"], f"{DRIVER_PREFIX}/bin"]),
        "LD_LIBRARY_PATH": _joined([env.get("LD_LIBRARY_PATH", ""), f"{DRIVER_PREFIX}/lib64"]),
    }


def final_env(cell: Cell, base: Mapping[str, str], activated: Mapping[str, str]) -> dict[str, str]:
    env = starting_env(cell, base) | dict(activated) | {str(name): str(value) for name, value in cell.spec.env.items()}
    for name, folders in cell.spec.prepend.items():
        env[name] = _joined([*folders, env.get(name, "")])
    return dict(sorted(env.items()))


def _joined(paths: Iterable[str]) -> str:
    return ":".join(dict.fromkeys(folder for path in paths for folder in path.split(":") if folder))


def _requirement(cuda: str) -> str:
    """A driver for this CUDA, or one that runs it by minor-version compatibility. A space means "or"."""
    lowest = facts("cuda")["toolkits"].get(cuda, {}).get("lowest_driver")
    return f"cuda>={cuda}" + (f" driver>={lowest}" if lowest else "")
