"""The conda part of an environment.

Requested conda packages are kept, but their dependencies may change to suit pip.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from envkiln.base.log import log
from envkiln.lock.conda.provided import Provided, is_large, provided_by
from envkiln.lock.conda.solver import CondaSolver, admits, limits_on, spec_name
from envkiln.lock.environment.conda_request import (
    ANY_PYTHON,
    CONDA_COMMAND,
    CondaRequest,
    python_request,
    requested,
    try_solve,
)
from envkiln.lock.environment.conflicts import CondaConflict
from envkiln.lock.environment.inherited import ParentConstraints
from envkiln.lock.holding.conda_holds import CondaHold, conda_holds
from envkiln.lock.holding.policy import HoldBackPolicy, is_own_lock
from envkiln.model.facts import frameworks, holding_facts
from envkiln.model.lock import CondaPackage, Lock
from envkiln.spec.cell import Cell
from envkiln.store.fetch.fetcher import Fetcher


class CondaEnvironment:
    def __init__(
        self,
        cell: Cell,
        solver: CondaSolver,
        old: Lock,
        fetcher: Fetcher,
        parent: ParentConstraints,
        limits: Iterable[CondaRequest] = (),
    ) -> None:
        self._cell, self._solver, self._old, self._fetcher = cell, solver, old, fetcher
        self._requested = [*parent.conda, *requested(cell)]
        self.limits = list(limits)
        self._held = set(parent.conda_names)
        """The conda dependencies that no wheel may replace, because other packages need conda's build."""
        self._unsatisfiable: list[str] = []
        """The specs that pip's solution wanted and conda could not satisfy."""
        self.companions: dict[str, CondaRequest] = {}
        """The pip requirements, such as torchvision, that come from conda to match conda's build of their framework.

        The keys are project names.
        """
        self.has_cli = cell.spec.conda_cli and not cell.spec.base_python
        self.is_cli_apart = self.has_cli and bool(old.conda_cli)
        self.packages: tuple[CondaPackage, ...] = ()
        self._provided: dict[str, Provided] | None = None
        self._whole: set[str] = set()
        self.holds: dict[CondaHold, CondaRequest] = {}
        self._solve()
        self._hold_back()

    @property
    def provided(self) -> dict[str, Provided]:
        if self._provided is None:
            self._provided = provided_by(self.packages, self._fetcher, self._whole)
        return self._provided

    @property
    def specs(self) -> list[str]:
        return [spec for request in self._requests() for spec in (*request.specs, *request.constraints)]

    def read_whole(self, projects: Iterable[str]) -> bool:
        """Arrange to download these projects' large conda packages in full, and return whether any was not already.

        Normally only a large package's file list is fetched, which doesn't show the Python project's extras.
        """
        names = {self.provided[project].by for project in projects if project in self.provided}
        if unread := {name for name in names - self._whole if is_large(self._package(name))}:
            self._whole, self._provided = self._whole | unread, None
        return bool(unread)

    def limit(self, limits: Iterable[CondaRequest]) -> None:
        self.limits += limits
        self._solve()

    def try_limit(self, limits: Sequence[CondaRequest]) -> bool:
        packages = try_solve(self._solver, [*self._requests(), *limits])
        log.debug("conda %s meet %s", "can't" if packages is None else "can", [limit.label for limit in limits])
        if packages is not None:
            self.limits += limits
            self.packages, self._provided = packages, None
        return packages is not None

    def _hold_back(self) -> None:
        """Downgrade the conda dependencies of an old requested package to versions from that package's time.

        Other requested packages and the old lock's pins are not downgraded.
        """
        kept = {package.name for package in self._old.conda} if is_own_lock(self._cell, self._old) else set()
        holds = [
            hold
            for hold in conda_holds(HoldBackPolicy(self._cell), self.packages, self._solver)
            if hold.name not in kept
        ]
        asked = {spec_name(spec) for request in self._requests() for spec in request.specs}
        firm = {*asked, *kept, *holding_facts().always_new} - {hold.name for hold in holds}
        floors = tuple(f"{one.name} >={one.version}" for one in self.packages if one.name in firm)
        self._hold(holds, CondaRequest("what is not held back", (), None, floors))

    def _hold(self, holds: Sequence[CondaHold], floors: CondaRequest) -> None:
        """Solve conda's packages with as many of the `holds` (limits that keep a package old) as can be satisfied.

        After a failure, each half of the list is tried separately. `floors` keeps other packages from being downgraded.
        """
        requests = {hold: CondaRequest(hold.spec, (), None, (hold.spec,)) for hold in holds}
        if holds and (packages := try_solve(self._solver, [*self._requests(), floors, *requests.values()])):
            self.holds |= requests
            self.packages, self._provided = packages, None
        elif len(holds) > 1:
            self._hold(holds[: len(holds) // 2], floors)
            self._hold(holds[len(holds) // 2 :], floors)
        elif holds and holds[0].wider_bound:
            self._hold([holds[0]._replace(bound=holds[0].wider_bound, wider_bound="")], floors)

    def adopt(self, project: str, versions: str, package: str | None = None) -> bool:
        """Try to install a pip project from conda instead, and return whether that worked.

        `package` is conda's name for the project, if known.
        """
        for name in [package] if package else dict.fromkeys([project, project.replace("-", "_")]):
            companion = CondaRequest(f"{name} from conda, like its framework", (f"{name}{versions}",))
            packages = try_solve(self._solver, [*self._requests(), companion])
            if packages and project in (provided := provided_by(packages, self._fetcher, self._whole)):
                self.companions[project], self.packages, self._provided = companion, packages, provided
                return True
        return False

    def keep_companions(self, projects: Collection[str]) -> bool:
        """Stop taking from conda any framework add-on, such as torchvision, that is not in `projects`.

        Return whether any was dropped.
        """
        before, self.companions = (
            self.companions,
            {name: one for name, one in self.companions.items() if name in projects},
        )
        if before != self.companions:
            self._solve()
        return before != self.companions

    def other_versions(self, project: str) -> list[Version] | None:
        """Return the versions of a project that conda could provide, or None if a wheel may replace conda's package."""
        had = self.provided[project]
        if not self.is_held(project):
            return None
        if not _is_same(self._package(had.by).version, had.version):
            return []
        holds = {hold.spec for hold in self.holds}
        own = [spec for spec in self.specs if spec_name(spec) == had.by and spec not in holds]
        beyond = [spec for spec in self._unsatisfiable if spec_name(spec) == had.by]
        listed = {str(record.version) for record in self._solver.builds_of([had.by]).get(had.by, ())}
        allowed = (
            one
            for one in listed
            if all(admits(spec, one) for spec in own) and not any(admits(spec, one) for spec in beyond)
        )
        return sorted(set(_parsed(allowed)), reverse=True)

    def is_held(self, project: str) -> bool:
        by = self.provided[project].by
        asked = {spec_name(spec) for spec in self._cell.spec.conda}
        return by in asked or by in self._held or not self.may_be_replaced(project)

    def may_be_replaced(self, project: str) -> bool:
        """Return whether a wheel of the same version would work as well as conda's package."""
        by = self.provided[project].by
        of_frameworks = {name for one in frameworks().values() for name in (one.conda, one.variant, *one.packages)}
        provides_more = Counter(one.by for one in self.provided.values())[by] > 1
        return not (by in of_frameworks or project in self.companions or provides_more)

    def conflict_with(self, package: str, version: Version) -> str | None:
        """Return a conda requirement or package that conflicts with this version of `package`, or None."""
        lines = (line for line in self._cell.spec.conda if spec_name(line) == package)
        typed = next((line for line in lines if not admits(line, version.public)), None)
        project = next(name for name, one in self.provided.items() if one.by == package)
        return typed or next(self._conflicting_packages(project, version), None)

    def only_for_the_cli(self) -> set[str]:
        """Return the names of the packages that only the conda command needs."""
        specs = (spec for request in self._requests() if request is not CONDA_COMMAND for spec in request.specs)
        return {package.name for package in self.packages} - self._with_their_needs(specs)

    def features_allow(self, project: str, version: Version) -> bool:
        """Return whether the features' conda packages are compatible with this version of a project."""
        lines = self._cell.spec.conda
        of_features = set(lines).difference(HoldBackPolicy(self._cell).own(lines))
        return not of_features or self._with_their_needs(of_features).isdisjoint(
            self._conflicting_packages(project, version)
        )

    def _with_their_needs(self, specs: Iterable[str]) -> set[str]:
        by_name = {package.name: package for package in self.packages}
        needed = [name for name in map(spec_name, specs) if name in by_name]
        for name in needed:
            needed += (other for other in by_name[name].needs if other in by_name and other not in needed)
        return set(needed)

    def adjust_to_pip(self, chosen: Mapping[str, Version], given_by_address: Collection[str]) -> bool:
        """Adjust conda's packages to the versions that pip's solver chose instead of conda's.

        Return whether pip must solve again. False means that pip's wheels can simply replace conda's packages.
        """
        later = {self.provided[name].by for name in chosen if chosen[name] > Version(self.provided[name].version)}
        if any(hold.name in later for hold in self.holds):
            self.holds = {hold: request for hold, request in self.holds.items() if hold.name not in later}
            self._solve()
            return True
        cli = self.only_for_the_cli()
        conflicting = {
            project: set(self._conflicting_packages(project, version)) for project, version in chosen.items()
        }
        if any(cli & names for names in conflicting.values()):
            log.debug(
                "the conda command gets its own environment, because of %s",
                [project for project in chosen if cli & conflicting[project]],
            )
            self.is_cli_apart = True
            self._solve()
            return True
        if held := [project for project in chosen if self.is_held(project)]:
            self._move_towards(held[0], chosen[held[0]])
            return True
        replaced_before = {package.replaced_by for package in self._old.conda}
        movable = [
            project
            for project in chosen
            if project not in given_by_address and (conflicting[project] or project not in replaced_before)
        ]
        if self._move_exactly({self.provided[project].by: chosen[project].public for project in movable}):
            return True
        self._held |= {self.provided[project].by for project in chosen if conflicting[project]}
        return any(conflicting.values())

    def cli_apart(self, kept: Sequence[CondaPackage]) -> tuple[CondaPackage, ...]:
        if not self.is_cli_apart:
            return ()
        pythons = [python_request(self._cell), ANY_PYTHON]
        if any(package.name == "python" and not admits(pythons[0].specs[0], package.version) for package in kept):
            pythons.reverse()
        shared = {package.name: package for package in (*self.packages, *kept)}
        solver = replace(self._solver, cuda=None, preferred=list(shared.values()))
        for python in pythons:
            if packages := try_solve(solver, [python, CONDA_COMMAND]):
                return packages
        raise CondaConflict([python_request(self._cell), CONDA_COMMAND])

    def _requests(self) -> list[CondaRequest]:
        cli = [CONDA_COMMAND] if self.has_cli and not self.is_cli_apart else []
        return [*self._requested, *cli, *self.companions.values(), *self.limits, *self.holds.values()]

    def _solve(self) -> None:
        packages = try_solve(self._solver, self._requests()) if any(one.specs for one in self._requested) else ()
        if packages is None and self.holds:
            self.holds = {}
            packages = try_solve(self._solver, self._requests())
        if packages is None and self.has_cli and not self.is_cli_apart:
            self.is_cli_apart = True
            packages = try_solve(self._solver, self._requests())
        if packages is None:
            raise CondaConflict(self._requests())
        self.packages, self._provided = packages, None

    def _package(self, name: str) -> CondaPackage:
        return next(package for package in self.packages if package.name == name)

    def _conflicting_packages(self, project: str, version: Version) -> Iterator[str]:
        by = self.provided[project].by
        for package in self.packages:
            if not all(admits(spec, version.public) for spec in limits_on(by, package)):
                yield package.name

    def _move_towards(self, project: str, wanted: Version) -> None:
        had = self.provided[project]
        versions = f"<={wanted.public}" if wanted < Version(had.version) else f">{self._package(had.by).version}"
        spec = f"{had.by} {versions}"
        if not self.try_limit([CondaRequest(f"{project}{versions}, for the pip requirements", (), None, (spec,))]):
            self._unsatisfiable.append(spec)

    def _move_exactly(self, versions: Mapping[str, str]) -> bool:
        builds = self._solver.builds_of(versions) if versions else {}
        specs = [
            f"{name} =={version}"
            for name, version in versions.items()
            if any(_is_same(str(record.version), version) for record in builds.get(name, ()))
        ]
        limits = [
            CondaRequest(f"{spec}, for the pip requirements", (), None, (spec,))
            for spec in specs
            if spec not in self.specs
        ]
        return bool(limits) and self.try_limit(limits)


def _parsed(versions: Iterable[str]) -> Iterator[Version]:
    for version in versions:
        with suppress(InvalidVersion):
            yield Version(version)


def _is_same(one: str, other: str) -> bool:
    parsed = [Version(version.public) for version in _parsed([one, other])]
    return len(parsed) == 2 and parsed[0] == parsed[1]
