"""A script for sbatch, on a cluster with Apptainer."""

from envkiln.ship.snippets.parts.sbatch import SLURM_TAKES, sbatch_script, shell_word
from envkiln.ship.snippets.parts.workload import Workload

TAKES = SLURM_TAKES
TAKES_SEVERAL_CELLS = False


def text(workload: Workload) -> str:
    reference = workload.cell.reference
    # An index has one digest for all architectures, so the file's name also includes the architecture.
    file = f"{workload.cell.name.partition(':')[0]}_{reference.rpartition(':')[2][:16]}_$(uname -m).sif"
    preparation = [
        "# Pulled once, into a folder that all nodes must see. It gets its name only when it is whole.",
        f'image="$PWD/{file}"',
        'if [ ! -e "$image" ]; then',
        f'  apptainer pull --force "$image.$SLURM_JOB_ID" {shell_word(f"docker://{reference}")}',
        '  mv "$image.$SLURM_JOB_ID" "$image"',
        "fi",
    ]
    flags = [
        *(["--nv"] if workload.gpus else []),
        *(f"--bind={shell_word(str(mount))}" for mount in workload.options.mount),
    ]
    return sbatch_script(workload, preparation, [" ".join(["apptainer exec", *flags, '"$image"'])])
