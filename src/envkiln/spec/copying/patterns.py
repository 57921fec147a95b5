"""Matches paths against the lines of a .gitignore or a .dockerignore file.

pathspec translates each line to a regular expression, and RE2 tries all lines in one pass. Like git, both treat a file
name as bytes.
"""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

_TOP = "top"
"""A dummy folder that prefixes every pattern and path, so that pathspec treats no pattern as a special case."""
NO_MATCH = -1


class _Line(NamedTuple):
    typed: str
    parts: tuple[str, ...]
    """The ignore pattern split at its slashes. The first item is `**` if the pattern matches at any depth."""
    is_negated: bool
    needs_a_folder: bool


class Patterns:
    """A list of ignore patterns.

    A pattern matches only a path itself, not its children, so callers walk down from the top.
    """

    def __init__(self, lines: Iterable[_Line]) -> None:
        self._lines, self._matched = list(lines), set[int]()

    @classmethod
    def of_git(cls, typed: Iterable[str]) -> Self:
        return cls(filter(None, map(_git_line, typed)))

    @classmethod
    def of_a_matrix(cls, typed: Iterable[str]) -> Self:
        """Parse `include` or `exclude` patterns from a matrix.

        Treat `./data` as `/data`, which is what the user means, although git would match nothing.
        """
        return cls.of_git(re.sub(r"^(!?)\./", r"\1/", line) for line in typed)

    @classmethod
    def of_docker(cls, typed: Iterable[str]) -> Self:
        return cls(filter(None, map(_docker_line, typed)))

    def last_match(self, path: str, is_folder: bool) -> int:
        """Return the index of the last ignore pattern that matches `path`, or NO_MATCH."""
        if not self._lines:
            return NO_MATCH
        numbers, regexes = self._compiled
        if not (found := regexes.Match(os.fsencode(f"{_TOP}/{path}"))):
            return NO_MATCH
        matched = [numbers[index] for index in found if is_folder or not self._lines[numbers[index]].needs_a_folder]
        self._matched.update(matched)
        return max(matched, default=NO_MATCH)

    @property
    def unmatched(self) -> list[str]:
        """Return the patterns, as the user wrote them, that have matched no path so far."""
        return [line.typed for number, line in enumerate(self._lines) if number not in self._matched]

    def matches_everything(self, number: int) -> bool:
        return set(self._lines[number].parts) <= {"*", "**"}

    def selects(self, number: int) -> bool:
        return number != NO_MATCH and not self._lines[number].is_negated

    def matches(self, path: str, is_folder: bool) -> bool:
        return self.selects(self.last_match(path, is_folder))

    def may_match_below(self, folder: str, *, negated: bool = False, by_name: bool = False) -> bool:
        """Return whether a pattern could match something inside a folder, so that the walk must enter it.

        `negated` looks at the `!` patterns instead. With `by_name`, a match through `**` does not count.
        """

        def leads_there(parts: tuple[str, ...]) -> bool:
            for part, name in zip(parts, names, strict=False):
                if part == "**":
                    return not by_name
                if not fnmatch.fnmatchcase(name, part.replace("[^", "[!")):
                    return False
            return len(parts) > len(names)

        names = folder.split("/")
        return any(line.is_negated == negated and leads_there(line.parts) for line in self._lines)

    @cached_property
    def _compiled(self) -> tuple[list[int], Any]:
        import re2
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        options = re2.Options()
        options.encoding, options.dot_nl, options.log_errors = re2.Options.Encoding.LATIN1, True, False
        options.max_mem = 256 << 20
        numbers, regexes = [], re2.Set.FullMatchSet(options)
        for number, line in enumerate(self._lines):
            # A last `**` means everything inside.
            parts = (*line.parts, "*") if line.parts[-1] == "**" else line.parts
            pattern = "/".join(("", _TOP, *parts)).encode(errors="surrogateescape")
            try:
                regex, _ = GitIgnoreSpecPattern.pattern_to_regex(pattern)
                if regex:
                    regexes.Add(regex)
                    numbers.append(number)
            except (ValueError, re2.error):
                continue  # git skips a malformed line too.
        regexes.Compile()
        return numbers, regexes


def _git_line(typed: str) -> _Line | None:
    text = re.sub(r"(?<!\\) +$", "", typed)
    pattern = text.removeprefix("!").removesuffix("/")
    if text.startswith("#") or not pattern.strip("/"):
        return None
    parts = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    return _Line(typed, tuple(parts), text.startswith("!"), text.endswith("/"))


def _docker_line(typed: str) -> _Line | None:
    """Parse a .dockerignore line.

    Docker normalizes the line like a path, always matches it from the top, and allows `**` at the start of a name.
    """
    text = typed.strip()
    pattern = posixpath.normpath(text.removeprefix("!").strip() or ".").strip("/")
    if typed.startswith("#") or pattern in ("", "."):
        return None
    parts = re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", pattern).split("/")
    return _Line(typed, tuple(parts), text.startswith("!"), needs_a_folder=False)
