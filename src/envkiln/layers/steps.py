"""Runs a `run` step."""

from dataclasses import replace

from envkiln.base.addresses import secret_variable
from envkiln.base.archives.entry import FOLDER, Tree, parents
from envkiln.base.archives.trees import resolved, with_parents
from envkiln.base.errors import InputError
from envkiln.image.unpacked import Root
from envkiln.layers.bytecode import without_outdated_bytecode
from envkiln.layers.job import Job, LayerFiles
from envkiln.layers.leaks import host_proxy, require_no_proxy, require_no_secrets
from envkiln.layers.state import without_leftovers
from envkiln.plan.recipes import RunStep, RunStepWithOwners
from envkiln.sandbox.container import identity_of
from envkiln.sandbox.interface import Sandbox
from envkiln.spec.language.document import Text


def make_step(recipe: RunStep, job: Job) -> LayerFiles:
    newer = recipe if isinstance(recipe, RunStepWithOwners) else None
    secrets = {str(name): secret_variable(name, recipe.label, at=name) for name in (newer.secrets if newer else ())}
    # A proxy variable in the spec overrides the host's, whether it is written in upper or lower case.
    typed = {name.lower() for name in recipe.env}
    proxy = {name: value for name, value in host_proxy().items() if recipe.network and name.lower() not in typed}
    root = job.lower.root(recipe.below)
    activated = {name: value for lower in recipe.below for name, value in job.lower.layer(lower).notes.env.items()}
    sandbox = job.sandbox(root.path, proxy | activated | dict(recipe.env) | secrets)
    sandbox = replace(sandbox, workdir=recipe.workdir, network=recipe.network, shows_owners=bool(newer))
    if newer and newer.user:
        sandbox = _as_in_a_container(sandbox, root, newer.user, keeps_home="HOME" in recipe.env)
    hint = "fix the step" if recipe.network else "a step has no network unless it says `network: true`"
    hint += ", and it sees only the files and projects under its `reads`" if newer and not newer.sees_all_files else ""
    command = ["bash", "-euo", "pipefail", "-c", recipe.script]
    made = _missing_workdir(sandbox, root.tree) if newer else {}
    written = job.changes(sandbox, root.tree, command, what=recipe.label, hint=hint, at=recipe.script, made=made)
    tree = without_leftovers(written, root.tree, job)
    tree = without_outdated_bytecode(tree, root.tree) if newer else tree
    require_no_secrets(secrets, tree, recipe.label, recipe.script)
    require_no_proxy(proxy, tree, recipe.label, recipe.script)
    return LayerFiles({recipe.label: tree})


def _as_in_a_container(sandbox: Sandbox, root: Root, user: Text, *, keeps_home: bool) -> Sandbox:
    """Return `sandbox` set to run as `user`, with that user's home and the image's own /tmp instead of a
    temporary one.
    """
    try:
        uid, gid, groups, home = identity_of(root, user)
    except InputError as error:
        raise InputError(error.cause, hint=error.hint, origin=user.origin) from None
    env = {**sandbox.env, **({} if keeps_home else {"HOME": home})}
    return replace(sandbox, uid=uid, gid=gid, groups=groups, env=env, mounts=())


def _missing_workdir(sandbox: Sandbox, below: Tree) -> Tree:
    """Return the missing folders on the way to the step's working folder, owned by the step's user."""
    path, own = resolved(sandbox.workdir, below), replace(FOLDER, uid=sandbox.uid, gid=sandbox.gid)
    for mount in (mount for mount in sandbox.mounts if f"/{path}".startswith(f"{mount.target}/")):
        (mount.source / f"/{path}".removeprefix(f"{mount.target}/")).mkdir(parents=True, exist_ok=True)
        return {}
    missing = (one for one in (path, *parents(path)) if one not in ("", "tmp") and one not in below)
    return with_parents(dict.fromkeys(missing, own), {"tmp": replace(FOLDER, mode=0o1777)} | below)
