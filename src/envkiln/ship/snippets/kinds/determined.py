"""An experiment of one trial, for Determined 0.38."""

from envkiln.base.errors import InputError
from envkiln.ship.snippets.parts.workload import Workload
from envkiln.ship.snippets.parts.yaml_text import without_empty, yaml_text

TAKES = frozenset({"command", "name", "nodes", "gpus", "env", "mount"})
TAKES_SEVERAL_CELLS = False

_EXAMPLE_COMMAND = ("python3", "train.py")


def text(workload: Workload) -> str:
    cell, options = workload.cell, workload.options
    if options.nodes > 1 and not workload.gpus:
        raise InputError("Determined runs a trial without GPUs on one node", hint="leave out --nodes")
    if not options.command:
        workload.warnings.append(f"the entrypoint is `{' '.join(_EXAMPLE_COMMAND)}`; give your own after --")
    # Almost only Determined depends on lomond, so it shows whether Determined's dependencies are installed.
    if cell.lacks("lomond"):
        workload.warnings.append(
            f"{cell.name} lacks Determined's dependencies, so each task will download them; "
            + cell.how_to_add("determined")
        )
    variables = [f"{name}={value}" for name, value in options.env.items()]
    experiment: dict[str, object] = {
        "name": workload.name,
        # Use a list, since Determined would pass a string to a shell.
        "entrypoint": list(options.command or _EXAMPLE_COMMAND),
        "environment": without_empty({"image": cell.reference, "environment_variables": variables}),
        # A slot is a GPU, and the default is one.
        "resources": {"slots_per_trial": options.nodes * workload.gpus},
        "bind_mounts": [
            {"host_path": mount.source, "container_path": mount.target, "read_only": mount.is_read_only}
            for mount in options.mount
        ],
        "searcher": {"name": "single", "metric": "loss"},
    }
    return yaml_text(f"{cell.name}. Start it with: det experiment create FILE CODE_FOLDER", without_empty(experiment))
