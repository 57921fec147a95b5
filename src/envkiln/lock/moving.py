"""Moves individual pins of a current lock to chosen versions, within the cell's requirements.

`lock --fix` uses this.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import rattler
from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envkiln.base.errors import InputError
from envkiln.lock.conda.solver import admits, limits_on, spec_name
from envkiln.lock.environment.resolver import Solvers
from envkiln.lock.locker import Locker
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.solvers import SolveSetup
from envkiln.lock.staleness.request import Update
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name

Manager = Literal["conda", "pip"]


class Blocked(Exception):
    """The error for a pin that `lock --fix` can't change to the wanted version. Its message says what prevents that."""


@dataclass(frozen=True)
class WantedVersions:
    """The versions of one package that `lock --fix` would accept, lowest first."""

    manager: Manager
    name: str
    versions: tuple[str, ...]
    project: str | None = None
    """The Python distribution that the conda package provides. A wheel of an older version must not replace it."""

    @property
    def conda_limits(self) -> list[str]:
        return [f"{self.name} {'|'.join(f'=={one}' for one in self.versions)}"] if self.manager == "conda" else []

    def pip_limits(self, others: Sequence[str]) -> list[str]:
        if self.manager == "conda":
            return [f"{self.project}>={self.versions[0]}"] if self.project else []
        skipped = (f",!={one}" for one in others if one not in self.versions)
        return [f"{self.name}>={self.versions[0]}{''.join(skipped)}"]


@dataclass
class PinMover:
    locker: Locker
    cell: Cell
    start: Lock

    def later_versions(self, manager: Manager, name: str) -> list[str]:
        """Return a package's available versions after the locked one, lowest first, without pre-releases."""
        return self._later(manager, name, self._solvers)

    def too_new_versions(self, manager: Manager, name: str) -> list[str]:
        """Return a package's later versions that are ruled out only by `exclude_newer`."""
        if not self.cell.spec.exclude_newer:
            return []
        conda, pip = self._solvers.conda, self._solvers.pip
        finder = replace(pip.files.finder, spec=replace(self.cell.spec, exclude_newer=None))
        unlimited = replace(
            self._solvers, conda=replace(conda, cutoff=None), pip=replace(pip, files=replace(pip.files, finder=finder))
        )
        allowed = self.later_versions(manager, name)
        return [version for version in self._later(manager, name, unlimited) if version not in allowed]

    def _later(self, manager: Manager, name: str, solvers: Solvers) -> list[str]:
        now = _versions(self.start).get((manager, name))
        if not now:
            return []
        if manager == "conda":
            listed = {str(record.version) for record in solvers.conda.builds_of([name]).get(name, ())}
            later = (one for one in listed if rattler.Version(one) > rattler.Version(now) and not _is_prerelease(one))
            return sorted(later, key=rattler.Version)
        offered = (one.version for one in solvers.pip.listed(name) if not (one.file and one.file.is_yanked))
        # Drop local suffixes such as +cu124, because the solver chooses among those builds.
        releases = sorted({Version(one.public) for one in offered if not one.is_prerelease})
        return [str(one) for one in releases if one > Version(now)]

    def can_move(self, manager: Manager, name: str) -> bool:
        """Return whether `lock --fix` can change a package's version. It can't for one from a URL or the base image."""
        return (manager, name) in _versions(self.start)

    def objection(self, manager: Manager, name: str, version: str) -> str | None:
        """Return the cell's requirement that rules out this version and allows the locked one, or None."""
        now = _versions(self.start).get((manager, name))
        for line, allows in _bounds(self.cell, self.start, manager, name, self._solvers.pip.python):
            if not allows(version) and (not now or allows(now)):
                return line
        return None

    def moved(self, lock: Lock, targets: Sequence[WantedVersions], update: Update) -> Lock:
        """Solve the lock again with each package in `targets` at one of its wanted versions, and return the new lock.

        Raise `Blocked` if that is impossible. The last target is the new change, and the others were made earlier.
        """
        conda = tuple(spec for target in targets for spec in target.conda_limits)
        pip = tuple(line for one in targets for line in one.pip_limits(self.later_versions("pip", one.name)))
        try:
            new = self.locker.solved(self.cell, lock, Update(False, update.packages, update.debs, conda, pip))
        except InputError as error:
            raise Blocked(next(self._blockers(lock, targets), None) or error.cause.partition("\n")[0]) from None
        if new.from_pypi != lock.from_pypi:
            raise Blocked("the framework would have to come from PyPI; allow that with `from_pypi`")
        # A solve may loosen the requirements of an imported file, so check the new versions against them.
        for (manager, name), version in _versions(new).items() - _versions(lock).items():
            if line := self.objection(manager, name, version):
                raise Blocked(f"it needs {name} {version}, which conflicts with {line}")
        return new

    def _blockers(self, lock: Lock, targets: Sequence[WantedVersions]) -> Iterator[str]:
        for target in (target for target in targets[-1:] if target.manager == "conda"):
            for package in lock.conda:
                for limit in limits_on(target.name, package):
                    if not any(admits(limit, version) for version in target.versions):
                        yield f"{package.name} {package.version} needs {limit}, and no less strict build fits the cell"

    @cached_property
    def _solvers(self) -> Solvers:
        return SolveSetup(
            self.cell, self.start, Update(), self.locker.cache, self.locker.reporter, self.locker.once
        ).solvers


def _versions(lock: Lock) -> dict[tuple[Manager, str], str]:
    of_pip = [*(pin for pin in lock.pypi if not pin.asked), *(one.sdist for one in lock.sources if one.sdist)]
    return {
        **{("conda", package.name): package.version for package in lock.conda if not package.replaced_by},
        **{("pip", pin.name): pin.version for pin in of_pip},
    }


def _bounds(
    cell: Cell, lock: Lock, manager: Manager, name: str, python: Interpreter
) -> Iterator[tuple[str, Callable[[str], bool]]]:
    """Yield the cell's version limits on a package, each as its text with its location, and a test for a version."""
    projects = {one.name for one in lock.provided if one.by == name} if manager == "conda" else {name}
    axes = {"python": ("python", cell.python)} | {
        package: (axis, version)
        for axis, version in cell.frameworks.items()
        for package in (frameworks()[axis].conda, frameworks()[axis].distribution)
    }
    for axis, version in {axes[one] for one in (name, *projects) if one in axes}:
        yield f"`{axis}: {version}` at {version.origin}", partial(admits, f"any ={version}")
    for line in (*cell.spec.conda, *cell.spec.conda_constraints) if manager == "conda" else ():
        if spec_name(line) == name:
            yield f"`{line}` at {line.origin}", partial(admits, line)
    for line in (*cell.spec.pip.wanted, *cell.spec.pip.constraints, *cell.spec.pip_overrides):
        if requirement_name(line) in projects and python.applies(Requirement(line)):
            yield f"`{line}` at {line.origin}", partial(Requirement(line).specifier.contains, prereleases=True)


def _is_prerelease(version: str) -> bool:
    """Return whether a conda version is a pre-release. A final letter, as in OpenSSL's 1.1.1a, doesn't mark one."""
    try:
        return Version(version).is_prerelease and not version[-1].isalpha()
    except InvalidVersion:
        return False
