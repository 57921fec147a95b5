"""A devcontainer.json, for the editors and the command that follow the Dev Container specification."""

import json
import os
import re

from envkiln.base.errors import InputError
from envkiln.ship.snippets.parts.engine import (
    LAPTOP_TAKES,
    bind_mount,
    container_variables,
    engine_flags,
    exposed_ports,
    takes_any_gpus,
    tree_mounts,
)
from envkiln.ship.snippets.parts.workload import Workload
from envkiln.ship.snippets.parts.yaml_text import without_empty

TAKES = LAPTOP_TAKES
TAKES_SEVERAL_CELLS = False

_FILLED_IN = re.compile(r"\$\{(env|(local|container)(Env|WorkspaceFolder(Basename)?)|devcontainerId)[:}]")


def text(workload: Workload) -> str:
    cell, variables = workload.cell, container_variables(workload)
    mounts = [*tree_mounts(workload), *workload.options.mount]
    for typed in (*variables.values(), *map(str, mounts)):
        if found := _FILLED_IN.search(typed):
            hint = "leave it out here; if you want it expanded, add it to the printed file"
            raise InputError(f"a dev container would expand {found[0]}…, and there is no way to escape it", hint=hint)
    if cell.loading:
        workload.warnings.append(f"{cell.name} is not published; load it into Docker first, with `{cell.loading}`")
    document: dict[str, object] = {
        "name": cell.name,
        "image": cell.reference,
        # The tools would build another image to change an account's uid. Our images accept any uid, so skip that.
        "containerUser": f"${{localEnv:UID:{os.getuid()}}}:${{localEnv:GID:{os.getgid()}}}",
        "updateRemoteUserUID": False,
        "hostRequirements": {"gpu": "optional"} if takes_any_gpus(workload) else None,
        # The image's own command doesn't run in a dev container, so its health check would fail.
        "runArgs": [*engine_flags(workload), *(["--no-healthcheck"] if cell.run.healthcheck else [])],
        "init": True,
        "containerEnv": variables,
        "forwardPorts": [port for port, protocol in exposed_ports(workload) if protocol == "tcp"],
        "mounts": [bind_mount(mount, "${localWorkspaceFolder}") for mount in mounts],
    }
    return json.dumps(without_empty(document), indent=2) + "\n"
