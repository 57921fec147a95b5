"""Checks each hint with another solve before it is shown, so that following a hint doesn't lead to a second error."""

import itertools
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.cuda.catalog import known_toolkits
from envkiln.lock.environment.conflicts import PipConflict
from envkiln.lock.environment.resolver import EnvironmentResolver, Solvers
from envkiln.lock.pip.explanation import PipExplanation
from envkiln.lock.resolving.loop import SolveAttempt, resolve
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.line_edits import LineEdit, lines_of

_SECONDS_FOR_HINTS = 12
_MOST_HINTS = 3


class HintChecker:
    """A checker of the hints for a cell that failed to lock.

    It solves the cell with each suggested change, within a time limit.
    """

    def __init__(self, solvers: Solvers, seconds: float = _SECONDS_FOR_HINTS) -> None:
        # `lock --fix` never shows the hint when its own limits can't be met, so we spend no time on one.
        self._deadline = 0 if solvers.update.has_limits else time.monotonic() + seconds
        self._solvers = replace(solvers, pip=replace(solvers.pip, deadline=self._deadline))
        self.last_conflict: PipExplanation | None = None
        self.working_axes: dict[str, str] = {}
        """The first alternative `python` version, and the first `cuda` version, with which the failed cell did lock."""

    def outcome(self, cell: Cell) -> EnvironmentResolver | None:
        """Solve a cell that was changed as a hint would suggest, and return the resolver with the solution.

        Return None if that cell doesn't lock either, or if the time for checking hints has run out.
        """
        self.last_conflict = None
        if time.monotonic() > self._deadline:
            return None
        with suppress(EnvkilnError):
            attempt = resolve(cell, lambda one: iter([SolveAttempt(one, self._solvers)]))
            self.last_conflict = attempt.conflict.explanation if isinstance(attempt.conflict, PipConflict) else None
            if not (attempt.conflict or cpu_axes(attempt.resolver)):
                return attempt.resolver
        log.debug("that would not lock either")
        return None

    def works_with(self, cell: Cell, axis: Literal["python", "cuda"], version: str) -> bool:
        if works := bool(self.outcome(changed(cell, getattr(cell, axis), version))):
            self.working_axes.setdefault(axis, version)
        return works

    def working_cuda(self, cell: Cell, conflict: PipExplanation | None) -> str | None:
        """Return a CUDA version that the conflict mentions and with which the cell locks, or None.

        If the conflict mentions only a major version, the newest toolkit of that major version is tried.
        """
        known, named = known_toolkits(), conflict.cudas if conflict and cell.cuda else ()
        found = {next((cuda for cuda in known if f"{cuda}.".startswith(f"{version}.")), None) for version in named}
        others = [cuda for cuda in known if cuda in found and cuda != cell.cuda]
        return next((cuda for cuda in others[:2] if self.works_with(cell, "cuda", cuda)), None)


def cpu_axes(resolver: EnvironmentResolver) -> list[str]:
    """Return the frameworks for which a CUDA cell got a CPU-only build from PyPI."""
    cell = resolver.cell
    projects = {name: frameworks()[name].distribution for name in cell.frameworks if cell.cuda}
    return [
        name for name, project in projects.items() if project in resolver.installed and not resolver.has_cuda(project)
    ]


def joined(ways: Iterable[str], otherwise: str) -> str:
    return "; or ".join(itertools.islice(ways, _MOST_HINTS)) or otherwise


def leaving_out(cell: Cell, at: object, package: str) -> str | None:
    """Return a hint to drop `package` with the `without` key, if the failing line `at` is in an imported file.

    The user may be unable to edit that file. Return None for any other line.
    """
    origin = getattr(at, "origin", None)
    if origin and origin.file in cell.spec.user_files:
        return f"correct the line, add an index or channel that has it, or leave it out with `without: [{package}]`"
    return None


def changed(cell: Cell, at: object, to: str | None) -> Cell:
    """Return the cell with the axis value or package line `at` replaced by `to`, or removed if `to` is None."""
    new = Text(to, cell.environment.origin) if to else None
    if at is cell.python:
        return replace(cell, python=new or cell.python)
    if at is cell.cuda:
        return replace(cell, cuda=new)
    if any(at is version for version in cell.frameworks.values()):
        versions = {name: new if version is at else version for name, version in cell.frameworks.items()}
        return replace(cell, frameworks={name: version for name, version in versions.items() if version})
    typed = (at, getattr(at, "origin", None))
    keys = (key for key, lines in lines_of(cell.spec).items() if any((line, line.origin) == typed for line in lines))
    return cell.edited(*(LineEdit(key, str(at), new) for key in keys))


def with_pip(cell: Cell, line: str) -> Cell:
    return cell.edited(LineEdit("pip", None, Text(line, cell.environment.origin)))
