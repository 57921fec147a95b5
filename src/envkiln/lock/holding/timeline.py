"""Finds the release of a project that belongs to a day."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from packaging.version import Version

from envkiln.base.versions import numbers

OLD_AFTER = timedelta(days=180)
"""A younger release still meets today's packages, and its makers still mend it for them."""
_TO_CATCH_UP = timedelta(days=90)
_FIRST_YEAR = 2000
_FIRST_ROUTINE_MAJOR = 10
"""A project with more majors raises the number by the calendar, and not for a break."""


class DatedRelease(NamedTuple):
    version: Version
    day: date
    is_usable: bool
    """Whether the cell could install it without compiling it."""
    is_pure: bool = False


class Era(NamedTuple):
    """The time whose packages something is to get."""

    day: date
    cause: str
    """The old release with its date, or the line of the matrix."""
    is_stated: bool = False
    """Whether `as_of` gives the day. Then later patch releases don't count."""
    overrides_pins: bool = False


def era_of(name: str, version: object, day: date, *, overrides_pins: bool = False) -> Era:
    return Era(day, f"{name} {version}, which is from {day}", overrides_pins=overrides_pins)


def current_on(day: date, releases: Sequence[DatedRelease]) -> Version | None:
    return max((release.version for release in releases if release.day <= day), default=None)


def contemporary(releases: Sequence[DatedRelease], era: Era, python: str) -> DatedRelease | None:
    """Return the usable release nearest to the one that was current then. None if there was none yet."""
    then = current_on(era.day, releases)
    usable = sorted(release for release in releases if release.is_usable)
    if not (then and usable):
        return None
    first = next((release for release in usable if release.version >= then), usable[-1])
    later = [release for release in usable if release.version >= first.version]
    # Pure Python installs anywhere, and may still fail on a Python that came after it.
    if first.is_pure and era.day < (appeared := _release_day(python)):
        line = _line(first.version)
        ported = (one for one in later if _line(one.version) == line and one.day <= appeared + _TO_CATCH_UP)
        first = max(ported, default=first)
    if not first.version.major or (era.is_stated and first.version == then):
        return first
    return max(release for release in later if _series(release.version) == _series(first.version))


def series_began(releases: Sequence[DatedRelease], version: Version) -> date:
    """A late patch release was still written for the dependencies of this day."""
    same = (one for one in releases if _series(one.version) == _series(version) and one.version <= version)
    return min(release.day for release in same if version.major or release.version == version)


def next_break(version: Version) -> int | None:
    """Return the major version at which code that was written for this one must be expected to fail."""
    return version.major + 1 if version.major < _FIRST_ROUTINE_MAJOR else None


def _release_day(python: str) -> date:
    """Python 3.12 came in October 2023, and there is one in each October."""
    return date(2011 + numbers(python)[1], 10, 7)


def _series(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def _line(version: Version) -> tuple[int, ...]:
    """Return what the releases share that are meant to be compatible. A year, or a leading 0, promises nothing."""
    return (version.major,) if 0 < version.major < _FIRST_YEAR else _series(version)
