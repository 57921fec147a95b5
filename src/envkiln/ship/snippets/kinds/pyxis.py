"""A script for sbatch, on a cluster with Pyxis and enroot."""

from envkiln.model.lock import BASE_IMAGE
from envkiln.ship.snippets.parts.sbatch import SLURM_TAKES, sbatch_script, shell_word
from envkiln.ship.snippets.parts.workload import Workload

TAKES = SLURM_TAKES
TAKES_SEVERAL_CELLS = False

_WITHOUT_GPUS = (
    "# The image asks for GPUs, which fails on a node without them.",
    "export NVIDIA_VISIBLE_DEVICES=void",
)
_ADAPTERS = (
    "# Where enroot restricts /dev, a job must ask for Mellanox adapters. Asking fails on a node that has none.",
    "adapters=void",
    "if compgen -G '/sys/bus/pci/drivers/mlx?_core/*/infiniband_verbs/*' >/dev/null &&",
    "  [ -e /dev/infiniband/rdma_cm ] && [ -e /sys/class/infiniband_mad ]; then",
    "  adapters=all",
    "fi",
    'export MELLANOX_VISIBLE_DEVICES="${MELLANOX_VISIBLE_DEVICES:-$adapters}"',
)


def text(workload: Workload) -> str:
    mounts = "".join(shell_word(f",{mount}") for mount in workload.options.mount)
    launch = [
        f"--container-image={shell_word(_enroot_name(workload.cell.reference))}",
        f'--container-mounts="$PWD:$PWD"{mounts}',
        '--container-workdir="$PWD"',
    ]
    cell, settings = workload.cell, dict[str, tuple[str, ...]]()
    if cell.cuda and not workload.gpus:
        settings["NVIDIA_VISIBLE_DEVICES"] = _WITHOUT_GPUS
    # A lock doesn't list the packages of a base image.
    if not cell.lacks("libibverbs1", "rdma-core") or (cell.lock and cell.lock.os == BASE_IMAGE):
        settings["MELLANOX_VISIBLE_DEVICES"] = _ADAPTERS
    launch += [f"--container-env={','.join(settings)}"] if settings else []
    return sbatch_script(workload, [line for lines in settings.values() for line in lines], launch)


def _enroot_name(reference: str) -> str:
    """Return the reference as enroot's REGISTRY#PATH:DIGEST.

    enroot 3 reads the text before an @ as a user name, but passes any tag on unchanged, so the digest is given as the
    tag.
    """
    repository, _, digest = reference.partition("@")
    registry, _, path = repository.partition("/")
    # Docker Hub is enroot's default registry, and its API is not at docker.io, so leave the host out.
    return f"{path}:{digest}" if registry == "docker.io" else f"{registry}#{path}:{digest}"
