"""A Kubernetes Job. On several nodes it is an indexed Job, with a Service through which the pods find the first pod."""

import math

from envkiln.ship.snippets.parts.pods import env_list, placement, pod_variables, resources, unexpanded
from envkiln.ship.snippets.parts.workload import Workload
from envkiln.ship.snippets.parts.yaml_text import without_empty, yaml_text

TAKES = frozenset({"command", "name", "nodes", "gpus", "cpus", "memory", "env", "pull_secret"})
TAKES_SEVERAL_CELLS = False

_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def text(workload: Workload) -> str:
    name, nodes = workload.name, workload.options.nodes
    pod = {
        "restartPolicy": "Never",
        **({"subdomain": name} if nodes > 1 else {}),
        **placement(workload.cell, workload.options, workload.gpus),
        "containers": [_container(workload)],
        # The default of 64 MB is too little for data loaders and NCCL.
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    indexed = {"completionMode": "Indexed", "completions": nodes, "parallelism": nodes} if nodes > 1 else {}
    spec = {**indexed, "backoffLimit": 0, "template": {"spec": pod}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    documents = [_service(name), job] if nodes > 1 else [job]
    return yaml_text(f"{workload.cell.name}. Start it with: kubectl apply -f FILE", *documents)


def _container(workload: Workload) -> dict[str, object]:
    return without_empty(
        {
            "name": "main",
            "image": workload.cell.reference,
            "command": [unexpanded(word) for word in workload.options.command],
            "env": _env(workload),
            "readinessProbe": _probe(workload),
            "resources": resources(workload.options, workload.gpus),
            "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        }
    )


def _probe(workload: Workload) -> dict[str, object]:
    """Return the image's health check as a readiness probe, since Kubernetes ignores an image's own check.

    A liveness probe would kill the job, whereas Docker only reports a failure. There is no probe if the user gives
    another command, since the check is meant for the image's own.
    """
    if not (check := workload.cell.run.healthcheck) or workload.options.command:
        return {}
    return {
        "exec": {"command": [unexpanded(word) for word in check.command]},
        "periodSeconds": _whole_seconds(check.interval_ns),
        "timeoutSeconds": _whole_seconds(check.timeout_ns),
        "failureThreshold": check.retries,
    }


def _whole_seconds(nanoseconds: int) -> int:
    return min(math.ceil(nanoseconds / 10**9), 2**31 - 1)


def _env(workload: Workload) -> list[dict[str, object]]:
    own = pod_variables(workload.cell, workload.options, workload.gpus)
    if workload.options.nodes == 1:
        return env_list((workload.torchrun_size if workload.gpus > 1 else {}) | own)
    first = {"PET_MASTER_ADDR": f"{workload.name}-0.{workload.name}", "PET_MASTER_PORT": "29500"}
    rank: dict[str, object] = {"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": _INDEX}}}
    return [*([] if "PET_NODE_RANK" in own else [rank]), *env_list(workload.torchrun_size | first | own)]


def _service(name: str) -> dict[str, object]:
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"job-name": name}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
