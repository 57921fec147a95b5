"""Resolves a cell's conda and pip packages. Every retry of a solve is an iteration of the one loop in `resolve`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from envkiln.base.log import log
from envkiln.lock.environment.conflicts import AbiConflict, CondaConflict, PipConflict, SolverConflict
from envkiln.lock.environment.resolver import EnvironmentResolver, Solvers, may_move_to_pypi
from envkiln.lock.loosening.loosening import Loosening
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell


@dataclass
class SolveAttempt:
    cell: Cell
    solvers: Solvers
    loosening: Loosening | None = None
    """The object that loosens requirements from the cell's imported files, if this attempt may do that."""
    is_probe: bool = False
    """Whether this attempt only tests if taking a framework from PyPI would resolve a conflict."""
    conflict: SolverConflict | None = None

    @cached_property
    def resolver(self) -> EnvironmentResolver:
        return EnvironmentResolver(self.cell, self.solvers)


Start = Callable[[Cell], Iterator[SolveAttempt]]
"""A function that yields the ways to try solving a cell, strictest first, before any conflict is known."""


def resolve(cell: Cell, start: Start) -> SolveAttempt:
    """Solve a cell's conda and pip packages, retrying with looser constraints after each conflict.

    Return the attempt that succeeded. If all fail, return the attempt whose `conflict` should be shown to the user.
    """
    attempts, failed = start(cell), None
    while attempt := next(attempts, None):
        try:
            is_final = attempt.resolver.solve_once()
        except (CondaConflict, PipConflict, AbiConflict) as conflict:
            attempt.conflict, failed = conflict, failed if attempt.is_probe else attempt
            attempts = chain(_relaxations(attempt, start), attempts)
            continue
        attempt.conflict = None
        if not is_final:
            attempts = chain([attempt], attempts)
        elif attempt.is_probe:
            # Features and solver settings depend on where the frameworks come from, so start again from the changed
            # cell.
            attempts = start(cell.taking_from_pypi(attempt.cell.moved_to_pypi))
        else:
            return attempt
    assert failed
    return failed


def loosening_with(solvers_for: Callable[[Cell], Iterable[Solvers]]) -> Start:
    """Return a `start` function for `resolve`, whose attempts may loosen the pins of the cell's imported files.

    It makes one attempt for each solver configuration that `solvers_for` gives.
    """

    def start(cell: Cell) -> Iterator[SolveAttempt]:
        for solvers in solvers_for(cell):
            yield from _loosened(Loosening(cell, solvers), solvers, start)

    return start


def _relaxations(failed: SolveAttempt, start: Start) -> Iterator[SolveAttempt]:
    """Yield the ways to retry a solve after a conflict, smallest change first.

    They drop a constraint that envkiln added, take a framework from PyPI, or loosen an imported file's line. Each is
    created only if the last one failed.
    """
    cell, conflict = failed.cell, failed.conflict
    if isinstance(conflict, PipConflict) and failed.resolver.drop_a_constraint(conflict.explanation):
        yield failed
        return
    for name in (name for name in cell.frameworks if _is_about(failed, name) and may_move_to_pypi(cell, name)):
        log.debug("trying %s from PyPI", name)
        yield SolveAttempt(cell.taking_from_pypi((*cell.moved_to_pypi, str(name))), failed.solvers, is_probe=True)
    if (
        failed.loosening
        and isinstance(conflict, PipConflict | AbiConflict)
        and failed.loosening.relax(conflict, failed.resolver)
    ):
        yield from _loosened(failed.loosening, failed.solvers, start)


def _loosened(loosening: Loosening, solvers: Solvers, start: Start) -> Iterator[SolveAttempt]:
    cell = loosening.cell
    if axes := loosening.axes_for_pypi:
        return start(cell.taking_from_pypi((*cell.moved_to_pypi, *axes)))
    return iter([SolveAttempt(cell.edited(*loosening.edits()), solvers, loosening)])


def _is_about(failed: SolveAttempt, framework: str) -> bool:
    if isinstance(conflict := failed.conflict, PipConflict):
        projects = [frameworks()[framework].distribution, *failed.resolver.conda.companions]
        return not conflict.explanation.projects.isdisjoint(projects)
    return isinstance(conflict, AbiConflict) and conflict.framework == framework
