"""Suggests a version bound that makes two incompatible packages fit, by choosing versions from the same period."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envkiln.base.versions import series
from envkiln.judge.testing.distribution import Distributions, InstalledDistribution
from envkiln.judge.testing.misfit import Misfit
from envkiln.judge.testing.releases import ListedRelease, Releases
from envkiln.model.facts import framework_of
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import applies, requirement_name, version_or_none

_CONDA_LINE = re.compile(r"(?:.*::)?([\w.-]+)\s*([<>!=~]*)\s*(\S*).*")


class _VersionChange(NamedTuple):
    package: InstalledDistribution
    bounds: str
    versions: Sequence[Version]
    """The installable versions that meet the suggested constraint, with the best one last.

    Empty if the package index gives no upload dates.
    """
    afterword: str = ""

    @property
    def requirement(self) -> str:
        return f"{self.package.conda_name or self.package.name}{self.bounds}"

    @property
    def line(self) -> str:
        return f"{'conda' if self.package.conda_name else 'pip'}: [{json.dumps(self.requirement)}]"


class _Pin(NamedTuple):
    """A version constraint that the user wrote for a package."""

    text: str
    allows: SpecifierSet
    axis: str | None = None


@dataclass(frozen=True)
class Bounds:
    installed: Distributions
    cell: Cell | None
    releases: Releases

    def remedy(self, misfit: Misfit) -> str:
        """Return advice on which version constraint to add to the matrix, for two packages that are incompatible.

        Prefer to change a package whose version the user has not constrained.
        """
        user, provider, stated = misfit
        cause, moves = f"{user} and {provider} don't fit", list[_VersionChange]()
        days = {one: day for one in (user, provider) if (day := self._day_of(one))}
        if len(days) == 2:
            older, newer = sorted(days, key=days.__getitem__)
            cause = f"{older} is from {days[older]}, before {newer}"
            moves = [*self._downgrades(newer, older, days[older]), *self._upgrades(older, newer, days[newer])]
        if stated:
            cause = f"{user} needs {provider.name}{stated}"
            versions = [one.version for one in self._usable(provider, user) if one.version in stated]
            as_stated = [_VersionChange(provider, str(stated), versions)] if versions or provider not in days else []
            moves = [*as_stated, *(move for move in moves if move.package is user)]
        if free := next((move for move in moves if not self._pin_against(move)), None):
            return f"{cause}: {self._advice(free)}"
        if moves:
            return f"{cause}: {self._advice(moves[0])}"
        return f"{cause}: limit the newer of the two to a version from the older one's time"

    def _advice(self, move: _VersionChange) -> str:
        if not (pin := self._pin_against(move)):
            return f"add `{move.line}`{move.afterword}"
        if pin.axis and move.versions:
            return f'change `{pin.text}` to `{pin.axis}: "{series(str(move.versions[-1]))}"`{move.afterword}'
        return f"change `{pin.text}` to `{move.requirement}`{move.afterword}"

    def _downgrades(
        self, newer: InstalledDistribution, older: InstalledDistribution, day: date
    ) -> Iterator[_VersionChange]:
        """Yield ways to downgrade `newer` to the minor version that was current on `day`, when `older` came out."""
        installed = Version(newer.version)
        earlier = [one for one in self._allowed(newer, older) if one.version < installed]
        usable = [one for one in earlier if one.python == self._python]
        then = next((one for one in reversed(earlier) if one.day <= day), None)
        afterword = ""
        if then and then not in usable:
            # That minor version has no wheel for this Python. The next one that has a wheel may still be old enough.
            usable = [one for one in usable if one.version > then.version]
            of_its_time, python = _up_to(then.version, installed), f'`python: "{then.python}"`'
            if not usable:
                yield _VersionChange(newer, of_its_time, [then.version], f", and set {python}")
            afterword = f"; if that is not enough, take `{newer.name}{of_its_time}` with {python}"
        if usable:
            target = (then if then and then in usable else usable[0]).version
            versions = [one.version for one in usable if one.version <= target]
            yield _VersionChange(newer, _up_to(target, installed), versions, afterword)

    def _upgrades(
        self, older: InstalledDistribution, newer: InstalledDistribution, day: date
    ) -> Iterator[_VersionChange]:
        """Yield an upgrade of `older` to its first version since `day`, when `newer` came out, or else to its latest
        version.
        """
        later = [one for one in self._usable(older, newer) if one.version > Version(older.version)]
        if later:
            first = next((one for one in later if one.day >= day), later[-1]).version
            yield _VersionChange(older, f">={first}", [one.version for one in reversed(later) if one.version >= first])

    def _day_of(self, package: InstalledDistribution) -> date | None:
        version = version_or_none(package.version.partition("+")[0])
        return next((one.day for one in self.releases(package.name) if one.version == version), None)

    @property
    def _python(self) -> str | None:
        return series(self.cell.python) if self.cell else None

    def _usable(self, package: InstalledDistribution, partner: InstalledDistribution) -> list[ListedRelease]:
        return [one for one in self._allowed(package, partner) if one.python == self._python]

    def _allowed(self, package: InstalledDistribution, partner: InstalledDistribution) -> list[ListedRelease]:
        """Return the versions of `package` that satisfy the requirements of `partner` and of the packages that the user
        pinned.
        """
        pinned = (one for one in self.installed.by_name.values() if any("==" in str(p.allows) for p in self._pins(one)))
        limits = [
            requirement.specifier
            for one in (partner, *pinned)
            for requirement in one.requirements
            if requirement.name == package.name and self._applies(requirement)
        ]
        releases = (one for one in self.releases(package.name) if one.python)
        return [one for one in releases if all(one.version in limit for limit in limits)]

    def _applies(self, requirement: Requirement) -> bool:
        return bool(self.cell and applies(requirement, self.cell.python, self.cell.platform))

    def _pin_against(self, move: _VersionChange) -> _Pin | None:
        pins = (pin for pin in self._pins(move.package) if pin.allows)
        return next((pin for pin in pins if not any(version in pin.allows for version in move.versions)), None)

    def _pins(self, package: InstalledDistribution) -> Iterator[_Pin]:
        if not (cell := self.cell):
            return
        if (axis := framework_of(package.name)) and (version := cell.frameworks.get(axis)):
            yield _Pin(f'{axis}: "{version}"', _specifiers("=", version, package), axis)
        for line in (*cell.spec.pip.wanted, *cell.spec.pip.constraints):
            if requirement_name(line) == package.name and self._applies(requirement := Requirement(line)):
                yield _Pin(line, requirement.specifier)
        for line in (*cell.spec.conda, *cell.spec.conda_constraints):
            if (found := _CONDA_LINE.fullmatch(line)) and found[1] in (package.name, package.conda_name):
                yield _Pin(line, _specifiers(found[2], found[3], package))


def _up_to(version: Version, installed: Version) -> str:
    """Return an upper bound that allows `version` and excludes `installed`.

    Allow later patch versions if possible, since they only fix bugs.
    """
    if version.release[:2] == installed.release[:2]:
        return f"<={version}"
    return f"<{version.major}.{version.minor + 1}"


def _specifiers(operator: str, rest: str, package: InstalledDistribution) -> SpecifierSet:
    """Convert a conda version constraint to a `SpecifierSet`.

    One that pip can't express counts as a pin of the installed version.
    """
    if not rest:
        return SpecifierSet()
    try:
        return SpecifierSet(f"=={rest.rstrip('.*')}.*" if operator in ("", "=") else f"{operator}{rest}")
    except InvalidSpecifier:
        return SpecifierSet(f"==={package.version}")
