"""Splits requirements files into lines and follows their includes, within limits far above real projects' sizes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.errors import InputError, Origin, OverLimit, shown
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.hashes import without_hashes

LARGEST_MB = 10
MOST_REQUIREMENTS = 10_000
MOST_LINES = 200_000
LONGEST_LINE = 10_000
"""The limit in characters, not counting the line's `--hash` options."""
MOST_INCLUDES = 1_000
DEEPEST_INCLUDE = 100

_COMMENT = re.compile(r"(^|\s)#.*")
_IS_IT_THE_RIGHT_ONE = "check that it is the right file; the largest real requirements files have about 1,000 packages"


@dataclass
class Includes:
    """A record of the files included with `-r` and `-c` while one list of requirements is read."""

    is_once: bool
    """True if a file that was already read is skipped when it is included again."""
    paths: list[Path] = field(default_factory=list)
    _open: list[Path] = field(default_factory=list)
    _read: set[tuple[Path, bool]] = field(default_factory=set)
    _size: int = 0
    _requirements: int = 0

    def lines_of(self, named: Text, *, as_constraints: bool = False) -> Iterator[Text]:
        """Yield the logical lines of an included file.

        The file counts as open until its last line has been consumed, which is how an include cycle is detected.
        """
        path, at = named.as_path(), named.origin
        if (real := path.resolve()) in self._open:
            raise InputError(f"{shown(path)} includes itself", hint="remove this line", origin=at)
        # Includes inside a symlinked file are relative to the link, so resolve only the folder and not the file.
        if (key := (path.parent.resolve() / path.name, as_constraints)) in self._read and self.is_once:
            return
        self._read.add(key)
        self.paths.append(path)
        self._require_room(at)
        text = read_text(path, at, LARGEST_MB)
        self._size += len(text)
        self._require_room(at)
        self._open.append(real)
        lines = logical_lines(path, text)
        self._requirements += len(lines)
        if self._requirements > MOST_REQUIREMENTS:
            raise too_many_requirements(at)
        yield from lines
        self._open.pop()

    def _require_room(self, at: Origin) -> None:
        for is_over, cause in (
            (len(self._open) >= DEEPEST_INCLUDE, f"includes are nested more than {DEEPEST_INCLUDE} deep"),
            (len(self.paths) > MOST_INCLUDES, f"there are more than {MOST_INCLUDES:,} includes"),
            (self._size > LARGEST_MB * 10**6, f"the included files are over {LARGEST_MB} MB together"),
        ):
            if is_over:
                raise OverLimit(cause, hint="list the requirements in fewer and smaller files", origin=at)


def logical_lines(path: Path, text: str) -> list[Text]:
    """Return the lines without their comments, and with their continuations joined."""
    if len(physicals := text.splitlines()) > MOST_LINES:
        raise OverLimit(f"the file has over {MOST_LINES:,} lines", hint=_IS_IT_THE_RIGHT_ONE, origin=Origin(path))
    lines, pending, start = list[Text](), list[str](), 1
    for number, physical in enumerate([*physicals, ""], start=1):
        part = (_COMMENT.sub("", physical) if "#" in physical else physical).rstrip()
        pending.append(part.removesuffix("\\"))
        if part.endswith("\\"):
            continue
        if joined := "".join(pending).strip():
            lines.append(line := Text(joined, Origin(path, start)))
            if len(line) > LONGEST_LINE and len(without_hashes(line)) > LONGEST_LINE:
                cause = f"the line has over {LONGEST_LINE:,} characters"
                raise OverLimit(cause, hint="give each requirement a line of its own", origin=line.origin)
            if len(lines) > MOST_REQUIREMENTS:
                raise too_many_requirements(line.origin)
        pending, start = [], number + 1
    return lines


def too_many_requirements(at: Origin) -> InputError:
    return OverLimit(f"there are over {MOST_REQUIREMENTS:,} requirements", hint=_IS_IT_THE_RIGHT_ONE, origin=at)
