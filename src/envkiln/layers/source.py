"""Patches and compiles sources, in the sandbox and with no network."""

from dataclasses import replace
from pathlib import Path

from envkiln.archives.entry import Tree
from envkiln.archives.folder import read_changes, read_folder, write_folder
from envkiln.archives.trees import landed, normalized, stacked, under
from envkiln.errors import EnvkilnError, InputError, shown
from envkiln.layers.bytecode import bytecode_of
from envkiln.layers.job import CommandFailed, Job, Made
from envkiln.layers.parallelism import affordable_jobs, ran_out_of_memory
from envkiln.layers.wheel import installed_wheel
from envkiln.plan.files import tree_hash
from envkiln.plan.recipes import TOOLCHAIN_PREFIX, Built, Code, Merged
from envkiln.sandbox.bubblewrap import Mount
from envkiln.sandbox.roots import Root
from envkiln.sources.code import fetched_code

_BUILDERS = Path(__file__).parent / "builders"


def make_code(recipe: Code, job: Job) -> Made:
    tree = (
        fetched_code(recipe.archive, recipe.git, recipe.commit, recipe.only, job.kiln.fetcher, job.spool) | recipe.local
    )
    if not recipe.patches:
        return Made({recipe.label: tree})
    write_folder(job.tmp / "src", tree)
    sandbox = replace(job.sandbox(job.root(recipe.patcher).path), workdir="/tmp/src")
    for patch in recipe.patches:
        # A patch that an editor or git saved with CRLF is read as one with LF; `patch` sees to that.
        command = ["patch", "-p1", "--force", "--no-backup-if-mismatch", "-i", job.supply(patch.as_path(), "patch")]
        try:
            job.run(sandbox, command, what="patch", hint="")
        except CommandFailed as error:
            cause = f"{shown(patch.as_path())} does not apply to {recipe.label}:\n{error.log.strip()}"
            raise InputError(
                cause, hint="make it again for this version, with `git diff`", origin=patch.origin
            ) from None
    return Made({recipe.label: read_folder(job.tmp / "src")})


def make_built(recipe: Built, job: Job) -> Made:
    root = job.root([*recipe.tools, *recipe.packages])
    with job.kiln.compiling:
        work = _build(recipe, root, job)
    tree = landed(normalized(read_changes(work / "out")), root.tree)
    for wheel in sorted(work.glob("wheels/*.whl")):
        assert recipe.python
        installed = installed_wheel(wheel, wheel.name, recipe.python, job.spool)
        tree |= under(
            recipe.python.prefix, installed | bytecode_of(installed, tree_hash(installed), recipe.python, job)
        )
    if not tree:
        hint = "a build installs into $DESTDIR$PREFIX, or leaves wheels in $WHEELS"
        raise EnvkilnError(f"building {recipe.name} installed nothing", hint=hint, origin=recipe.name.origin)
    return Made({recipe.name: tree})


def make_merged(recipe: Merged, job: Job) -> Made:
    return Made({part.name: stacked([job.kiln.unpacked(part).tree]) for part in recipe.parts})


def _build(recipe: Built, root: Root, job: Job) -> Path:
    """Returns the folder that the build saw as /tmp."""
    jobs = affordable_jobs(job.kiln.jobs)
    script = recipe.script or (_BUILDERS / f"{recipe.builder}.sh").read_text()
    hint = f"more tools go under `toolchain`, and packages of the image under `against`, in `sources: {recipe.name}`"
    while True:
        work = _workplace(job.kiln.unpacked(recipe.code).tree, job)
        sandbox = job.sandbox(root.path, _variables(recipe, jobs))
        command = ["bash", "-c", (_BUILDERS / "around.sh").read_text(), recipe.builder, script, *recipe.args]
        try:
            sandbox = replace(sandbox, mounts=[Mount(work, "/tmp")], workdir="/tmp/src")
            job.run(sandbox, command, what=f"building {recipe.name}", hint=hint, at=recipe.name)
        except CommandFailed as error:
            if jobs == 1 or not ran_out_of_memory(error.status, error.log):
                raise
            jobs //= 2
            job.kiln.reporter.warn(f"building {recipe.name} ran out of memory; trying again with {jobs} at a time")
        else:
            return work


def _workplace(code: Tree, job: Job) -> Path:
    work = job.folder(0o1777)
    write_folder(work / "src", code)
    for name in ("out", "wheels"):
        write_folder(work / name, {})
    return work


def _variables(recipe: Built, jobs: int) -> dict[str, str]:
    variables = {
        "DESTDIR": "/tmp/out",
        "WHEELS": "/tmp/wheels",
        **dict.fromkeys(("JOBS", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs)),
        "MAKEFLAGS": f"-j{jobs}",
    }
    if python := recipe.python:
        variables |= {
            "PYTHON": python.interpreter,
            "SITE_PACKAGES": f"{python.prefix}/{python.site_packages}",
            "PYTHONPATH": f"{TOOLCHAIN_PREFIX}/{python.site_packages}",
        }
    return variables | dict(recipe.env)
