"""What a user's file says, in the same terms whatever its format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import InputError, Origin
from envkiln.base.platforms import Platform
from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.marks import Marks
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Index


@dataclass(frozen=True)
class UserFile:
    path: Path
    text: str
    """Decoded, with plain line ends."""
    platform: Platform
    rules: ImportRules
    extras: tuple[Text, ...] = ()
    groups: tuple[Text, ...] = ()
    """Dependency groups, or pixi's environment, or conda-lock's categories."""

    def value(self, value: str, line: int = 1) -> Text:
        return Text(value, Origin(self.path, line))

    def require_no_choices(self, kind: str) -> None:
        for chosen in (*self.extras, *self.groups):
            raise InputError(f"{kind} has no extras or groups", hint=f"leave out '{chosen}'", origin=chosen.origin)


class Note(NamedTuple):
    """Something that is not taken as it was typed. Locks keep notes, so one names no host and no folder."""

    at: Origin
    text: str

    def __str__(self) -> str:
        return f"{self.at.file.name}:{self.at.line}: {self.text}"


class NoPackageList(InputError):
    """The file is sound, but its packages are listed elsewhere. So `import FOLDER` goes on to the next file."""


class LockSource(NamedTuple):
    """The file that another tool made a lock from."""

    path: Path
    command: str
    """Running this brings the lock up to date."""
    also_met: frozenset[str] = frozenset()
    """The lock need not have a line that meets these projects, since it leaves them out or meets them otherwise."""
    recorded: frozenset[tuple[str, str]] | None = None
    """If the lock keeps a copy of the file's requirements, this has each project, alone and with each extra and ref."""


@dataclass
class Declared:
    """For one platform and any Python. Each `Text` has the line that it came from."""

    name: str | None = None
    python: Text | None = None
    """Version specifiers, such as >=3.10. conda's `python` stays among its lines."""
    cuda: Text | None = None
    """Only if the file has a setting for it, such as 12.4. Packages and indexes are read for it later."""
    conda: list[Text] = field(default_factory=list)
    """Match specs, also with `CHANNEL::`. A lock's are NAME[version="==V",build="B",sha256="…"], or with `md5`."""
    conda_constraints: list[Text] = field(default_factory=list)
    is_conda_binding: bool = False
    """pixi never lets pip replace one of conda's packages, whereas conda's own `pip:` section does."""
    channels: list[Text] = field(default_factory=list)
    """Names and addresses as the file has them, in its order."""
    pip: list[Text] = field(default_factory=list)
    """Lines of a requirements file, with markers and options. A lock's are NAME==V ; MARKER --hash=sha256:…"""
    constraints: list[Text] = field(default_factory=list)
    overrides: list[Text] = field(default_factory=list)
    excluded: list[Text] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    """All that apply, the public one too."""
    replacing_index: Text | None = None
    """The file's tool asks this one in place of the public index."""
    exclude_newer: Text | None = None
    env: dict[Text, Text] = field(default_factory=dict)
    is_lock: bool = False
    """Then no version is ever loosened."""
    made_from: list[LockSource] = field(default_factory=list)
    documents: list[Marks] = field(default_factory=list)
    """Each key of these that the reader didn't mark as used gets a note."""
    notes: list[Note] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The others that were read for it."""
