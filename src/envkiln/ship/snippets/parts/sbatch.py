"""Code shared by the Slurm scripts."""

import shlex
from collections.abc import Sequence

from envkiln.ship.snippets.parts.options import memory_text
from envkiln.ship.snippets.parts.workload import Workload

SLURM_TAKES = frozenset({"command", "name", "nodes", "gpus", "cpus", "memory", "env", "mount"})


def shell_word(text: str) -> str:
    """Quote a word for bash on one line, since sbatch refuses a script that contains CR LF."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = (chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in text.encode())
    return f"$'{''.join(escaped)}'"


def sbatch_script(workload: Workload, preparation: Sequence[str], launch: Sequence[str]) -> str:
    """Return an sbatch script that starts one container on each node. `launch` has srun's arguments, as shell lines."""
    options = workload.options
    asked = {
        "job-name": workload.name,
        "nodes": options.nodes,
        "ntasks-per-node": 1,
        "gpus-per-node": workload.gpus,
        "cpus-per-task": options.cpus,
        "mem": options.memory and memory_text(options.memory),
    }
    usage = "sbatch FILE" if options.command else "sbatch FILE COMMAND..."
    # Some versions of Slurm don't pass the job's number of CPUs on to srun.
    srun = f"srun --kill-on-bad-exit=1{f' --cpus-per-task={options.cpus}' if options.cpus else ''}"
    lines = [
        "#!/bin/bash",
        f"# {workload.cell.name}. Submit it with: {usage}",
        *(f"#SBATCH --{name}={value}" for name, value in asked.items() if value),
        "set -euo pipefail",
        *([] if options.command else [f': "${{1:?no command is given; write {usage}}}"']),
        *_rendezvous(workload),
        *preparation,
        " \\\n  ".join([srun, *launch, _command(workload)]),
    ]
    return "\n".join(lines) + "\n"


def _rendezvous(workload: Workload) -> list[str]:
    if workload.options.nodes == 1 and workload.gpus <= 1:
        return []
    # Take the number of nodes from Slurm, so that `sbatch --nodes` can override the script.
    size = workload.torchrun_size | {"PET_NNODES": '"$SLURM_JOB_NUM_NODES"'}
    return [
        "# torchrun reads these. The script runs on the job's first node.",
        f"export {' '.join(f'{name}={value}' for name, value in size.items())}",
        'export PET_RDZV_BACKEND=c10d PET_RDZV_ID="$SLURM_JOB_ID"',
        # Jobs may share a node, so each has its own port.
        'export PET_RDZV_ENDPOINT="$(hostname):$((20000 + SLURM_JOB_ID % 10000))"',
    ]


def _command(workload: Workload) -> str:
    # Set variables inside the container: the image's values override the job's, and Apptainer evaluates `--env` values.
    variables = [f"{name}={value}" for name, value in workload.options.env.items()]
    before = map(shell_word, ["env", *variables] if variables else [])
    return " ".join([*before, *(map(shell_word, workload.options.command) if workload.options.command else ['"$@"'])])
