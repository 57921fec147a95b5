"""A bound that envkiln adds to a solve, and gives up if the requirements are against it."""

from enum import IntEnum
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version


class Firmness(IntEnum):
    """When limits conflict, the solve gives up the one with the lowest firmness first."""

    STAY_NEW = 0
    """It keeps a package as new as it would be anyway, or as its own time if it is tied."""
    HOLD = 1
    FLOOR = 2
    """It keeps the solver from going back to releases that are older than any reason for it."""


class Limit(NamedTuple):
    project: str
    bounds: str
    firmness: Firmness
    kind: str
    """A project has at most one limit of a kind."""
    why: str = ""
    fallback: str = ""
    """Wider bounds, which are tried before the limit is given up."""

    def __str__(self) -> str:
        return self.project + self.bounds

    @property
    def key(self) -> tuple[str, str]:
        return self.project, self.kind

    def admits(self, version: Version) -> bool:
        return SpecifierSet(self.bounds).contains(version, prereleases=True)
