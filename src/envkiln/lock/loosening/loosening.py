"""Relaxes the lines of a cell's imported files (its `from` key) where they can't be solved as written."""

from collections.abc import Iterator, Sequence

from envkiln.base.errors import shown
from envkiln.lock.environment.conflicts import AbiConflict, PipConflict
from envkiln.lock.environment.resolver import EnvironmentResolver, Solvers, may_move_to_pypi
from envkiln.lock.loosening.conda_lines import CondaLoosening
from envkiln.lock.loosening.pip_lines import PipLoosening
from envkiln.lock.loosening.substitutes import Substitute
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.line_edits import LineEdit


class Loosening:
    def __init__(self, cell: Cell, solvers: Solvers) -> None:
        for path in (path for translation in cell.translations for path in translation.missing):
            cause = f"needs {shown(path.as_path())}, but there is no Python project at that path"
            hint = (
                "put the project there, or leave it out with `without: "
                f"[{path.as_path().name if path.strip('./') else path}]`"
            )
            raise cell.error(cause, hint=hint, at=path)
        for outdated in filter(None, (translation.outdated for translation in cell.translations)):
            raise outdated.as_error()
        self.cell = cell
        self._conda, self._pip = CondaLoosening(cell, solvers), PipLoosening(cell, solvers.pip)
        self._on_pypi: list[str] = []
        if cell.translations:
            self._take_from_pypi([name for name in self._conda.frameworks_for_pypi() if self._may_move(name)])

    @property
    def axes_for_pypi(self) -> list[str]:
        """The cell's framework axes that must come from PyPI. If there are any, the caller solves the cell again."""
        return [name for name in self._on_pypi if name in self.cell.frameworks]

    def edits(self) -> Iterator[LineEdit]:
        for line, substitute in self._conda.chosen.items():
            yield LineEdit("conda", line.text, substitute.conda.text if substitute.conda else None)
        yield from (LineEdit("pip", old, new.text) for old, new in self._pip.replaced.items())
        yield from (LineEdit("pip", None, one.pip) for one in self._conda.chosen.values() if one.pip)
        yield from (LineEdit("pip_overrides", None, line.text) for line in self._pip.overrides.values())

    def relax(self, conflict: PipConflict | AbiConflict, resolver: EnvironmentResolver) -> bool:
        """Relax one more imported line that is involved in the conflict. Return False if no line can be relaxed."""
        if isinstance(conflict, PipConflict):
            needed = (dependency.project for dependency in reversed(conflict.explanation.dependencies))
            return self._pip.override_to_keep_pin(conflict.explanation, resolver.unstated) or any(
                map(self._conda.loosen_further, needed)
            )
        is_the_files = any(line.name == frameworks()[conflict.framework].conda for line in self._conda.steps)
        if can_move := is_the_files and conflict.framework not in self._on_pypi and self._may_move(conflict.framework):
            self._take_from_pypi([conflict.framework])
        return can_move

    def notes(self, resolver: EnvironmentResolver) -> list[str]:
        locked = {package.name: package.version for package in resolver.conda.packages}
        notes = [note for translation in self.cell.translations for note in translation.notes] + self._pip.notes
        for line, step in self._conda.chosen.items():
            version = locked.get(line.name) if not step.pip else resolver.versions.get(self._conda.steps[line].project)
            notes += (Note(line.origin, text) for text in _change(line, step, version))
        return list(map(str, sorted(notes)))

    def _may_move(self, framework: str) -> bool:
        cell = self.cell
        return (
            may_move_to_pypi(cell, framework) if framework in cell.frameworks else framework not in cell.spec.from_pypi
        )

    def _take_from_pypi(self, names: Sequence[str]) -> None:
        self._on_pypi += names
        if not self.axes_for_pypi:
            self._conda.choose(self._on_pypi)


def _change(line: CondaLine, step: Substitute, version: object) -> Iterator[str]:
    if step.pip:
        yield f"{line} comes from PyPI, as {version}, since the conda channels have no compatible build"
    elif not step.conda:
        yield f"{line} is left out unless another package needs it, since the conda channels have no compatible build"
    elif step.changes_version:
        yield f"{line} is changed to {version}, since the conda channels have no compatible build"
    elif step.conda != line:
        yield f"{line} gets another build, since {line.build or 'that one'} is unavailable or incompatible"
