"""Checks that the container will get the node's NVIDIA driver."""

import posixpath
from collections.abc import Iterator

from envkiln.cuda.driver import DRIVER_PATHS, LARGEST_STUB, LINKED_NAMES
from envkiln.cuda.variables import mended_requirement
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity

IDS = ("driver-in-image", "driver-stub", "gke-paths", "nvidia-variable")


def findings(view: View) -> Iterator[Finding]:
    yield from _driver_libraries(view)
    yield from _variables(view)


def _driver_libraries(view: View) -> Iterator[Finding]:
    found: dict[str, str] = {}
    for name in LINKED_NAMES:
        searched = view.loader.candidates(name, view.loader.library_path)
        by_run_path = {link.provider for link in view.all_links if link.name == name and link.provider}
        for path in [*searched, *sorted(by_run_path)]:
            if (real := view.tree.resolve(path)) in view.tree.files and real:
                found.setdefault(real, name)
    for path, name in found.items():
        size, folder = view.tree.files[path].size, posixpath.dirname(path)
        if size > LARGEST_STUB:
            problem = (
                f"the loader finds a driver's {name} in the image: if it overrides the node's, as with Apptainer "
                "and on GKE, CUDA fails unless it matches the node's kernel module"
            )
            yield Finding("driver-in-image", "warning", path, problem, "remove it; the runtime mounts the node's")
            continue
        # Programs link to the name that ends in `.1`. Only a few, such as Numba, open the bare `.so`, so that one is a
        # warning.
        severity: Severity = "warning" if name.endswith(".so") else "error"
        what = "a stub" if size else "an empty file, like those that `docker commit` leaves"
        problem = f"the loader finds {name} here, and it is {what}: CUDA will fail to start, or see no GPU"
        fix = (
            f"take {folder} off the loader's path once linking is done, and remove links to it" if size else "remove it"
        )
        yield Finding("driver-stub", severity, path, problem, fix)


def _variables(view: View) -> Iterator[Finding]:
    if not view.is_for_gpus:
        return
    env = view.env
    if not env.get("NVIDIA_VISIBLE_DEVICES"):
        effect = "enroot, Pyxis and `docker --runtime=nvidia` will give the container no GPU"
        yield _variable("NVIDIA_VISIBLE_DEVICES", "warning", f"it is not set: {effect}", "set it to all")
    name, fix = "NVIDIA_DRIVER_CAPABILITIES", "set it to compute,utility"
    if not env.get(name):
        yield _variable(name, "warning", "it is not set: enroot and Pyxis will mount nvidia-smi but not libcuda", fix)
    elif not {"compute", "all"} & {capability.strip() for capability in env[name].split(",")}:
        yield _variable(name, "error", f"it is '{env[name]}', without compute: libcuda will not be mounted", fix)
    if not env.get("NVIDIA_REQUIRE_CUDA"):
        problem = "it is not set: on too old a driver the container will start, and fail at its first CUDA call"
        yield _variable("NVIDIA_REQUIRE_CUDA", "warning", problem, "set it to cuda>= and the image's CUDA version")
    elif view.is_ours and (mended := mended_requirement(env)):
        problem = f"it lacks the `{mended.split()[-1]}` of later editions, so it refuses drivers that can run the image"
        yield _variable("NVIDIA_REQUIRE_CUDA", "warning", problem, "run `envkiln lock --upgrade`")
    for name, folder in DRIVER_PATHS.items():
        if folder not in (entry.rstrip("/") for entry in env.get(name, "").split(":")):
            lost = "nvidia-smi" if name == "PATH" else "libcuda"
            problem = f"it lacks {folder}, where GKE mounts the driver: {lost} will not be found there"
            yield Finding(
                "gke-paths", "note" if name == "PATH" else "warning", f"ENV {name}", problem, f"add {folder} to it"
            )


def _variable(name: str, severity: Severity, problem: str, fix: str) -> Finding:
    return Finding("nvidia-variable", severity, f"ENV {name}", problem, fix)
