"""Looks up the upload dates and version bounds of the packages in a pip solution, to decide what to hold back."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envkiln.lock.holding.policy import HoldBackPolicy
from envkiln.lock.holding.timeline import DatedRelease
from envkiln.lock.pip.candidate import CoreMetadata
from envkiln.lock.pip.finder import installable, release_days
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.pip.solver import PipSolution, PipSolver, asked_versions
from envkiln.model.facts import holding_facts
from envkiln.spec.language.requirements import requirement_name

_FOR_ITS_DEVELOPERS = re.compile(
    r"(^|-)(dev(el\w*)?|test(s|ing)?|docs?|documentation|lint\w*|quality|style|typ(es|ing)|mypy|ci|bench\w*"
    r"|examples?|build|release)(-|$)"
)
_ANY = Version("0.dev0")
_UNIONS = ("all", "complete", "full")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")


@dataclass(frozen=True)
class SolutionSurvey:
    policy: HoldBackPolicy
    pip: PipSolver
    solution: PipSolution
    wanted: Sequence[str]
    limits: Sequence[str]
    """The version constraints on pip's solve, apart from those that envkiln added to hold packages back."""
    kept: Collection[str]
    """The projects that are already pinned in the old lock."""
    versions_before: dict[str, Version]
    is_allowed: Callable[[str, Version], bool]
    """A test of whether conda's packages are compatible with a given version of a project that conda provides."""

    def version(self, project: str) -> Version:
        return self.solution[project].candidate.version

    def was_lowered(self, project: str, version: Version) -> bool:
        """Return whether this version is lower than the project's version in the old lock.

        If so, the other old pins were chosen for the later version and may not work with this one.
        """
        return self.versions_before.get(project, version) > version

    @cached_property
    def own_lines(self) -> list[str]:
        return [*self.policy.own([*self.wanted, *self.limits])]

    @cached_property
    def requested(self) -> set[str]:
        return set(map(requirement_name, self.policy.own(self.wanted))) & self.solution.keys()

    @cached_property
    def of_features(self) -> set[str]:
        """Return the projects that features request, and their dependencies."""
        spec, own = self.policy.cell.spec, set(self.own_lines)
        lines = (line for line in (*spec.pip.wanted, *spec.pip_dependencies_of) if line not in own)
        found = [name for name in map(requirement_name, lines) if name in self.solution]
        for name in found:
            found += (need for need in self.solution[name].needs if need not in found)
        return set(found)

    @cached_property
    def named_by_features(self) -> set[str]:
        lines = self.policy.cell.spec.pip.wanted
        return set(map(requirement_name, lines)) - set(map(requirement_name, self.own_lines))

    @cached_property
    def capped(self) -> dict[str, SpecifierSet]:
        """Return the projects on which the user has set an upper bound or an exact version, each with its bounds."""
        names = set(map(requirement_name, self.own_lines)) & self.solution.keys()
        asked = {name: asked_versions(name, self.own_lines, self.pip.python) for name in sorted(names)}
        return {
            name: bounds
            for name, bounds in asked.items()
            if any(bound.operator in ("==", "===", "~=", "<", "<=") for bound in bounds)
        }

    def is_pinned(self, project: str) -> bool:
        bounds = self.capped.get(project, ())
        return any(bound.operator in ("==", "===") and not bound.version.endswith("*") for bound in bounds)

    def is_free(self, project: str) -> bool:
        """Return whether the solver is free to choose another version of a project."""
        is_fixed = project in self.pip.provided and self.pip.other_versions(project) in ([], ())
        return not (is_fixed or self.is_pinned(project) or self.solution[project].candidate.direct)

    def asked_of(self, project: str, dependents: Iterable[str]) -> SpecifierSet:
        """Return the combined bounds on a project from the cell's requirements and from the given dependents."""
        lines = (
            line
            for name in dependents
            if project in self.solution[name].needs
            for line in self.solution[name].metadata.requirements_on(project)
        )
        asked = asked_versions(project, [*self.wanted, *self.limits], self.pip.python)
        for line in lines:
            is_met = line.specifier.contains(self.version(project), prereleases=True)
            if is_met and (self.pip.python.applies(line) or _extra_of(line)):
                asked &= line.specifier
        return asked

    def optional_bounds(self, metadata: CoreMetadata, among: Collection[str]) -> dict[str, list[SpecifierSet]]:
        """Return the projects in `among` that a package's extras require, each with the bounds from those extras.

        Extras for the package's own developers, such as `test` and `docs`, are ignored.
        """
        found: dict[str, dict[str, list[SpecifierSet]]] = defaultdict(lambda: defaultdict(list))
        lines = (line for line in metadata.requires if among and "extra" in line and requirement_name(line) in among)
        for requirement, extra in _in_extras(lines, self.pip.python):
            kind = "developers" if _FOR_ITS_DEVELOPERS.search(extra) else "union" if extra in _UNIONS else "users"
            found[canonicalize_name(requirement.name)][kind].append(requirement.specifier)
        # An extra such as `all` may include the developers' tools, so it counts only if no other extra names the
        # project.
        chosen = {name: by["users"] or ([] if by["developers"] else by["union"]) for name, by in found.items()}
        return {name: bounds for name, bounds in chosen.items() if bounds and name != metadata.name}

    @cached_property
    def optional(self) -> dict[str, dict[str, list[SpecifierSet]]]:
        """Return, for each package, the other packages in the solution that its extras name, with their bounds."""
        return {name: self.optional_bounds(chosen.metadata, self.solution) for name, chosen in self.solution.items()}

    def metadata_of(self, project: str, version: Version) -> CoreMetadata:
        """Return the metadata of one version.

        It is empty if there is no wheel, because reading an sdist may run its code.
        """
        wheel = next((one for one in self.pip.listed(project) if one.version == version and one.is_wheel), None)
        return self.pip.read(wheel) if wheel else CoreMetadata()

    def first_with_its_extras(self, project: str, start: Version) -> Version:
        """Return the first version from `start` on that has all the extras that are requested of a project.

        uv treats an unknown extra as empty, so holding the project back further would silently drop packages.
        """
        lines = [*self.wanted, *(line for chosen in self.solution.values() for line in chosen.metadata.requires)]
        asking = CoreMetadata(requires=tuple(line for line in lines if "[" in line)).requirements_on(project)
        asked = {canonicalize_name(extra) for one in asking if self.pip.python.applies(one) for extra in one.extras}
        asked &= set(map(canonicalize_name, self.solution[project].metadata.extras))
        usable = (release.version for release in self.releases(project) if release.is_usable)
        versions = [version for version in usable if start <= version < self.version(project)]

        def has_them(version: Version) -> bool:
            return asked <= set(map(canonicalize_name, self.metadata_of(project, version).extras))

        if not (asked and versions) or has_them(start):
            return start
        return [*versions, self.version(project)][bisect_left(versions, True, key=has_them)]

    def read_ahead(self, projects: Iterable[str]) -> None:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self.pip.files.finder.files, projects))

    def releases(self, project: str, within: SpecifierSet | None = None) -> list[DatedRelease]:
        """Return a project's versions that have an upload date.

        Pre-releases count only if there are no final versions.
        """
        return [
            one._replace(is_usable=one.is_usable and (not within or within.contains(one.version, prereleases=True)))
            for one in self._releases[project] or self._read_releases(project)
        ]

    def day_of(self, project: str) -> date | None:
        public = Version(self.version(project).public)
        return next((one.day for one in self.releases(project) if Version(one.version.public) == public), None)

    def has_later(self, project: str) -> bool:
        version = Version(self.version(project).public)
        listed = installable(self.pip.listed(project), self.pip.python)
        return any(not one.version.is_prerelease and Version(one.version.public) > version for one in listed)

    def has_choice(self, project: str) -> bool:
        return len({one.version.public for one in self.pip.listed(project)}) > 1

    @cached_property
    def _releases(self) -> defaultdict[str, list[DatedRelease]]:
        return defaultdict(list)

    def _read_releases(self, project: str) -> list[DatedRelease]:
        days = release_days((file for file in self.pip.files.finder.files(project) if not file.is_yanked), project)
        wheels = {one.version: one for one in installable(self.pip.listed(project), self.pip.python) if one.is_wheel}
        usable: Collection[Version] = wheels
        if project in self.pip.provided:
            others = self.pip.other_versions(project)
            offered = (one for one in (wheels if others is None else others) if self.is_allowed(project, one))
            usable = {*offered, Version(self.pip.provided[project].version)}
        if (broken := holding_facts().broken.get(project)) and self.pip.python.meets(broken.python):
            usable = [version for version in usable if not SpecifierSet(broken.versions).contains(version)]
        has_finals = not all(version.is_prerelease for version in days)
        self._releases[project] = [
            DatedRelease(one, day, one in usable, one in wheels and not wheels[one].is_compiled)
            for one, day in sorted(days.items())
            if not (one.is_prerelease and has_finals)
        ]
        return self._releases[project]


def lowest_admitted(alternatives: Iterable[SpecifierSet]) -> Version:
    def lowest(bounds: SpecifierSet) -> Version:
        lower = (bound.version for bound in bounds if bound.operator in (">", ">=", "~=", "=="))
        return max((Version(Version(one.removesuffix(".*")).public) for one in lower), default=_ANY)

    return min(map(lowest, alternatives), default=_ANY)


def _in_extras(lines: Iterable[str], python: Interpreter) -> Iterator[tuple[Requirement, str]]:
    for line in lines:
        if extra := _EXTRA.search(line):
            with suppress(InvalidRequirement):
                if python.applies(requirement := Requirement(line), extra[1]):
                    yield requirement, canonicalize_name(extra[1])


def _extra_of(requirement: Requirement) -> bool:
    return bool(_EXTRA.search(str(requirement.marker)))
