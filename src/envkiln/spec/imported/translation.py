"""What a user's file comes to for one cell, with a note for each line that is not taken as it stands."""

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
    """The cell's."""
    conda: list[CondaLine] = field(default_factory=list)
    channels: list[Text] = field(default_factory=list)
    pip: list[PipLine] = field(default_factory=list)
    constraints: list[Text] = field(default_factory=list)
    conda_constraints: list[Text] = field(default_factory=list)
    met_by_conda: set[str] = field(default_factory=set)
    """The file names these projects for pip too, and conda's package is to meet that line."""
    indexes: list[Index] = field(default_factory=list)
    replacing_index: Text | None = None
    env: dict[Text, Text] = field(default_factory=dict)
    prepend: dict[Text, list[Text]] = field(default_factory=dict)
    missing: list[Text] = field(default_factory=list)
    """Paths that the file names, and that hold no project on this host."""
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
        """The axes on which the cell has another version than the file states, each with what the file states."""
        given = {axis: series(value) for axis, value in self.axes.items() if value != ABSENT or axis == "cuda"}
        guesses = guessed_axes(self.file, self.axes["python"]).items()
        stated = {axis: guess for axis, guess in guesses if guess.is_stated and axis in given}
        return {axis: guess for axis, guess in stated.items() if series(guess.value) != given[axis]}
