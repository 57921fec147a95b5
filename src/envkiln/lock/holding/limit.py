"""A version limit that envkiln adds to a solve, and drops if it conflicts with the requirements."""

from enum import IntEnum
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version


class LimitPriority(IntEnum):
    """The priority of a limit. In a conflict, the solver relaxes the limit with the lowest priority first."""

    STAY_NEW = 0
    """A lower bound at the version that the package would have without holds, or at its target date if it is tied."""
    HOLD = 1
    FLOOR = 2
    """A lower bound that stops the solver from backtracking to needlessly old versions."""


class Limit(NamedTuple):
    project: str
    bounds: str
    priority: LimitPriority
    kind: str
    """The purpose of the limit. A project has at most one limit of each kind."""
    why: str = ""
    fallback: str = ""
    """Looser bounds, which are tried before the limit is dropped."""

    def __str__(self) -> str:
        return self.project + self.bounds

    @property
    def key(self) -> tuple[str, str]:
        return self.project, self.kind

    def admits(self, version: Version) -> bool:
        return SpecifierSet(self.bounds).contains(version, prereleases=True)
