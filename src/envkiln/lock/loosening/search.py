"""Solves a cell that has a `from`, with its file's lines loosened where they must be."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envkiln.base.errors import shown
from envkiln.lock.environment.hints import edited
from envkiln.lock.environment.search import (
    EnvironmentSearch,
    ForeignCompanion,
    PipConflict,
    Solvers,
    may_move_to_pypi,
    solve_environment,
)
from envkiln.lock.loosening.conda_lines import CondaLoosening
from envkiln.lock.loosening.pip_lines import PipLoosening
from envkiln.lock.loosening.steps import StandIn
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.merge import Spec


class MovesToPypi(Exception):
    """The cell is to be solved anew, since features depend on where its frameworks come from."""

    def __init__(self, axes: Sequence[str]) -> None:
        self.axes = tuple(axes)


class LooseningSearch:
    def __init__(self, cell: Cell, solvers: Solvers) -> None:
        for path in (path for translation in cell.translations for path in translation.missing):
            cause = f"needs {shown(path.as_path())}, where this host has no Python project"
            hint = (
                f"put it there, or leave it out with `without: [{path.as_path().name if path.strip('./') else path}]`"
            )
            raise cell.error(cause, hint=hint, at=path)
        self._cell, self._solvers = cell, solvers
        self._conda, self._pip = CondaLoosening(cell, solvers), PipLoosening(cell, solvers.pip)

    @property
    def cell(self) -> Cell:
        """With the lines as they are now."""
        return edited(self._cell, self._edit) if self._cell.translations else self._cell

    def run(self) -> EnvironmentSearch:
        if not self._cell.translations:
            return solve_environment(self._cell, self._solvers)
        on_pypi = [name for name in self._conda.frameworks_for_pypi() if self._may_move(name)]
        try:
            return self._with(on_pypi)
        except ForeignCompanion as conflict:
            is_the_files = any(line.name == frameworks()[conflict.framework].conda for line in self._conda.steps)
            if conflict.framework in on_pypi or not (is_the_files and self._may_move(conflict.framework)):
                raise
            return self._with([*on_pypi, conflict.framework])

    def notes(self, search: EnvironmentSearch) -> list[str]:
        locked = {package.name: package.version for package in search.conda.packages}
        notes = [note for translation in self._cell.translations for note in translation.notes] + self._pip.notes
        for line, step in self._conda.chosen.items():
            version = locked.get(line.name) if not step.pip else search.versions.get(self._conda.steps[line].project)
            notes += (Note(line.origin, text) for text in _change(line, step, version))
        return list(map(str, sorted(notes)))

    def _may_move(self, framework: str) -> bool:
        cell = self._cell
        return (
            may_move_to_pypi(cell, framework) if framework in cell.frameworks else framework not in cell.spec.from_pypi
        )

    def _with(self, on_pypi: Sequence[str]) -> EnvironmentSearch:
        if axes := [name for name in on_pypi if name in self._cell.frameworks]:
            raise MovesToPypi(axes)
        self._conda.choose(on_pypi)
        while True:
            try:
                return solve_environment(self.cell, self._solvers)
            except PipConflict as conflict:
                needed = reversed(re.findall(r"(?:depends on|require) ([\w.-]+)", conflict.account))
                if not (self._pip.insist(conflict) or any(map(self._conda.loosen_further, needed))):
                    raise

    def _edit(self, spec: Spec) -> Spec:
        steps = {line.text: step for line, step in self._conda.chosen.items()}
        texts = {typed: step.conda.text if step.conda else None for typed, step in steps.items()}
        conda = (texts.get(line, line) for line in spec.conda)
        wanted = [new.text if (new := self._pip.replaced.get(line)) else line for line in spec.pip.wanted]
        pip = replace(spec.pip, wanted=[*wanted, *(step.pip for step in steps.values() if step.pip)])
        overrides = (*spec.pip_overrides, *(line.text for line in self._pip.overrides.values()))
        return replace(spec, conda=tuple(filter(None, conda)), pip=pip, pip_overrides=overrides)


def _change(line: CondaLine, step: StandIn, version: object) -> Iterator[str]:
    if step.pip:
        yield f"{line} comes from PyPI, as {version}, since no build of it on the channels fits the cell"
    elif not step.conda:
        yield f"{line} is left to the solver, since no build of it fits, and an export also lists what only came along"
    elif step.changes_version:
        yield f"{line} is taken as {version}, since no build of it on the channels fits the cell"
    elif step.conda != line:
        yield f"{line} is taken in another build, since {line.build or 'that one'} is gone or doesn't fit"
