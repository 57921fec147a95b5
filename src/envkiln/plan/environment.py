"""Computes an image's environment variables.

ML platforms skip entrypoints and shell profiles, so these variables alone must activate the conda environment.
"""

from collections.abc import Mapping

from envkiln.cuda.variables import with_gpu_variables
from envkiln.model.lock import Lock
from envkiln.model.paths import CONDA_PREFIX, SYSTEM_PATH, search_path
from envkiln.plan.references import as_meant
from envkiln.spec.cell import Cell


def starting_env(cell: Cell, base: Mapping[str, str]) -> dict[str, str]:
    """Return the base image's variables and envkiln's, before conda's activation scripts and the cell's `env` apply."""
    env = {"PATH": SYSTEM_PATH, **cell.rules.variables, **_certificate_variables(cell), **base}
    if not cell.spec.base_python:
        env["CONDA_PREFIX"] = CONDA_PREFIX
    # Don't prepend conda's folder again: the parent image may have put other folders before it on purpose.
    is_there = cell.inherits_layers and f"{cell.conda_prefix}/bin" in env["PATH"].split(":")
    if (not cell.spec.base_python or cell.spec.conda) and not is_there:
        env["PATH"] = search_path([f"{cell.conda_prefix}/bin", env["PATH"]])
    return with_gpu_variables(env, cell.cuda, cell.rules) if cell.cuda else env


def final_env(
    cell: Cell, base: Mapping[str, str], activated: Mapping[str, str], lock: Lock | None = None
) -> dict[str, str]:
    """Return all of an image's environment variables.

    `base` has the base image's, and `activated` those from conda's activation scripts. If `lock` is None, the variables
    that its packages need are omitted.
    """
    env, own = starting_env(cell, base) | dict(activated), as_meant(cell.spec.env, cell.rules)
    env |= (_needed(lock, env, own) if lock else {}) | own
    for name, folders in cell.spec.prepend.items():
        env[name] = search_path([*folders, env.get(name, "")])
    return dict(sorted(env.items()))


def _certificate_variables(cell: Cell) -> dict[str, str]:
    rules = cell.rules.certificates
    return dict.fromkeys(rules.variables, rules.bundle) if rules and cell.has_certificates else {}


def _needed(lock: Lock, env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    if not (rules := lock.rules.needed_settings):
        return {}
    chosen, added = {**env, **own}, {}
    for name, value in lock.needed_variables.items():
        if separator := rules.lists.get(name):
            items = [*env.get(name, "").split(separator), *value.split(separator)]
            # The container runtime accepts `all` only as the whole value, not as an item in a list.
            added[name] = "all" if "all" in items else separator.join(dict.fromkeys(filter(None, items)))
        elif name not in env and all(chosen.get(other, value) == value for other in rules.group_of(name)):
            added[name] = value
    return added
