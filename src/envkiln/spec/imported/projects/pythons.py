"""Converts environment markers to the set of Python versions for which they are true on one architecture.

Readers must join, intersect and negate markers, which is exact and simple on sets of versions.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError
from envkiln.base.markers import marker_environment
from envkiln.base.platforms import Platform
from envkiln.spec.language.document import Text

_PATCHES = 50
_END = 40 * _PATCHES
_VERSION = re.compile(r"\b3\.(\d{1,2})(?:\.(\d{1,2}))?")
_CHOICE = re.compile(
    r"""\bextra (?P<equals>[=!]=) "(?P<extra>[^"]*)"|"(?P<name>[^"]*)" """
    r"(?P<test>[=!]=|in|not in) (?P<kind>extras?|dependency_groups)\b"
)


@dataclass(frozen=True)
class PythonSet:
    bits: int = 0
    """A bit for each Python version, starting at 3.0.0."""

    def __bool__(self) -> bool:
        return bool(self.bits)

    def __and__(self, other: "PythonSet") -> "PythonSet":
        return PythonSet(self.bits & other.bits)

    def __or__(self, other: "PythonSet") -> "PythonSet":
        return PythonSet(self.bits | other.bits)

    def __sub__(self, other: "PythonSet") -> "PythonSet":
        return PythonSet(self.bits & ~other.bits)

    @property
    def marker(self) -> str:
        """Return an environment marker that selects these Python versions, or "" if the set contains all versions."""
        ranges = []
        for run in re.finditer("1+", f"{self.bits:b}"[::-1]):
            bounds = [(">=", run.start()), ("<", run.end())]
            tests = [f'python_full_version {test} "{_version(bit)}"' for test, bit in bounds if 0 < bit < _END]
            ranges.append(" and ".join(tests))
        return " or ".join(ranges)


NO_PYTHON = PythonSet()
ANY_PYTHON = PythonSet((1 << _END) - 1)


def pythons_of(
    marker: Text, platform: Platform, extras: Collection[str] = (), groups: Collection[str] = ()
) -> PythonSet:
    """Return the Python versions for which a marker is true. `extras` and `groups` are the chosen ones, normalized."""
    try:
        return _evaluated(str(marker), platform, frozenset(extras), frozenset(groups)) if marker else ANY_PYTHON
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, RecursionError):
        hint = "write it like python_version < '3.12' and sys_platform == 'linux'"
        raise InputError(f"{str(marker)!r} is not a marker", hint=hint, origin=marker.origin) from None


@cache
def _evaluated(text: str, platform: Platform, extras: frozenset[str], groups: frozenset[str]) -> PythonSet:
    def decided(test: re.Match[str]) -> str:
        chosen = groups if test["kind"] == "dependency_groups" else extras
        is_chosen = canonicalize_name(test["extra"] or test["name"] or "") in chosen
        holds = is_chosen == ((test["equals"] or test["test"]) in ("==", "in"))
        return 'os_name == "posix"' if holds else 'os_name != "posix"'

    marker = Marker(_CHOICE.sub(decided, str(Marker(text))))
    # The answer can change only at a version that the marker names, or right after it.
    steps = {0, _END}
    for minor, patch in _VERSION.findall(text):
        first = int(minor) * _PATCHES
        steps |= {first, first + int(patch or 0), first + int(patch or 0) + 1, first + _PATCHES}
    spans = pairwise(sorted(step for step in steps if step <= _END))
    return PythonSet(sum((1 << end) - (1 << bit) for bit, end in spans if marker.evaluate(_environment(bit, platform))))


def _version(bit: int) -> str:
    return f"3.{bit // _PATCHES}.{bit % _PATCHES}".removesuffix(".0")


def _environment(bit: int, platform: Platform) -> dict[str, str]:
    return marker_environment(f"3.{bit // _PATCHES}.{bit % _PATCHES}", platform.machine)
