"""The keys that `import` adds to an environment besides `from` and the axes, and the notes that explain them."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from envkiln.base.errors import Origin
from envkiln.lock.dev_packages import MissingDevPackages
from envkiln.lock.importing.matrix_text import Value
from envkiln.spec.imported.lines.declared import Note


@dataclass
class OwnProject:
    file: Path
    """The project's pyproject.toml or setup.py."""
    line: str
    """The line under `pip` that installs the project from its folder."""
    left_out: str | None = None
    """The reason why the project is not installed, or None if it is installed."""

    @property
    def note(self) -> Note:
        if self.left_out:
            return Note(Origin(self.file), f"the project itself is not installed, since {self.left_out}")
        return Note(Origin(self.file), f"`pip: [{self.line}]` installs the project itself")


@dataclass
class Additions:
    as_of: str | None = None
    project: OwnProject | None = None
    apt: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def day(self) -> date | None:
        with suppress(ValueError):
            return date.fromisoformat(self.as_of or "")
        return None

    def take_packages(self, missing: MissingDevPackages) -> bool:
        """Add the Debian packages that a source build lacks to the imported environment's `apt` key.

        Return whether any is new, in which case another solve may succeed.
        """
        if new := [name for name in missing.lack.apt if name not in self.apt]:
            assert missing.origin
            self.apt += new
            text = f"added `apt: [{', '.join(new)}]`, since the build of {missing.project} needs {missing.lack.name}"
            self.notes.append(Note(missing.origin, text))
        return bool(new)

    def keys(self) -> dict[str, Value]:
        pip = [self.project.line] if self.project and not self.project.left_out else []
        keys: dict[str, Value] = {"as_of": self.as_of or "", "apt": self.apt, "pip": pip}
        return {key: value for key, value in keys.items() if value}
