"""Keeps uv from trying framework versions that are built for a later CUDA than the cell's.

uv gives priority to any package that it has seen pinned with `==`, even by a version that it then rejected. So once uv
has tried a torch for another CUDA, it picks the newest Triton, and then backtracks through torch versions to find one
that allows that Triton.
"""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.lock.pip.solver import PipSolver, asked_versions


def ceiling_over(chosen: Candidate, wanted: Iterable[str], pip: PipSolver, cuda: str) -> Version | None:
    """Return a framework's newest version that fits the cell's CUDA, as an upper bound for the next solve.

    Return None if no bound is needed. One is needed only if the solver chose an older version than that, and still
    later versions exist for another CUDA.
    """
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
    limits: Iterable[Requirement] = pip.effective_metadata(candidate).requirements_on(CELL_CUDA)
    return all(limit.specifier.contains(cuda) for limit in limits if pip.python.applies(limit))
