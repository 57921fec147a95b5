"""The format-independent description of what an imported file declares."""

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
    """The file's decoded contents, with Unix line endings."""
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
    """A remark for the user about an imported file's line that was changed or ignored.

    Locks store notes, so a note must not name a host or a folder.
    """

    at: Origin
    text: str

    def __str__(self) -> str:
        return f"{self.at.file.name}:{self.at.line}: {self.text}"


class NoPackageList(InputError):
    """The error for a valid file that lists no packages. `import FOLDER` catches it and tries the next file."""


class LockSource(NamedTuple):
    """The project file that another tool's lock was made from."""

    path: Path
    command: str
    """The command that brings the lock up to date."""
    also_met: frozenset[str] = frozenset()
    """The projects that may be absent from an imported lock without making it outdated.

    The tool that wrote the lock left them out on purpose, or provides them in another way.
    """
    recorded: frozenset[tuple[str, str]] | None = None
    """The copy of the project's requirements that uv.lock keeps, or None if the imported lock has no such copy.

    Each entry pairs a project with "", an extra or a git ref.
    """


@dataclass
class Declared:
    """The packages and settings that a file declares, for one architecture and any Python version.

    Each `Text` knows the line that it came from.
    """

    name: str | None = None
    python: Text | None = None
    """The allowed Python versions, such as >=3.10. A conda `python` requirement stays in `conda` instead."""
    cuda: Text | None = None
    """The CUDA version, such as 12.4, if the file has a setting for it. Inferring it from packages happens later."""
    conda: list[Text] = field(default_factory=list)
    """conda match specs, optionally with `CHANNEL::`.

    A lock gives NAME[version="==V",build="B",sha256="…"] or `md5`.
    """
    conda_constraints: list[Text] = field(default_factory=list)
    is_conda_binding: bool = False
    """True if pip must not replace a conda package.

    That is pixi's rule, whereas conda's own `pip:` section may do so.
    """
    channels: list[Text] = field(default_factory=list)
    """The channel names and URLs, as the file lists them."""
    pip: list[Text] = field(default_factory=list)
    """Lines of a requirements file, with markers and options. A lock's are NAME==V ; MARKER --hash=sha256:…"""
    constraints: list[Text] = field(default_factory=list)
    overrides: list[Text] = field(default_factory=list)
    excluded: list[Text] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    """All indexes that apply, including public PyPI."""
    replacing_index: Text | None = None
    """The index that the file's tool searches instead of public PyPI."""
    exclude_newer: Text | None = None
    env: dict[Text, Text] = field(default_factory=dict)
    is_lock: bool = False
    """True if the file is a lock. Its versions are then never loosened."""
    made_from: list[LockSource] = field(default_factory=list)
    documents: list[Marks] = field(default_factory=list)
    """The imported TOML or YAML documents. The user is told of every key in them that the import did not use."""
    notes: list[Note] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The other files that were read together with the imported file, such as those under `also`."""
