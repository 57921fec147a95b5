"""Matches names against shell patterns."""

import fnmatch
import re
from collections.abc import Iterable
from functools import cache


def is_among(name: str, globs: Iterable[str]) -> bool:
    return bool(_pattern(tuple(globs)).match(name))


@cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """One for all, since the audit asks about every file of an image."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
