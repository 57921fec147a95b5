"""Makes the "generated state" layer: what conda's link and activation scripts and ldconfig produce."""

import json
import re
from dataclasses import replace

from envkiln.base.archives.entry import Tree, file, parents
from envkiln.base.archives.folder import write_folder
from envkiln.layers.cached import CachedLayer
from envkiln.layers.job import Job, LayerFiles
from envkiln.model.closure import dependencies_first
from envkiln.model.lock import CondaPackage
from envkiln.model.paths import ANY_CONDA_PREFIX, CONDA_CLI_PREFIX, CONDA_SCRIPT
from envkiln.plan.recipes import GeneratedState, PackageLayer, Recipe, Stack
from envkiln.sandbox.interface import Mount, Sandbox

_FOR_THE_LOADER = re.compile(r"etc/ld\.so\.conf.*|usr/(local/)?lib[^/]*/([^/]*-gnu/)?[^/]*\.so[.\d]*")


def is_for_the_loader(path: str) -> bool:
    return bool(_FOR_THE_LOADER.fullmatch(path))


def is_script(path: str) -> bool:
    return bool(CONDA_SCRIPT.fullmatch(path))


def scripts_in(tree: Tree) -> dict[str, str]:
    found = ((path, entry) for path, entry in tree.items() if entry.kind == "file" and is_script(path))
    return {path: entry.read().decode(errors="surrogateescape") for path, entry in found}


def make_state(recipe: GeneratedState, job: Job) -> LayerFiles:
    layers = {lower: job.lower.layer(lower) for lower in recipe.below}
    scripts = {name: found for layer in layers.values() for name, found in layer.notes.scripts.items()}
    sandbox, below = _sandbox_for_scripts(recipe, scripts, job) if scripts else (None, {})
    tree, env = _loader_cache(layers, job), {}
    if sandbox:
        if linked := _with_link_scripts(recipe.below, scripts):
            script = job.edition.text("scripts/post-link.sh")
            command = ["bash", "-ec", script, "bash", *(word for package in linked for word in _identity(package))]
            hint = "if the script needs the network, get the package from another channel or from PyPI"
            written = job.changes(sandbox, below, command, what="a conda package's link script", hint=hint)
            tree |= without_leftovers(written, below, job)
        env = _activation(sandbox, scripts, job)
    return LayerFiles({recipe.label: tree}, env)


def _identity(package: CondaPackage) -> tuple[str, str, str]:
    return package.name, package.version, str(package.build_number)


def _sandbox_for_scripts(recipe: GeneratedState, scripts: dict[str, dict[str, str]], job: Job) -> tuple[Sandbox, Tree]:
    """Return a sandbox for running conda's link and activation scripts, and the files of its root file system.

    Unpacking a whole image takes as long as building it, so scripts known to need only a shell get the base system.
    """
    if not scripts.keys() <= set(job.edition.makers.self_contained_scripts):
        root = job.lower.root(recipe.below)
        return job.sandbox(root.path, recipe.env), root.tree
    texts = {path: text for found in scripts.values() for path, text in found.items()}
    tree = {
        re.sub(f"^{ANY_CONDA_PREFIX}/", "", path): file(text.encode(errors="surrogateescape"))
        for path, text in texts.items()
    }
    write_folder(prefix := job.scratch / "prefix", tree)
    sandbox = job.sandbox((root := job.lower.root(recipe.system)).path, recipe.env)
    return replace(sandbox, mounts=[*sandbox.mounts, Mount(prefix, recipe.env["CONDA_PREFIX"])]), root.tree


def _with_link_scripts(stack: Stack, scripts: dict[str, dict[str, str]]) -> list[CondaPackage]:
    layers = (recipe for recipe in stack if isinstance(recipe, PackageLayer) and recipe.prefix != CONDA_CLI_PREFIX)
    packages = (package for layer in layers for package in layer.packages)
    return [
        package
        for package in dependencies_first(package for package in packages if isinstance(package, CondaPackage))
        if any(path.endswith(f"/.{package.name}-post-link.sh") for path in scripts.get(package.name, ()))
    ]


def _activation(sandbox: Sandbox, scripts: dict[str, dict[str, str]], job: Job) -> dict[str, str]:
    command = ["bash", job.supply("scripts/activate.sh", "activate.sh")]
    job.run(sandbox, command, what="conda's activation", hint="remove the package whose activation script failed")
    before, after = (
        dict(line.split("=", 1) for line in (job.tmp / name).read_text().split("\0") if line)
        for name in ("before", "after")
    )
    texts = sorted((path, text) for found in scripts.values() for path, text in found.items())
    declared = {
        name: str(value) for path, text in texts if path.endswith(".json") for name, value in json.loads(text).items()
    }
    changed = {name: value for name, value in after.items() if before.get(name) != value}
    private = re.compile("|".join(job.edition.makers.not_activation))
    return declared | {name: value for name, value in changed.items() if not private.fullmatch(name)}


def _loader_cache(layers: dict[Recipe, CachedLayer], job: Job) -> Tree:
    if not any(layer.notes.has_libraries for layer in layers.values()):
        return {}
    root = job.lower.root([recipe for recipe in layers if not isinstance(recipe, PackageLayer)])
    hint = "check the libraries that `files` and `sources` add"
    written = job.changes(job.sandbox(root.path), root.tree, ["ldconfig"], what="ldconfig", hint=hint)
    return without_leftovers(written, root.tree, job)


def without_leftovers(written: Tree, below: Tree, job: Job) -> Tree:
    """Return `written` without scripts' temporary files, and without empty unchanged folders such as mount points."""
    leftovers = re.compile("|".join(job.edition.makers.script_leftovers))
    kept = {
        path: entry
        for path, entry in written.items()
        if not leftovers.fullmatch(path) and not (entry.kind == "folder" and below.get(path) == entry)
    }
    return {parent: written[parent] for path in kept for parent in parents(path)} | kept
