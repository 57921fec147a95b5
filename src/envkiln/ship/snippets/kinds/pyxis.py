"""A script for sbatch, on a cluster with Pyxis and enroot."""

from envkiln.ship.snippets.parts.sbatch import SLURM_TAKES, sbatch_script, shell_word
from envkiln.ship.snippets.parts.workload import Workload

TAKES = SLURM_TAKES
TAKES_SEVERAL_CELLS = False


def text(workload: Workload) -> str:
    mounts = "".join(shell_word(f",{mount}") for mount in workload.options.mount)
    launch = [
        f"--container-image={shell_word(_enroot_name(workload.cell.reference))}",
        f'--container-mounts="$PWD:$PWD"{mounts}',
        '--container-workdir="$PWD"',
    ]
    if workload.gpus or not workload.cell.cuda:
        return sbatch_script(workload, [], launch)
    preparation = [
        "# The image asks for GPUs, which fails on a node without them.",
        "export NVIDIA_VISIBLE_DEVICES=void",
    ]
    return sbatch_script(workload, preparation, [*launch, "--container-env=NVIDIA_VISIBLE_DEVICES"])


def _enroot_name(reference: str) -> str:
    """REGISTRY#PATH:DIGEST. enroot 3 takes what is before an @ for a user, but asks for any tag as it is written."""
    repository, _, digest = reference.partition("@")
    registry, _, path = repository.partition("/")
    # Docker Hub is enroot's default, and doesn't answer under this name.
    return f"{path}:{digest}" if registry == "docker.io" else f"{registry}#{path}:{digest}"
