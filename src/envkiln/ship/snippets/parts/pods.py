"""What the kinds that run on Kubernetes share."""

import re
from collections.abc import Mapping

from envkiln.base.platforms import PLATFORMS
from envkiln.ship.snippets.parts.options import WorkloadOptions, memory_text
from envkiln.ship.snippets.parts.workload import PublishedCell
from envkiln.ship.snippets.parts.yaml_text import without_empty

GPU_RESOURCE = "nvidia.com/gpu"


def unexpanded(text: str) -> str:
    """In commands and variables the kubelet replaces $(NAME), and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def pod_variables(cell: PublishedCell, options: WorkloadOptions, gpus: int) -> dict[str, str]:
    # A CUDA image asks for all GPUs, and a pod that reserves none would get those of other pods.
    hidden = {"NVIDIA_VISIBLE_DEVICES": "void"} if cell.cuda and not gpus else {}
    return hidden | {name: unexpanded(value) for name, value in options.env.items()}


def env_list(variables: Mapping[str, str]) -> list[dict[str, object]]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def resources(options: WorkloadOptions, gpus: int) -> dict[str, object]:
    """Kubernetes takes the limits as requests too."""
    memory = f"{memory_text(options.memory)}i" if options.memory else None
    return without_empty({"limits": without_empty({"cpu": options.cpus, "memory": memory, GPU_RESOURCE: gpus or None})})


def node_selector(cell: PublishedCell) -> dict[str, str]:
    """The scheduler doesn't look at which architectures an image has."""
    return {"kubernetes.io/arch": PLATFORMS[cell.platforms[0]].architecture} if len(cell.platforms) == 1 else {}


def placement(cell: PublishedCell, options: WorkloadOptions, gpus: int) -> dict[str, object]:
    """The keys of a pod's spec that let it reach a node and pull there."""
    return without_empty(
        {
            "nodeSelector": node_selector(cell),
            "tolerations": [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}] if gpus else [],
            "imagePullSecrets": [{"name": options.pull_secret}] if options.pull_secret else [],
        }
    )
