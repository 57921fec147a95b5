"""Finds the requirements that a parent's lock doesn't meet, so that a cell that extends it doesn't enforce them.

The parent may have overridden, excluded or relaxed those requirements. Not every lock records that, so they are found
by comparing the requirements with the parent's pins.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.lock.conda.solver import is_met_by, spec_name
from envkiln.lock.environment.limits import limits_of
from envkiln.lock.pip.candidate import Candidate, CoreMetadata
from envkiln.lock.pip.solver import PipSolver
from envkiln.model.channels import channels_by_name
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.inherited_settings import versioned
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import any_version, requirement_name
from envkiln.spec.line_edits import LineEdit
from envkiln.spec.needs import is_within


class UnmetRequirements:
    def __init__(self, cell: Cell, theirs: Lock, pip: PipSolver) -> None:
        self._cell, self._theirs, self._pip = cell, theirs, pip
        self._conda = {package.name: package.version for package in theirs.conda}
        self._python = replace(pip.python, version=self._conda.get("python", pip.python.version))
        self._versions: dict[str, str | None] = {
            **{one.name: one.version for one in theirs.provided},
            **{wheel.name: wheel.version for wheel in theirs.pypi},
            **{canonicalize_name(one.name): (one.sdist or one).version for one in theirs.all_sources},
        }

    def allows(self, line: str) -> bool:
        """Return whether the requirement `line` accepts the parent's version. Return True if the parent lacks the
        project.
        """
        version = self._versions.get(requirement_name(line))
        return not version or is_within(version, Requirement(line))

    def edits(self) -> Iterator[LineEdit]:
        """Yield spec edits that relax or remove each inherited requirement which the parent's pins violate."""
        cell = self._cell
        channels, packages = channels_by_name(cell.spec.channels), {one.name: one for one in self._theirs.conda}
        for line in filter(cell.inherits, cell.spec.conda):
            channel, _, plain = line.rpartition("::")
            if not ((package := packages.get(spec_name(line))) and is_met_by(line, package)):
                yield LineEdit("conda", line, None)
            elif channel and channel not in channels:
                yield LineEdit("conda", line, Text(plain, line.origin))
        for line in set(cell.spec.pip.wanted).difference(self._own_lines):
            if requirement_name(line) not in self._versions:
                yield LineEdit("pip", line, None)
            elif not self.allows(line):
                yield LineEdit("pip", line, Text(any_version(line), line.origin))

    def limits(self) -> frozenset[str]:
        """Return envkiln's own version limits (from needs.yaml) that the parent's pins violate."""
        versions = self._conda | {name: version for name, version in self._versions.items() if version}
        found = (limit.spec for limit in limits_of(self._cell.folder.needs, versions))
        has = ((spec, versions.get(requirement_name(spec))) for spec in found)
        return frozenset(spec for spec, version in has if version and not is_within(version, Requirement(spec)))

    def solver(self, pinned: Collection[Candidate]) -> PipSolver:
        """Return a pip solver that tolerates the unmet dependencies in the parent's lock.

        If one of the parent's packages (`pinned`) requires a project that the parent lacks, or has in another version,
        the solver ignores that requirement, unless the cell's own lines ask for that project or version.
        """
        with ThreadPoolExecutor(16) as pool:
            requires = dict(pool.map(lambda one: (one.name, self._pip.read(one).requires), pinned))
        chosen, named = versioned(self._own_lines), {*map(requirement_name, self._own_lines), *self._pip.directs}
        absent, relaxed = set(), defaultdict(set)
        for project, line in self._in_effect(requires):
            if (name := requirement_name(line)) not in self._versions:
                absent.add(name)
            elif not (self.allows(line) or name in chosen):
                relaxed[project, self._versions[project]].add(line)

        def read(candidate: Candidate) -> CoreMetadata:
            metadata, lines = self._pip.read(candidate), relaxed.get((candidate.name, str(candidate.version)), set())
            return metadata._replace(
                requires=tuple(any_version(one) if one in lines else one for one in metadata.requires)
            )

        return replace(self._pip, read=read, excluded=self._pip.excluded | (absent - named))

    @property
    def _own_lines(self) -> list[Text]:
        return [line for line in self._cell.spec.pip.wanted if not self._cell.inherits(line)]

    def _in_effect(self, requires: dict[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
        """Yield (project, requirement) for each dependency of the parent's pip packages, including requested extras.

        `requires` has each project's `Requires-Dist` lines.
        """
        inherited = filter(self._cell.inherits, self._cell.spec.pip.wanted)
        pending = [(project, "") for project in requires]
        pending += (pair for _, requirement in self._applying(inherited, "") for pair in _extras_of(requirement))
        for project, extra in pending:
            for line, requirement in self._applying(requires.get(project, ()), extra):
                pending += [pair for pair in _extras_of(requirement) if pair not in pending]
                yield project, line

    def _applying(self, lines: Iterable[str], extra: str) -> Iterator[tuple[str, Requirement]]:
        for line in lines:
            with suppress(InvalidRequirement):
                if self._python.applies(requirement := Requirement(line), extra):
                    yield line, requirement


def _extras_of(requirement: Requirement) -> list[tuple[str, str]]:
    return [(canonicalize_name(requirement.name), extra) for extra in sorted(requirement.extras)]
