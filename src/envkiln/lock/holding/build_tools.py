"""Chooses build tools from the time of an old sdist, such as Cython 0.29 for PyYAML 5."""

from collections.abc import Iterable
from datetime import date

from packaging.version import Version

from envkiln.lock.holding.policy import HoldBackPolicy, is_never_tied
from envkiln.lock.holding.timeline import next_break
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.solver import PipSolver
from envkiln.model.facts import holding_facts
from envkiln.model.lock import PyPIPackage
from envkiln.spec.language.requirements import requirement_name

_COMPILED_AGAINST = "numpy"
"""The build requirement that is never held back: a NumPy 2 build runs on NumPy 1 too, but not the other way round."""


def preferred_tools(
    policy: HoldBackPolicy, sdist: PyPIPackage, requirements: Iterable[str], pip: PipSolver
) -> dict[str, Version]:
    finder = pip.files.finder
    uploaded = next((file.uploaded for file in finder.files(sdist.name) if file.may_be(sdist)), None)
    if policy.are_off or not uploaded or not policy.is_old(day := date.fromisoformat(uploaded[:10])):
        return {}
    preferred: dict[str, Version] = {}
    for name in set(map(requirement_name, requirements)) - {_COMPILED_AGAINST, *pip.provided}:
        finals = [one for one in installable(pip.listed(name), pip.python) if not one.version.is_prerelease]
        then = [one.version for one in finals if one.file and (one.file.uploaded or "~")[:10] <= day.isoformat()]
        versions = [one.version for one in finals if one.is_wheel]
        if (known := holding_facts().undeclared.get(name)) and day < known.before:
            versions = [version for version in versions if version.major < known.below]
        elif then and (major := next_break(max(then))) and not is_never_tied(name):
            versions = [version for version in versions if version.major < major]
        else:
            continue
        preferred |= {name: max(versions)} if versions else {}
    return preferred
