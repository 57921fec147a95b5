"""Patches and compiles sources, in the sandbox and with no network."""

import hashlib
from dataclasses import replace
from pathlib import Path

from envkiln.base.addresses import secret_variable
from envkiln.base.archives.entry import Tree
from envkiln.base.archives.folder import read_changes, read_folder, write_folder
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.archives.trees import normalized, stacked, through_links, under
from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.log import log
from envkiln.image.unpacked import Root
from envkiln.install.stamping import stamped
from envkiln.install.wheel import installed_wheel
from envkiln.layers.bytecode import bytecode_of
from envkiln.layers.job import CommandFailed, Job, LayerFiles
from envkiln.layers.leaks import require_no_secrets
from envkiln.layers.local import changed_meanwhile, spooled_copy
from envkiln.layers.parallelism import affordable_jobs, ran_out_of_memory
from envkiln.model.dev_packages import FOR_THE_OLD_C_API, Lack, fails_on_the_old_c_api, how_to_add, lack_in
from envkiln.plan.recipes import InstalledDebs, SdistLayer, SourceBuild, SourceCode, code_hash
from envkiln.sandbox.interface import Mount
from envkiln.store.fetch.code import fetched_code


def make_code(recipe: SourceCode, job: Job) -> LayerFiles:
    local, patches = (
        spooled_copy(recipe.local, job.spool, recipe.label),
        [patch.as_path().read_bytes() for patch in recipe.patches],
    )
    if code_hash(tree_hash(local), [hashlib.sha256(text).hexdigest() for text in patches]) != recipe.content:
        raise changed_meanwhile(recipe.label)
    tree = fetched_code(recipe.archive, recipe.git, recipe.commit, recipe.only, job.fetcher, job.spool) | local
    if not recipe.patches:
        return LayerFiles({recipe.label: tree})
    write_folder(job.tmp / "src", tree)
    sandbox = replace(job.sandbox(job.lower.root(recipe.patcher).path), workdir="/tmp/src")
    for patch, text in zip(recipe.patches, patches, strict=True):
        (job.tmp / "patch").write_bytes(text)
        # `patch` itself handles a patch file that an editor or git saved with CRLF line endings.
        command = ["patch", "-p1", "--force", "--no-backup-if-mismatch", "-i", "/tmp/patch"]
        try:
            job.run(sandbox, command, what="patch", hint="")
        except CommandFailed as error:
            cause = f"{shown(patch.as_path())} does not apply to {recipe.label}:\n{error.log.strip()}"
            raise InputError(
                cause, hint="regenerate the patch against this version, with `git diff`", origin=patch.origin
            ) from None
    return LayerFiles({recipe.label: read_folder(job.tmp / "src")})


def make_source_build(recipe: SourceBuild, job: Job) -> LayerFiles:
    secrets = {str(name): secret_variable(name, f"building {recipe.name}", at=name) for name in recipe.secrets}
    root = job.lower.root([*recipe.tools, *recipe.packages])
    with job.cores.compiling:
        work = _build(recipe, root, secrets, job)
    tree = through_links(normalized(read_changes(work / "out")), root.tree)
    for wheel in sorted(work.glob("wheels/*.whl")):
        assert recipe.python
        installed = installed_wheel(wheel, wheel.name, recipe.python, job.spool)
        tree |= under(
            recipe.python.prefix, installed | bytecode_of(installed, tree_hash(installed), recipe.python, job)
        )
    if not tree:
        hint = "make the build install into $DESTDIR$PREFIX, or put wheels in $WHEELS"
        raise EnvkilnError(f"building {recipe.name} installed nothing", hint=hint, origin=recipe.name.origin)
    require_no_secrets(secrets, tree, f"building {recipe.name}", recipe.name)
    return LayerFiles({recipe.name: tree})


def make_sdists(recipe: SdistLayer, job: Job) -> LayerFiles:
    return LayerFiles({part.name: stacked([job.lower.unpacked(part).tree]) for part in recipe.parts})


def _build(recipe: SourceBuild, root: Root, secrets: dict[str, str], job: Job) -> Path:
    """Compile a source in the sandbox, and return the host folder that the build saw as /tmp.

    If memory runs out, try again with fewer parallel jobs.
    """
    jobs = affordable_jobs(job.cores.count)
    script = recipe.script or job.edition.text(f"builders/{recipe.builder}.sh")
    hint = f"in `sources: {recipe.name}`, add build tools under `toolchain`, and the image's packages under `against`"
    while True:
        log.debug("building %s with %d jobs at a time", recipe.name, jobs)
        work = _workplace(_with_its_version(job.lower.unpacked(recipe.code).tree, recipe), job)
        sandbox = job.sandbox(root.path, _variables(recipe, jobs) | secrets)
        command = ["bash", "-c", job.edition.text("builders/around.sh"), recipe.builder, script, *recipe.args]
        try:
            sandbox = replace(sandbox, mounts=[Mount(work, "/tmp")], workdir="/tmp/src")
            job.run(sandbox, command, what=f"building {recipe.name}", hint=hint, at=recipe.name)
        except CommandFailed as error:
            if jobs == 1 or not ran_out_of_memory(error.status, error.log):
                if lack := _lack(error, recipe):
                    way = how_to_add(lack, recipe.name, sees_the_cells=recipe.sees_dev_packages)
                    error.hint = error.hint.replace(hint, f"it needs {lack.name}, so {way}")
                elif fails_on_the_old_c_api(error.log):
                    error.hint = error.hint.replace(hint, FOR_THE_OLD_C_API)
                raise
            jobs //= 2
            job.reporter.warn(f"building {recipe.name} ran out of memory; trying again with {jobs} at a time")
        else:
            return work


def _lack(error: CommandFailed, recipe: SourceBuild) -> Lack | None:
    layers = (layer for layer in recipe.tools if isinstance(layer, InstalledDebs))
    return lack_in(error.log, {deb.name for layer in layers for deb in layer.debs})


def _with_its_version(code: Tree, recipe: SourceBuild) -> Tree:
    """Return a project's files with its version written in, if the recipe's environment variables give a version.

    Those variables are part of the layer's cache key.
    """
    rules = recipe.edition.building
    if not (rules.takes_versions_from_git and recipe.env.keys() >= set(rules.version_variables)):
        return code
    version = recipe.env[rules.version_variables[0]]
    return stamped(code, recipe.env.get("SUBDIRECTORY", ""), recipe.name, version)


def _workplace(code: Tree, job: Job) -> Path:
    work = job.folder(0o1777)
    write_folder(work / "src", code)
    for name in ("out", "wheels"):
        write_folder(work / name, {})
    return work


def _variables(recipe: SourceBuild, jobs: int) -> dict[str, str]:
    variables = {
        "DESTDIR": "/tmp/out",
        "WHEELS": "/tmp/wheels",
        **dict.fromkeys(("JOBS", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs)),
        "MAKEFLAGS": f"-j{jobs}",
    }
    return variables | recipe.python_env | dict(recipe.env)
