"""Code shared by the snippet kinds that run on Kubernetes."""

import re
from collections.abc import Mapping

from envkiln.base.platforms import PLATFORMS
from envkiln.ship.snippets.parts.options import WorkloadOptions, memory_text
from envkiln.ship.snippets.parts.workload import PublishedCell
from envkiln.ship.snippets.parts.yaml_text import without_empty

GPU_RESOURCE = "nvidia.com/gpu"


def unexpanded(text: str) -> str:
    """Escape `$` so that the kubelet leaves the text as it is. It would expand $(NAME), and turn $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def pod_variables(cell: PublishedCell, options: WorkloadOptions, gpus: int) -> dict[str, str]:
    # A CUDA image requests all GPUs, so hide them from a pod that reserves none, or it would use other pods' GPUs.
    hidden = {"NVIDIA_VISIBLE_DEVICES": "void"} if cell.cuda and not gpus else {}
    return hidden | {name: unexpanded(value) for name, value in options.env.items()}


def env_list(variables: Mapping[str, str]) -> list[dict[str, object]]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def resources(options: WorkloadOptions, gpus: int) -> dict[str, object]:
    """Return the container's `resources`. Only limits are set, since Kubernetes also uses them as the requests."""
    memory = f"{memory_text(options.memory)}i" if options.memory else None
    return without_empty({"limits": without_empty({"cpu": options.cpus, "memory": memory, GPU_RESOURCE: gpus or None})})


def node_selector(cell: PublishedCell) -> dict[str, str]:
    """Return a node selector for an image with one architecture, since the scheduler doesn't check that itself."""
    return {"kubernetes.io/arch": PLATFORMS[cell.platforms[0]].architecture} if len(cell.platforms) == 1 else {}


def placement(cell: PublishedCell, options: WorkloadOptions, gpus: int) -> dict[str, object]:
    """Return the keys of a pod's spec that schedule it on a suitable node and let it pull the image."""
    return without_empty(
        {
            "nodeSelector": node_selector(cell),
            "tolerations": [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}] if gpus else [],
            "imagePullSecrets": [{"name": options.pull_secret}] if options.pull_secret else [],
        }
    )
