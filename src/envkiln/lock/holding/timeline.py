"""Finds the version of a project that was current on a given day."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from packaging.version import Version

from envkiln.base.versions import numbers

OLD_AFTER = timedelta(days=180)
"""The age at which a version counts as old. A younger one still works with today's packages, and still gets fixes."""
_TO_CATCH_UP = timedelta(days=90)
_FIRST_YEAR = 2000
_FIRST_ROUTINE_MAJOR = 10
"""The major version from which we assume that a project bumps it on a schedule, and not for breaking changes."""


class DatedRelease(NamedTuple):
    version: Version
    day: date
    is_usable: bool
    """Whether the cell could install this version without compiling it."""
    is_pure: bool = False


class Era(NamedTuple):
    """The target date that packages are held back to."""

    day: date
    cause: str
    """The reason for holding packages back to this date, for messages: an old package's version, or the `as_of` line.
    """
    is_stated: bool = False
    """Whether the date comes from `as_of`. If so, patch versions from after that date are not used."""
    overrides_pins: bool = False

    @property
    def risk(self) -> str:
        """The reason to hold a package back to this date, for messages."""
        if self.is_stated:
            return f"{self.cause} prefers versions from that date"
        return f"newer versions may not work with {self.cause}"


def era_of(name: str, version: object, day: date, *, overrides_pins: bool = False) -> Era:
    return Era(day, f"{name} {version} from {day}", overrides_pins=overrides_pins)


def current_on(day: date, releases: Sequence[DatedRelease]) -> Version | None:
    return max((release.version for release in releases if release.day <= day), default=None)


def release_for_era(releases: Sequence[DatedRelease], era: Era, python: str) -> DatedRelease | None:
    """Return the installable version closest to the one that was newest on `era.day`, or None if there is none."""
    then = current_on(era.day, releases)
    usable = sorted(release for release in releases if release.is_usable)
    if not (then and usable):
        return None
    first = next((release for release in usable if release.version >= then), usable[-1])
    later = [release for release in usable if release.version >= first.version]
    # A pure-Python wheel installs anywhere, but may fail on a later Python. So use a compatible version from soon after
    # that Python came out.
    if first.is_pure and era.day < (appeared := _release_day(python)):
        line = _line(first.version)
        ported = (one for one in later if _line(one.version) == line and one.day <= appeared + _TO_CATCH_UP)
        first = max(ported, default=first)
    if not first.version.major or (era.is_stated and first.version == then):
        return first
    return max(release for release in later if _series(release.version) == _series(first.version))


def series_began(releases: Sequence[DatedRelease], version: Version) -> date:
    """Return the day on which a version's minor series began. A late patch still targets that day's dependencies."""
    same = (one for one in releases if _series(one.version) == _series(version) and one.version <= version)
    return min(release.day for release in same if version.major or release.version == version)


def next_break(version: Version) -> int | None:
    """Return the next major version, which probably breaks code written for this one.

    Return None if the project's major version is so high that it probably doesn't signal breaking changes.
    """
    return version.major + 1 if version.major < _FIRST_ROUTINE_MAJOR else None


def _release_day(python: str) -> date:
    """Estimate the day on which a Python version came out. There is one each October, and 3.12 came in 2023."""
    return date(2011 + numbers(python)[1], 10, 7)


def _series(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def _line(version: Version) -> tuple[int, ...]:
    """Return the version prefix that compatible versions share: the major, plus the minor for 0.x and year versions."""
    return (version.major,) if 0 < version.major < _FIRST_YEAR else _series(version)
