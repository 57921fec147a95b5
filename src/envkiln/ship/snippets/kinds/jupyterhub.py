"""KubeSpawner's profile list, one profile for each cell, as values of JupyterHub's Helm chart."""

from envkiln.base.formatting import counted
from envkiln.ship.snippets.parts.options import memory_text
from envkiln.ship.snippets.parts.pods import GPU_RESOURCE, node_selector, pod_variables, unexpanded
from envkiln.ship.snippets.parts.workload import PublishedCell, Workload
from envkiln.ship.snippets.parts.yaml_text import without_empty, yaml_text

TAKES = frozenset({"command", "gpus", "cpus", "memory", "env", "pull_secret"})
TAKES_SEVERAL_CELLS = True

_PACKAGES = ("jupyterhub", "jupyterhub-base", "jupyterhub-singleuser")


def text(workload: Workload) -> str:
    for cell in workload.cells:
        workload.require(cell, "jupyterhub-singleuser", *_PACKAGES, feature="jupyterhub")
    versions = {cell.name: version for cell in workload.cells if (version := _hub_version(cell))}
    if len({version.partition(".")[0] for version in versions.values()}) > 1:
        listed = ", ".join(f"{name} has {version}" for name, version in versions.items())
        workload.warnings.append(f"the cells differ in JupyterHub's major version, which should be the hub's: {listed}")
    # With no `default`, KubeSpawner offers the first.
    profiles = [_profile(workload, cell) for cell in workload.cells]
    comment = "Values for JupyterHub's Helm chart. Give them to `helm upgrade` with: --values FILE"
    return yaml_text(comment, {"singleuser": {"profileList": profiles}})


def _hub_version(cell: PublishedCell) -> str | None:
    return next((cell.packages[name] for name in _PACKAGES if name in cell.packages), None)


def _profile(workload: Workload, cell: PublishedCell) -> dict[str, object]:
    options, gpus = workload.options, workload.gpus_of(cell)
    memory = memory_text(options.memory) if options.memory else None
    variables = pod_variables(cell, options, gpus)
    override: dict[str, object] = {
        "image": cell.reference,
        "cmd": [unexpanded(word) for word in options.command] or ["jupyterhub-singleuser"],
        # KubeSpawner expands {username} and the like, so escape the braces.
        "environment": {name: value.replace("{", "{{").replace("}", "}}") for name, value in variables.items()},
        **dict.fromkeys(("cpu_guarantee", "cpu_limit"), options.cpus),
        **dict.fromkeys(("mem_guarantee", "mem_limit"), memory),
        "extra_resource_limits": {GPU_RESOURCE: str(gpus)} if gpus else {},
        "node_selector": node_selector(cell),
        "image_pull_secrets": [options.pull_secret] if options.pull_secret else [],
    }
    return {
        "display_name": cell.name,
        "slug": cell.name.replace(":", "-"),
        "description": f"{counted(gpus, 'GPU')}, CUDA {cell.cuda}" if gpus else "No GPU",
        "kubespawner_override": without_empty(override),
    }
