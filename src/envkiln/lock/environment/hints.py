"""A hint is a promise, so each is tried before it is given."""

import itertools
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.versions import numbers
from envkiln.cuda.catalog import known_toolkits
from envkiln.lock.environment.conda_request import CondaConflict
from envkiln.lock.environment.search import EnvironmentSearch, ForeignCompanion, PipConflict, Solvers, solve_environment
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.merge import Spec

_SECONDS_FOR_HINTS = 12
_MOST_HINTS = 3


@dataclass
class Trials:
    solvers: Solvers
    deadline: float = field(default_factory=lambda: time.monotonic() + _SECONDS_FOR_HINTS)
    account: str = ""
    """uv's, of the last trial that it refused."""

    def outcome(self, cell: Cell) -> EnvironmentSearch | None:
        """None if it doesn't lock, and if there is no time left to tell."""
        if time.monotonic() > self.deadline:
            return None
        try:
            search = solve_environment(
                cell, replace(self.solvers, pip=replace(self.solvers.pip, deadline=self.deadline))
            )
        except (CondaConflict, PipConflict, ForeignCompanion, EnvkilnError) as error:
            self.account = error.account if isinstance(error, PipConflict) else ""
            log.debug("that would not lock either")
            return None
        return None if cpu_axes(search) else search

    def working_cuda(self, cell: Cell, account: str) -> str | None:
        """One that uv's account names, and with which the cell locks. A major alone stands for its newest release."""
        known = sorted(known_toolkits(), key=numbers, reverse=True)
        named = set(re.findall(rf"depends? on {CELL_CUDA}(?:\{{[^}}]*\}})?[>=]=(\d+(?:\.\d+)?)", account))
        found = {next((cuda for cuda in known if f"{cuda}.".startswith(f"{version}.")), None) for version in named}
        others = [cuda for cuda in known if cuda in found and cuda != cell.cuda] if cell.cuda else []
        return next((cuda for cuda in others[:2] if self.outcome(changed(cell, cell.cuda, cuda))), None)


def cpu_axes(search: EnvironmentSearch) -> list[str]:
    """The frameworks of a CUDA cell that PyPI has only for the CPU."""
    cell = search.cell
    projects = {name: frameworks()[name].distribution for name in cell.frameworks if cell.cuda}
    return [name for name, project in projects.items() if project in search.installed and not search.has_cuda(project)]


def joined(ways: Iterable[str], otherwise: str) -> str:
    return "; or ".join(itertools.islice(ways, _MOST_HINTS)) or otherwise


def leaving_out(cell: Cell, at: object, package: str) -> str | None:
    """For a line of a file that the cell is `from`, which is somebody else's to change."""
    origin = getattr(at, "origin", None)
    if origin and origin.file in cell.spec.user_files:
        return f"correct the line, say where else it is, or leave it out with `without: [{package}]`"
    return None


def changed(cell: Cell, at: object, to: str | None) -> Cell:
    """With another value in place of a typed one. None takes it out."""
    new = Text(to, cell.environment.origin) if to else None
    if at is cell.python:
        return replace(cell, python=new or cell.python)
    if at is cell.cuda:
        return replace(cell, cuda=new)
    if any(at is version for version in cell.frameworks.values()):
        versions = {name: new if version is at else version for name, version in cell.frameworks.items()}
        return replace(cell, frameworks={name: version for name, version in versions.items() if version})

    def swapped(lines: Iterable[Text]) -> list[Text]:
        return [
            *filter(None, (new if (line, line.origin) == (at, getattr(at, "origin", None)) else line for line in lines))
        ]

    def edit(spec: Spec) -> Spec:
        pip = replace(spec.pip, wanted=swapped(spec.pip.wanted), constraints=swapped(spec.pip.constraints))
        return replace(
            spec, conda=tuple(swapped(spec.conda)), pip=pip, pip_overrides=tuple(swapped(spec.pip_overrides))
        )

    return edited(cell, edit)


def with_pip(cell: Cell, line: str) -> Cell:
    added = Text(line, cell.environment.origin)
    return edited(cell, lambda spec: replace(spec, pip=replace(spec.pip, wanted=[*spec.pip.wanted, added])))


def edited(cell: Cell, edit: Callable[[Spec], Spec]) -> Cell:
    earlier = cell.edit
    return replace(cell, edit=lambda spec: edit(earlier(spec) if earlier else spec))


def series(version: object) -> str:
    return ".".join(str(version).split(".")[:2])
