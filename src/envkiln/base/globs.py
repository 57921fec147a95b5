"""Matches names against shell patterns."""

import fnmatch
import re
from collections.abc import Iterable
from functools import cache


def is_among(name: str, globs: Iterable[str]) -> bool:
    return bool(_pattern(tuple(globs)).match(name))


def names_cell(glob: str, cell_name: str) -> bool:
    """Return whether a glob matches a cell's name, or the name of the cell's environment."""
    return fnmatch.fnmatchcase(cell_name, glob) or fnmatch.fnmatchcase(cell_name.partition(":")[0], glob)


@cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Compile several globs into one regex, which is faster when the audit tests every file of an image."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
