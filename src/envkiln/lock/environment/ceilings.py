"""Keeps uv away from releases that are for a later CUDA than the cell's.

uv decides first on whatever it has seen pinned with `==`, even by a release that it then refused. So once it has tried
a torch for another CUDA, it takes the newest Triton, and goes back through torch for one that allows that.
"""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.lock.pip.solver import PipSolver, asked_versions


def ceiling_over(chosen: Candidate, wanted: Iterable[str], pip: PipSolver, cuda: str) -> Version | None:
    """The newest release for that CUDA, if there are later ones and the solve passed it by."""
    asked = asked_versions(chosen.name, wanted, pip.python)
    later = [
        one
        for one in installable(pip.listed(chosen.name), pip.python)
        if one.is_wheel and Version(one.version.public) > Version(chosen.version.public) and one.version in asked
        if not one.version.is_prerelease
    ]
    newest = next((Version(one.version.public) for one in later if _fits(one, pip, cuda)), None)
    return newest if newest and newest < Version(later[0].version.public) else None


def _fits(candidate: Candidate, pip: PipSolver, cuda: str) -> bool:
    limits: Iterable[Requirement] = pip.as_seen(candidate).requirements_on(CELL_CUDA)
    return all(limit.specifier.contains(cuda) for limit in limits if pip.python.applies(limit))
