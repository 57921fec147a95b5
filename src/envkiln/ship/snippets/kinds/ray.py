"""A RayCluster for KubeRay: a head that runs no tasks, and a worker for each node."""

from dataclasses import replace

from packaging.requirements import Requirement

from envkiln.base.errors import InputError
from envkiln.model.lock import BASE_IMAGE
from envkiln.ship.snippets.parts.options import WorkloadOptions
from envkiln.ship.snippets.parts.pods import env_list, placement, pod_variables, resources
from envkiln.ship.snippets.parts.workload import PublishedCell, Workload
from envkiln.ship.snippets.parts.yaml_text import without_empty, yaml_text
from envkiln.spec.needs import is_within

TAKES = frozenset({"name", "nodes", "gpus", "cpus", "memory", "env", "pull_secret"})
TAKES_SEVERAL_CELLS = False

_WITH_TOKENS = Requirement("ray>=2.52")


def text(workload: Workload) -> str:
    cell, options = workload.cell, workload.options
    _require_ray(workload)
    head = {
        "rayStartParams": {"num-cpus": "0"},
        "template": _pod("ray-head", cell, replace(options, cpus=None, memory=None), gpus=0),
    }
    workers = {
        "groupName": "workers",
        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), options.nodes),
        # Older versions of KubeRay require the key.
        "rayStartParams": {},
        "template": _pod("ray-worker", cell, options, workload.gpus),
    }
    version = cell.packages.get("ray") or cell.packages.get("ray-core")
    versioned = {"rayVersion": version, "authOptions": _authentication(workload, version)}
    spec = without_empty({**versioned, "headGroupSpec": head, "workerGroupSpecs": [workers]})
    cluster = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": workload.name}, "spec": spec}
    return yaml_text(f"{cell.name}, for KubeRay. Start it with: kubectl apply -f FILE", cluster)


def _authentication(workload: Workload, version: str | None) -> dict[str, str]:
    """Return KubeRay's `authOptions` for token authentication.

    Warn instead if Ray is too old or its version is unknown.
    """
    if workload.options.env.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return {}
    if version and is_within(version, _WITH_TOKENS):
        return {"mode": "token"}
    remedy = "publish it with Ray 2.52 or later" if version else "add `rayVersion` and `authOptions: {mode: token}`"
    workload.warnings.append(
        f"the Ray cluster requires no token, so anyone who can reach it can run code on it; {remedy}"
    )
    return {}


def _require_ray(workload: Workload) -> None:
    """Raise or warn if the cell lacks what KubeRay's probes need: Ray's dashboard agent and wget.

    A pod that fails the probes is restarted forever.
    """
    cell = workload.cell
    workload.require(cell, "Ray", "ray", "ray-core", feature="ray")
    if cell.lacks("aiohttp-cors"):
        cause = f"{cell.name} has Ray without its `default` extra, which KubeRay's health checks need"
        raise InputError(cause, hint=cell.how_to_add("ray"))
    # A lock doesn't list the programs of a base image.
    if cell.lock and cell.lock.os != BASE_IMAGE and cell.lacks("wget"):
        workload.warnings.append(
            f"{cell.name} has no wget, which KubeRay's health checks run; {cell.how_to_add('ray')}"
        )


def _pod(name: str, cell: PublishedCell, options: WorkloadOptions, gpus: int) -> dict[str, object]:
    container: dict[str, object] = {
        "name": name,
        "image": cell.reference,
        "env": env_list(pod_variables(cell, options, gpus)),
        "resources": resources(options, gpus),
    }
    return {"spec": {**placement(cell, options, gpus), "containers": [without_empty(container)]}}
