"""Parses an imported file's pip lines, including those in the files that it includes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.base.errors import ErrorCollector
from envkiln.spec.language.direct import is_direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirement_files import Includes
from envkiln.spec.language.requirements import (
    named_requirement,
    one_option_each,
    requirement_name,
    version_or_none,
)

_INCLUDE = re.compile(r"""(?:-r|--requirement)[=\s]*["']?(?:file:(?://)?)?(.+?)["']?""")
_OPTIONS_AFTER = re.compile(r"(?<!\s)\s+(?=(?:-i|-f|--index-url|--extra-index-url|--find-links|--pre)\b)")


class PipLine(NamedTuple):
    text: Text
    requirement: Requirement | None
    """The parsed requirement, or None if the line is an option, a URL or a path."""

    @property
    def name(self) -> str:
        return requirement_name(self.requirement.name) if self.requirement else ""

    @property
    def pinned(self) -> Version | None:
        """Return the exact version or series that the line requests, or None if it gives a range or no version."""
        for bound in self.requirement.specifier if self.requirement else ():
            is_one_series = bound.operator == "~=" and bound.version.count(".") > 1
            if bound.operator in ("==", "===") or is_one_series:
                return version_or_none(bound.version.removesuffix(".*"))
        return None

    def at(self, versions: str) -> "PipLine":
        """Return the line with other version specifiers.

        Keep its extras and marker, and drop its hashes, which no longer apply.
        """
        requirement = Requirement(str(self.requirement))
        requirement.specifier = SpecifierSet(versions)
        return PipLine(Text(str(requirement), self.text.origin), requirement)

    def __str__(self) -> str:
        return f"{self.name}{self.requirement.specifier}" if self.requirement else self.text


def read_pip_line(text: Text) -> PipLine:
    is_named = not text.startswith("-") and not is_direct(text.partition(" --hash")[0])
    return PipLine(text, Requirement(named_requirement(text)) if is_named else None)


def with_included(lines: Iterable[Text], includes: Includes) -> Iterator[Text]:
    """Yield the lines with one option on each, and with every `-r FILE` replaced by that file's lines.

    The errors for files that can't be included are raised together, after the last line.
    """
    errors = ErrorCollector()
    for line in one_option_each(part for typed in lines for part in _apart_from_options(typed)):
        if included := _INCLUDE.fullmatch(line):
            with errors.collect():
                yield from with_included(includes.lines_of(Text(included[1], line.origin)), includes)
        else:
            yield line
    errors.raise_if_any()


def as_extra_index(line: Text) -> Text:
    """Turn an `--index-url` into an index that is searched beside the default one."""
    return Text(re.sub(r"(^|\s)(-i|--index-url)(?=[=\s]|https?:)[=\s]*", r"\1--extra-index-url ", line), line.origin)


def _apart_from_options(line: Text) -> list[Text]:
    """Split a line such as `torch -i URL` into the requirement and its options.

    pip ignores an index in that position, so it becomes an extra index and never replaces the default.
    """
    first, *rest = (Text(part, line.origin) for part in _OPTIONS_AFTER.split(line, maxsplit=1))
    return [first, *(rest if first.startswith("-") else map(as_extra_index, rest))]
