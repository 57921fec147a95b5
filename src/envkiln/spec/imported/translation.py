"""The result of translating an imported file for one cell, with a note for each line that was changed or dropped."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from envkiln.base.errors import Origin
from envkiln.base.versions import series
from envkiln.spec.imported.guess import Guess, guessed_axes
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.outdated import Outdated, outdated
from envkiln.spec.imported.parsed import ParsedFile
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, Index


@dataclass(eq=False)
class Translation:
    file: ParsedFile
    axes: Mapping[str, str]
    conda: list[CondaLine] = field(default_factory=list)
    channels: list[Text] = field(default_factory=list)
    pip: list[PipLine] = field(default_factory=list)
    constraints: list[Text] = field(default_factory=list)
    conda_constraints: list[Text] = field(default_factory=list)
    met_by_conda: set[str] = field(default_factory=set)
    """The projects that the file lists for both conda and pip, where the conda package should satisfy the pip line."""
    indexes: list[Index] = field(default_factory=list)
    replacing_index: Text | None = None
    env: dict[Text, Text] = field(default_factory=dict)
    prepend: dict[Text, list[Text]] = field(default_factory=dict)
    missing: list[Text] = field(default_factory=list)
    """The local paths that the file names but that contain no project on this host."""
    own_notes: list[Note] = field(default_factory=list)

    @property
    def notes(self) -> list[Note]:
        return sorted({*self.file.declared.notes, *self.own_notes})

    @property
    def cuda(self) -> str | None:
        return None if self.axes["cuda"] == ABSENT else self.axes["cuda"]

    def note(self, at: Origin, text: str) -> None:
        self.own_notes.append(Note(at, text))

    @cached_property
    def outdated(self) -> Outdated | None:
        return outdated(self.file, self.axes["python"])

    @cached_property
    def overruled(self) -> dict[str, Guess]:
        """Return the axes where the cell's version differs from the one that the file states, each with the file's
        version.
        """
        given = {axis: series(value) for axis, value in self.axes.items() if value != ABSENT or axis == "cuda"}
        guesses = guessed_axes(self.file, self.axes["python"]).items()
        stated = {axis: guess for axis, guess in guesses if guess.is_stated and axis in given}
        return {axis: guess for axis, guess in stated.items() if series(guess.value) != given[axis]}
