"""Asks a cell's package index when each version of a project came out, and which Python can install it."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from packaging.version import Version

from envkiln.base.errors import EnvkilnError
from envkiln.base.once import Once
from envkiln.base.versions import numbers
from envkiln.lock.pip.finder import PackageFinder, installable, release_days
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.spec.cell import Cell
from envkiln.store.fetch.fetcher import find_links_of

_OLDEST_MINOR_OF_PYTHON = 8


class ListedRelease(NamedTuple):
    version: Version
    day: date
    python: str | None
    """The newest Python, up to the cell's own, that can install this version.

    None for a pre-release or a yanked version.
    """


Releases = Callable[[str], Sequence[ListedRelease]]
"""A function that returns a project's versions from the lowest up, or none if their dates are unknown."""


def no_releases(project: str) -> Sequence[ListedRelease]:
    return ()


def releases_for(cell: Cell) -> Releases:
    finder, glibc = PackageFinder(cell.spec, find_links_of(cell), Once()), cell.rules.debian[cell.spec.os].glibc
    minor = numbers(cell.python)[1]
    minors = range(min(minor, _OLDEST_MINOR_OF_PYTHON), minor + 1)
    # Patch version 99 stands for the newest patch version.
    pythons = [Interpreter(f"3.{minor}.99", glibc, cell.platform) for minor in minors]
    found = Once()
    return lambda project: found.get(project, lambda: _listed(project, finder, pythons))


def _listed(project: str, finder: PackageFinder, pythons: Sequence[Interpreter]) -> list[ListedRelease]:
    try:
        days = release_days(files := finder.files(project), project)
    except (EnvkilnError, ValueError):
        # The failed check is still reported. Without dates, its advice only names the two packages.
        return []
    # An old sdist of a compiled package seldom builds, so count sdists only if the project has no compiled wheels.
    sdists = all(file.name.endswith("-any.whl") for file in files if file.name.endswith(".whl"))
    newest_python = {
        candidate.version: python.series
        for python in pythons
        for candidate in installable(finder.candidates(project, python, wheels=True, sdists=sdists), python)
        if not candidate.version.is_prerelease
    }
    return [ListedRelease(version, days[version], newest_python.get(version)) for version in sorted(days)]
