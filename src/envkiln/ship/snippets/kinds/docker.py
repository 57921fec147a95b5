"""A script that runs the image on the user's own machine, as that user and on the working tree."""

from envkiln.ship.snippets.parts.engine import (
    LAPTOP_TAKES,
    bind_mount,
    container_variables,
    engine_flags,
    exposed_ports,
    takes_any_gpus,
    tree_mounts,
)
from envkiln.ship.snippets.parts.options import HostMount
from envkiln.ship.snippets.parts.sbatch import shell_word
from envkiln.ship.snippets.parts.workload import Workload

TAKES = LAPTOP_TAKES | {"command"}
TAKES_SEVERAL_CELLS = False

_FIRST_FREE_PORT = 1024
_PORT_OFFSET = 8000
"""The offset for publishing ports below 1024, which the laptop's own servers may use. So 80 becomes 8080."""
_GPUS = """\
if nvidia-smi --list-gpus >/dev/null 2>&1; then
  flags+=(--gpus=all)
else
  echo "no NVIDIA GPU was found, so the container gets none" >&2
fi"""
_COMMAND = """\
if [ $# -gt 0 ]; then
  # The command takes the place of the entrypoint, and so of the image's init and of what its check looks for.
  flags+=(--init --no-healthcheck "--entrypoint=$1")
  shift
fi"""


def text(workload: Workload) -> str:
    cell, command = workload.cell, workload.options.command
    lines = [
        "#!/bin/bash",
        f"# {cell.name}. Start it with: bash FILE [COMMAND...]",
        "set -e",
        *_preparation(workload),
        "flags=(",
        *(f"  {flag}" for flag in _flags(workload)),
        ")",
        "if [ -t 0 ] && [ -t 1 ]; then flags+=(--tty); fi",
        *([_GPUS] if takes_any_gpus(workload) else []),
        *([f"[ $# -gt 0 ] || set -- {' '.join(map(shell_word, command))}"] if command else []),
        _COMMAND,
        f'exec docker run "${{flags[@]}}" {shell_word(cell.reference)} "$@"',
    ]
    return "\n".join(lines) + "\n"


def _preparation(workload: Workload) -> list[str]:
    cell, lines = workload.cell, []
    if workload.tree and tree_mounts(workload):
        # The paths are relative, so that a team can share the script.
        lines += [_or_fail(f"[ -e {shell_word(matrix := workload.tree.matrix)} ]", f"start this where {matrix} is")]
        lines += ['project=${PWD//\\"/\\"\\"}']
    if cell.loading:
        is_loaded = f"docker image inspect {shell_word(cell.reference)} >/dev/null"
        lines += [_or_fail(is_loaded, f"load the image with: {cell.loading}")]
    return lines


def _or_fail(test: str, hint: str) -> str:
    return f"{test} ||\n  {{ echo {shell_word(hint)} >&2; exit 1; }}"


def _flags(workload: Workload) -> list[str]:
    plain = [*engine_flags(workload), *(f"--env={name}={text}" for name, text in container_variables(workload).items())]
    for port, protocol in (ports := exposed_ports(workload)):
        outside = port
        while outside < _FIRST_FREE_PORT or (outside != port and (outside, protocol) in ports):
            outside += _PORT_OFFSET
        plain.append(f"--publish=127.0.0.1:{outside}:{port}/{protocol}")
    mounts = map(_mount_flag, [*tree_mounts(workload), *workload.options.mount])
    return ["--rm --interactive", '"--user=$(id -u):$(id -g)"', *map(shell_word, plain), *mounts]


def _mount_flag(mount: HostMount) -> str:
    """Return the quoted `--mount` flag. NUL, which no path contains, marks the project's folder during quoting."""
    return '"$project"'.join(map(shell_word, f"--mount={bind_mount(mount, chr(0))}".split("\0")))
