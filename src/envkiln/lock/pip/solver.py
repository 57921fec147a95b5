"""Runs one solve of pip's requirements: decides which candidates uv is offered, and collects what uv chose."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.once import Once
from envkiln.lock.conda.provided import Provided
from envkiln.lock.conda.solver import Unsolvable
from envkiln.lock.pip.candidate import BY_ADDRESS, Candidate, CoreMetadata
from envkiln.lock.pip.files import CandidateFiles
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.fit import CELL_CUDA, CudaFit
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.pip.uv import PipRequest, resolve
from envkiln.model.lock import PyPIPackage
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.fetch.simple_index import ListedFile

_WITH_ADDRESS = re.compile(r"([\w.-]+\s*(?:\[[^\]]*\])?)\s*@\s*\S+?(\s*;.*)?")
_MOST_CANDIDATES = 4000


class ResolvedPackage(NamedTuple):
    candidate: Candidate
    metadata: CoreMetadata
    """The metadata that uv was given, including envkiln's adjustments."""
    needs: tuple[str, ...]


PipSolution = dict[str, ResolvedPackage]


@dataclass(frozen=True)
class PipSolver:
    python: Interpreter
    files: CandidateFiles
    read: Callable[[Candidate], CoreMetadata]
    provided: Mapping[str, Provided] = field(default_factory=dict)
    other_versions: Callable[[str], Sequence[Version] | None] = lambda _: ()
    """A function that returns the other versions in which conda could provide a project that it already provides.

    It returns None if a wheel of any version may replace the installed package.
    """
    pins: Sequence[PyPIPackage] = ()
    """The old pins, which the solver keeps wherever the requirements allow."""
    trusts_pins: bool = False
    """Whether the old pins came from the current indexes, and so need no new lookup."""
    preferred: Mapping[str, Version] = field(default_factory=dict)
    """The versions to choose wherever the requirements allow, even over old pins and what conda has installed."""
    not_preferred: frozenset[str] = frozenset()
    """The projects from conda or the base image whose installed version the solver does not prefer to other versions.
    """
    hashed: frozenset[str] = frozenset()
    """The projects that conda or the base image provides, but whose requirement has a `--hash`.

    Each is replaced by the index's file of the same version, which can be checked against the hash.
    """
    directs: Mapping[str, Candidate] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()
    overrides: Sequence[str] = ()
    """The `pip_overrides`, whose version bounds replace those in packages' own requirements."""
    from_sdist: frozenset[str] = frozenset()
    wheels_only: bool = False
    fit: CudaFit | None = None
    deadline: float | None = None

    def solve(self, request: PipRequest) -> PipSolution:
        """Solve a request, or raise `Unsolvable`.

        The old pins are tried alone first, which needs no index lookups for them.
        """
        request = request._replace(
            wanted=[line for line in request.wanted if requirement_name(line) not in self.excluded]
        )
        if not request.wanted:
            return {}
        if self.trusts_pins and self.pins and not self.preferred:
            with suppress(Unsolvable):
                return self._solve(_Provider(self, request, only_pins=True))
            log.debug("the old pins alone don't satisfy the requirements")
        return self._solve(_Provider(self, request, only_pins=False))

    def tools(self, requirements: Sequence[str], constraints: Iterable[str] = ()) -> tuple[PyPIPackage, ...]:
        """Solve a source's build requirements, such as setuptools, and return the pins of the wheels to install.

        Packages that are already installed, for example by conda, are left out.
        """
        for line in filter(names_an_address, requirements):
            raise Unsolvable(f"it requires {requirement_name(line)} by an address, which envkiln does not follow")
        solution = replace(self, wheels_only=True).solve(PipRequest(requirements, list(constraints)))
        return tuple(self.pin(chosen) for chosen in solution.values() if not chosen.candidate.is_provided)

    def pin(self, chosen: ResolvedPackage) -> PyPIPackage:
        return self.files.pin(chosen.candidate).model_copy(update={"needs": chosen.needs})

    def listed(self, project: str) -> list[Candidate]:
        """Return a project's candidates from the indexes, newest first, using an old pin's file where there is one."""
        finder, (wheels, sdists) = self.files.finder, self._kinds(project)
        found = finder.candidates(project, self.python, wheels=wheels, sdists=sdists)
        for pin in (pin for pin in self.pins if pin.name == project and self.may_keep(pin)):
            same = next((file for file in finder.files(project) if file.may_be(pin)), None)
            if same or self.trusts_pins:
                kept = candidate_of(pin, same)
                found = [kept if other.version == kept.version else other for other in found]
                # An `exclude_newer` period limits only new choices, so it must not downgrade what a parent has pinned.
                if same and finder.spec.has_a_period and finder.is_too_new(same) and kept not in found:
                    found = sorted([kept, *found], key=lambda one: one.version, reverse=True)
        return found

    def may_keep(self, pin: PyPIPackage) -> bool:
        wheels, sdists = self._kinds(pin.name)
        return wheels and self.python.rank(pin.file) is not None if pin.is_wheel else sdists

    def newest_sdist(self, line: str) -> PyPIPackage | None:
        listed = self.files.finder.candidates(requirement_name(line), self.python, wheels=False, sdists=True)
        sdists = {sdist.version: sdist for sdist in listed if sdist.file and not sdist.file.is_yanked}
        newest = max(Requirement(line).specifier.filter(sdists), default=None)
        return self.files.pin(sdists[newest]) if newest else None

    def _kinds(self, project: str) -> tuple[bool, bool]:
        """Return whether a project's wheels are allowed, and whether its sdists are."""
        if self.wheels_only or project in self.from_sdist:
            return self.wheels_only, not self.wheels_only
        return self.files.finder.allowed_kinds(project)

    def _solve(self, provider: "_Provider") -> PipSolution:
        preferred = {
            name: Version(had.version) for name, had in self.provided.items() if name not in self.not_preferred
        }
        preferred |= {pin.name: Version(pin.version) for pin in self.pins} | dict(self.preferred)
        pins = resolve(provider.request, provider, preferred, self.python, self.files.fetcher.cache)
        pins.pop(CELL_CUDA, None)
        solution = {}
        for name, pin in pins.items():
            candidate = next(candidate for candidate in provider.candidates(name) if candidate.version == pin.version)
            needs = tuple(other for other in pins if name in pins[other].dependents)
            solution[name] = ResolvedPackage(candidate, provider.metadata(candidate), needs)
        return solution

    def effective_metadata(self, candidate: Candidate) -> CoreMetadata:
        """Return a candidate's metadata as uv sees it: with CUDA requirements added, and overrides and exclusions
        applied.
        """
        if candidate.is_provided:
            lines = self.provided[candidate.name].extras if candidate.name in self.provided else []
            extras = set(re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(lines)))
            metadata = CoreMetadata(requires=tuple(lines), extras=tuple(sorted(extras)))
        else:
            metadata = self.read(candidate)
        added = self.fit.requirements_of(candidate, metadata) if self.fit and not candidate.is_provided else ()
        lines = [line for line in (*metadata.requires, *added) if requirement_name(line) not in self.excluded]
        return metadata._replace(requires=tuple(self._without_address(self._overridden(line)) for line in lines))

    def _overridden(self, line: str) -> str:
        """Apply `pip_overrides` to a requirement. Unlike uv's own overrides, this keeps the extras and the marker."""
        name = requirement_name(line)
        own = (Requirement(override) for override in self.overrides if requirement_name(override) == name)
        if overrides := [override for override in own if self.python.applies(override)]:
            with suppress(InvalidRequirement):
                requirement = Requirement(line)
                requirement.url, requirement.specifier = None, asked_versions(name, self.overrides, self.python)
                requirement.extras.update(*(override.extras for override in overrides))
                return str(requirement)
        return line

    def _without_address(self, line: str) -> str:
        """Remove the URL from a package's requirement, because only the matrix may say where code comes from.

        Unless the matrix gives a URL for that project too, the requirement is made unsatisfiable.
        """
        if not (found := _WITH_ADDRESS.fullmatch(line)):
            return line
        return found[1] + ("" if requirement_name(line) in self.directs else f"=={BY_ADDRESS}") + (found[2] or "")


def names_an_address(line: str) -> bool:
    return bool(_WITH_ADDRESS.fullmatch(line))


def candidate_of(pin: PyPIPackage, listed: ListedFile | None = None) -> Candidate:
    file = (listed or ListedFile(pin.file, "", ""))._replace(
        hashes={"sha256": pin.sha256}, size=pin.size, is_yanked=False
    )
    return Candidate(pin.name, Version(pin.version), file)


def asked_versions(project: str, lines: Iterable[str], python: Interpreter) -> SpecifierSet:
    requirements = (Requirement(line) for line in lines if requirement_name(line) == project)
    return SpecifierSet(",".join(str(one.specifier) for one in requirements if python.applies(one)))


class _Provider:
    def __init__(self, solver: PipSolver, request: PipRequest, *, only_pins: bool) -> None:
        self.solver, self.request, self.only_pins = solver, request, only_pins
        self._pins = {pin.name: pin for pin in solver.pins if solver.may_keep(pin)}
        self._requested = set(map(requirement_name, request.wanted))
        self._once, self._count = Once(), itertools.count()
        self._tried: Counter[str] = Counter()

    def candidates(self, project: str) -> Sequence[Candidate]:
        return self._once.get(project, lambda: [self._honouring_hashes(one) for one in self._candidates(project)])

    def _honouring_hashes(self, candidate: Candidate) -> Candidate:
        is_hashed = candidate.is_provided and candidate.name in self.solver.hashed
        listed = self.solver.listed(candidate.name) if is_hashed else ()
        return next((other for other in listed if other.version == candidate.version), candidate)

    def metadata(self, candidate: Candidate) -> CoreMetadata:
        self._tried[candidate.name] += 1
        if next(self._count) > _MOST_CANDIDATES or time.monotonic() > (self.solver.deadline or float("inf")):
            projects = ", ".join(f"{name} ({count})" for name, count in self._tried.most_common(3))
            hint = "give these packages a lower bound, such as NAME>=2.0, so that the solver can name the conflict"
            raise EnvkilnError(f"gave up looking for compatible versions, after trying many of {projects}", hint=hint)
        return self.solver.effective_metadata(candidate)

    def _candidates(self, project: str) -> list[Candidate]:
        solver = self.solver
        if project == CELL_CUDA and solver.fit:
            return [Candidate(project, version) for version in solver.fit.versions]
        if project in solver.directs:
            return [solver.directs[project]]
        if self.only_pins and project in self._pins:
            kept = candidate_of(self._pins[project])
            # The pin may be a build such as +cpu that the spec no longer requests.
            is_unfit = kept.version.local and kept.version not in (one.version for one in self._variants(project))
            return [] if is_unfit else [kept]
        if project not in solver.provided:
            return self._from_indexes(project)
        own = Candidate(project, Version(solver.provided[project].version))
        if self.only_pins and project not in solver.not_preferred:
            return [own]
        if (versions := solver.other_versions(project)) is not None:
            return [own, *(Candidate(project, version) for version in versions if version != own.version)]
        return [own, *(other for other in self._from_indexes(project) if other.version != own.version)]

    def _asked(self, project: str) -> SpecifierSet:
        return asked_versions(project, [*self.request.wanted, *self.request.constraints], self.solver.python)

    def _variants(self, project: str) -> list[Candidate]:
        listed = self.solver.listed(project)
        return self.solver.fit.variants(listed, self._asked(project)) if self.solver.fit else listed

    def _from_indexes(self, project: str) -> list[Candidate]:
        solver, asked, found = self.solver, self._asked(project), self._variants(project)
        if project not in self._requested:
            return found
        allowed = set(asked.filter([candidate.version for candidate in installable(found, solver.python)]))
        if self.only_pins:
            # Offer only the newest version. Otherwise uv might choose an old one just because it fits the pins.
            return [candidate for candidate in found if candidate.version in allowed][:1]
        # Skip sdists from before the project had wheels. They often declare no requirements, so uv would choose them,
        # and they would not build.
        with_wheels = [candidate.version for candidate in found if candidate.is_wheel and candidate.version in allowed]
        return [
            candidate
            for candidate in found
            if candidate.is_wheel or candidate.version >= min(with_wheels, default=candidate.version)
        ]
