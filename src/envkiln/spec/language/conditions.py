"""Matches a cell's values against the patterns under `if`, `unless` and `exclude`."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envkiln.base.errors import InputError
from envkiln.base.versions import Numbers, numbers
from envkiln.spec.language.document import Text

Matcher = Callable[[str, Text], bool]

_VERSION = re.compile(r"\d+(\.\d+)*", re.ASCII)
_CLAUSE = re.compile(r"\s*(==?|!=|<=?|>=?|~=)\s*(\S+)\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@cache
def matches(value: str, pattern: Text) -> bool:
    """Return whether a value matches a version, a glob or a range.

    Versions are compared only as precisely as the pattern is written, so 3.11.9 matches `3.11` and does not match
    `>3.11` or `!=3.11`.
    """
    if not _CLAUSE.match(pattern) or value == pattern:
        return _is(value, pattern)
    return all(_meets(value, clause, pattern) for clause in pattern.split(",") if clause.strip())


def matches_literally(value: str, pattern: Text) -> bool:
    """Match a pattern as envkiln 0.1 did: as a range if it starts with < or >, and otherwise as a glob."""
    return _is_in_range(value, pattern, pattern) if pattern.startswith(("<", ">")) else fnmatchcase(value, pattern)


def _meets(value: str, clause: str, pattern: Text) -> bool:
    if not (parts := _CLAUSE.fullmatch(clause)):
        raise _no_range(pattern)
    relation, wanted = parts.groups()
    if relation in ("=", "==", "!="):
        return _is(value, wanted) != (relation == "!=")
    if relation in _ORDERS and (compared := _as_long_as(value, wanted)):
        return bool(_ORDERS[relation](compared, numbers(wanted)))
    return _is_in_range(value, clause, pattern)


def _is(value: str, wanted: str) -> bool:
    series = wanted.removesuffix(".*")
    compared = _as_long_as(value, series)
    return fnmatchcase(value, wanted) or (compared is not None and compared == numbers(series))


def _as_long_as(value: str, wanted: str) -> Numbers | None:
    """Return `value` cut or zero-padded to as many numbers as `wanted` has, or None if either is not a version."""
    if not (_VERSION.fullmatch(value) and _VERSION.fullmatch(wanted)):
        return None
    length = len(numbers(wanted))
    return (*numbers(value), *[0] * length)[:length]


def _is_in_range(value: str, versions: str, pattern: Text) -> bool:
    try:
        return value[0].isdigit() and SpecifierSet(versions).contains(value)
    except InvalidSpecifier:
        raise _no_range(pattern) from None


def _no_range(pattern: Text) -> InputError:
    return InputError(f"'{pattern}' is not a range of versions", hint='write it like ">=11,<12"', origin=pattern.origin)
