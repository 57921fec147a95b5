"""Code shared by the snippet kinds that start a container on the user's own machine."""

import re

from envkiln.ship.snippets.parts.options import HostMount, memory_text
from envkiln.ship.snippets.parts.workload import Workload

LAPTOP_TAKES = frozenset({"name", "gpus", "cpus", "memory", "env", "mount", "local"})

_SHARED_MEMORY_MIB = 8192
"""The container's `--shm-size`. Docker's default of 64 MB is too small for data loaders, and unused space is free."""


def engine_flags(workload: Workload) -> list[str]:
    """Return the `docker run` options that the docker and devcontainer snippets have in common."""
    options, platforms = workload.options, workload.cell.platforms
    values = {
        "platform": platforms[0] if len(platforms) == 1 else None,
        "name": options.name,
        "gpus": options.gpus if workload.cell.cuda else None,
        "cpus": options.cpus,
        "memory": options.memory and memory_text(options.memory),
        "shm-size": memory_text(options.memory or _SHARED_MEMORY_MIB),
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def takes_any_gpus(workload: Workload) -> bool:
    """Return whether to use GPUs only if the host has some, which is the default for a CUDA cell.

    Many laptops have no GPU, and Docker refuses to start a container that requires one there.
    """
    return bool(workload.cell.cuda) and workload.options.gpus is None


def container_variables(workload: Workload) -> dict[str, str]:
    # If NVIDIA's runtime is the default, a CUDA image gets all GPUs, so hide them when none are requested.
    hidden = {"NVIDIA_VISIBLE_DEVICES": "void"} if workload.cell.cuda and not workload.gpus else {}
    return hidden | (workload.torchrun_size if workload.gpus > 1 else {}) | dict(workload.options.env)


def exposed_ports(workload: Workload) -> list[tuple[int, str]]:
    found = (re.fullmatch(r"([0-9]{1,5})(?:/(tcp|udp|sctp))?", port) for port in workload.cell.run.ports)
    return [(int(port[1]), port[2] or "tcp") for port in found if port]


def tree_mounts(workload: Workload) -> list[HostMount]:
    """Return the mounts that show the user's code folders in the container.

    Leave out a target that the user's own `--mount` also has, since Docker refuses two mounts on one target.
    """
    taken = {mount.target.rstrip("/") for mount in workload.options.mount}
    return [mount for mount in (workload.tree.mounts if workload.tree else ()) if mount.target not in taken]


def bind_mount(mount: HostMount, project: str) -> str:
    """Return the value for Docker's `--mount`, which is a line of CSV. A relative source is relative to `project`."""
    source, target = (path.replace('"', '""') for path in (mount.source, mount.target))
    source = source if source.startswith("/") else f"{project}/{source}"
    return f'type=bind,"source={source}","target={target}"{",readonly" if mount.is_read_only else ""}'
