"""A version limit that envkiln adds to a solve, and drops if it conflicts with the requirements."""

from enum import IntEnum
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version


class LimitPriority(IntEnum):
    """The priority of a version limit that envkiln adds to a solve. In a conflict, the lowest is relaxed first."""

    STAY_NEW = 0
    """A lower bound that keeps a package from being downgraded needlessly while other packages are held back."""
    HOLD = 1
    FLOOR = 2
    """A lower bound that stops the solver from backtracking to needlessly old versions."""


class Limit(NamedTuple):
    project: str
    bounds: str
    priority: LimitPriority
    kind: str
    """A label for the purpose of this version limit. A project has at most one limit with each label."""
    why: str = ""
    fallback: str = ""
    """Looser version bounds to try after a conflict, before this limit is dropped altogether."""

    def __str__(self) -> str:
        return self.project + self.bounds

    @property
    def key(self) -> tuple[str, str]:
        return self.project, self.kind

    def admits(self, version: Version) -> bool:
        return SpecifierSet(self.bounds).contains(version, prereleases=True)
