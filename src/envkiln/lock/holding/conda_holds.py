"""Holds back the conda Python packages that an old requested version depends on.

Native libraries are never held back: conda-forge bounds them exactly, and they get most of the security fixes.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import rattler
from packaging.version import InvalidVersion, Version

from envkiln.base.versions import series
from envkiln.lock.conda.solver import CondaSolver, admits, spec_name
from envkiln.lock.holding.policy import HoldBackPolicy, is_never_tied
from envkiln.lock.holding.timeline import DatedRelease, Era, era_of, next_break, release_for_era, series_began
from envkiln.model.facts import frameworks
from envkiln.model.lock import CondaPackage

_IS_CAPPED = re.compile(r"<|(?<![>!])=|^[\w.-]+\s+\d")


class CondaHold(NamedTuple):
    name: str
    bound: str
    wider_bound: str
    """A looser bound that only excludes later major versions, tried if `bound` can't be met. It may be empty."""
    instead_of: str
    era: Era

    @property
    def spec(self) -> str:
        return f"{self.name} {self.bound}"


def conda_holds(policy: HoldBackPolicy, packages: Sequence[CondaPackage], solver: CondaSolver) -> list[CondaHold]:
    """Return version limits that downgrade an old conda package's dependencies to versions from the same period."""
    by_name, cell = {package.name: package for package in packages if package.is_for_python}, policy.cell
    lines = [line for line in policy.own(cell.spec.conda) if spec_name(line) in by_name]
    capped = {spec_name(line) for line in lines if _IS_CAPPED.search(line.rpartition("::")[2])} - {"python"}
    dated = {spec_name(line) for line in policy.dated(lines)}
    if policy.are_off or not (capped or dated):
        return []
    python, builds = by_name["python"].version, solver.builds_of(by_name)
    releases = {name: list(_releases(builds.get(name, ()), python, name, lines)) for name in by_name}
    leads = [(policy.stated_era, name) for name in dated if policy.stated_era]
    for name in capped - dated:
        version = by_name[name].version
        day = next((one.day for one in releases[name] if one.version == _parsed(version)), None)
        is_chosen = any(line.endswith(version) for line in lines if spec_name(line) == name)
        has_later = any(rattler.Version(str(one.version)) > rattler.Version(version) for one in releases[name])
        if day and policy.is_old(day) and (is_chosen or has_later):
            leads += ((era_of(name, version, day), need) for need in by_name[name].needs)
    axes = {package for axis in cell.frameworks for package in (frameworks()[axis].conda, frameworks()[axis].variant)}
    seen, holds = {*axes, *(set(map(spec_name, cell.spec.conda)) - set(map(spec_name, lines)))}, []
    while leads:
        leads.remove(lead := min(leads))
        era, name = lead
        if name in seen or name not in by_name or is_never_tied(name):
            continue
        seen.add(name)
        if release := release_for_era(releases[name], era, python):
            later = era._replace(day=max(era.day, series_began(releases[name], release.version)))
            leads += ((later, need) for need in by_name[name].needs)
            if rattler.Version(by_name[name].version) > rattler.Version(str(release.version)):
                major = next_break(release.version)
                holds.append(
                    CondaHold(name, f"<={release.version}", f"<{major}" if major else "", by_name[name].version, era)
                )
    return holds


def _releases(
    builds: Sequence[rattler.RepoDataRecord], python: str, name: str, lines: Sequence[str]
) -> Iterator[DatedRelease]:
    """Yield a conda package's versions, each dated by its first build."""
    days, usable = dict[Version, date](), set[Version]()
    own = [line for line in lines if spec_name(line) == name]
    for build in builds:
        if (version := _parsed(str(build.version))) and not version.is_prerelease and build.timestamp:
            days[version] = min(days.get(version, date.max), build.timestamp.date())
            if _runs_on(build, python) and all(admits(line, str(version)) for line in own):
                usable.add(version)
    is_pure = any(build.subdir == "noarch" for build in builds)
    yield from (DatedRelease(version, day, version in usable, is_pure) for version, day in days.items())


def _runs_on(build: rattler.RepoDataRecord, python: str) -> bool:
    return all(
        admits(spec, python if spec.startswith("python ") else series(python))
        for spec in build.depends
        if spec.startswith(("python ", "python_abi "))
    )


def _parsed(version: str) -> Version | None:
    with suppress(InvalidVersion):
        return Version(version)
    return None
