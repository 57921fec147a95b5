"""Searches for a framework version, origin and CUDA that lock together, when changing only one is not enough."""

from collections.abc import Iterator

from envkiln.base.versions import major, numbers
from envkiln.cuda.names import cuda_names
from envkiln.lock.environment.conflicts import LockRefusal
from envkiln.lock.environment.resolver import Solvers, may_move_to_pypi
from envkiln.lock.resolving.hints import HintChecker, changed, cpu_axes, joined
from envkiln.lock.resolving.loop import SolveAttempt
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell

_SECONDS = 45
"""The time limit of the search. It is long because each try reads a framework's wheels, and this is the last resort."""


def other_stacks(cell: Cell, solvers: Solvers) -> Iterator[str]:
    """Yield at most one hint, naming a combination of framework and CUDA versions with which a failed cell locks.

    The combinations that are tried take the frameworks from PyPI, whose wheels include CUDA.
    """
    moving = [str(axis) for axis in cell.frameworks if may_move_to_pypi(cell, axis)]
    if not (cell.cuda and cell.frameworks) or not set(cell.frameworks) <= {*moving, *cell.spec.from_pypi}:
        return
    moved = cell.taking_from_pypi((*cell.moved_to_pypi, *moving))
    checker = HintChecker(solvers, _SECONDS)
    named = [*cell.moved_to_pypi, *moving]
    origin = [f"`from_pypi: [{', '.join(named)}]`"] if named else []
    for lines, other in _candidates(moved, checker, tries_it_as_it_is=bool(moving)):
        if checker.outcome(other):
            *first, last = (*origin, *lines)
            yield f"it would work with {', '.join(first)}{' and ' if first else ''}{last}"
            return


def _candidates(cell: Cell, checker: HintChecker, *, tries_it_as_it_is: bool) -> Iterator[tuple[list[str], Cell]]:
    """Yield variants of a cell to try, each with the lines to write, smallest change first.

    Another CUDA version comes first, and then each later framework version with the CUDA that it is built for.
    """
    assert cell.cuda
    if tries_it_as_it_is:
        yield [], cell
        if cuda := checker.working_cuda(cell, checker.last_conflict):
            yield [f"`cuda: {cuda}`"], changed(cell, cell.cuda, cuda)
    for axis, version in cell.frameworks.items():
        releases = cuda_names().pypi_cuda_since.get(frameworks()[axis].distribution, {})
        for release, built_for in ((one, cuda) for one, cuda in releases.items() if numbers(one) > numbers(version)):
            later, lines = changed(cell, version, release), [f"`{axis}: {release}`"]
            if major(built_for) == major(cell.cuda) and numbers(built_for) <= numbers(cell.cuda):
                yield lines, later
            else:
                yield [*lines, f"`cuda: {built_for}`"], changed(later, later.cuda, built_for)


def require_cuda_builds(attempt: SolveAttempt) -> None:
    """Raise `LockRefusal` if a CUDA cell got a CPU-only framework wheel, such as torch before 2.11 for arm64."""
    cell = attempt.cell
    for axis in cpu_axes(attempt.resolver):
        framework = frameworks()[axis]
        chosen = attempt.resolver.installed[framework.distribution].candidate
        if chosen.is_wheel and chosen.name not in cell.spec.sources:
            otherwise = f"ask for {framework.requirement(cell.cuda)} from an index with CUDA builds"
            hint = joined(other_stacks(cell, attempt.solvers), otherwise)
            cause = f"would get a CPU build of {chosen} for {cell.platform}"
            raise LockRefusal(cell.error(cause, hint=hint, at=cell.frameworks[axis]), {}, is_about_cuda=True)
