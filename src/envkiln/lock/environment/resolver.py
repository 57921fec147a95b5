"""Makes one attempt to resolve a Python environment. conda solves first and pip adds the rest, until both agree."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.version import Version

from envkiln.base.log import log
from envkiln.base.versions import series
from envkiln.cuda.packages import is_cuda_package, wheel_cuda_major
from envkiln.lock.conda.provided import Provided
from envkiln.lock.conda.solver import CondaSolver
from envkiln.lock.environment.ceilings import ceiling_over
from envkiln.lock.environment.conda_environment import CondaEnvironment
from envkiln.lock.environment.conda_request import CondaRequest
from envkiln.lock.environment.conflicts import AbiConflict, CondaConflict, PipConflict
from envkiln.lock.environment.gpu_libraries import GpuLibraries
from envkiln.lock.environment.inherited import ParentConstraints
from envkiln.lock.environment.limits import UnstatedLimit, limits_of
from envkiln.lock.holding.pip_holds import PipHolds
from envkiln.lock.holding.policy import HoldBackPolicy, is_own_lock
from envkiln.lock.holding.survey import SolutionSurvey
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.explanation import PipExplanation
from envkiln.lock.pip.fit import CELL_CUDA, CudaFit
from envkiln.lock.pip.reader import MetadataReader
from envkiln.lock.pip.solver import PipSolution, PipSolver
from envkiln.lock.pip.uv import PipRequest, PipUnsolvable
from envkiln.lock.pip.wheels import Linkage, linkage_of
from envkiln.lock.staleness.request import Update
from envkiln.lock.system.base_image import BaseImage
from envkiln.model.facts import framework_of, frameworks
from envkiln.model.lock import CondaPackage, Distribution, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT
from envkiln.spec.language.requirements import any_version, requirement_name
from envkiln.spec.pip_sources import may_take_cpu_build


@dataclass(frozen=True)
class Solvers:
    conda: CondaSolver
    pip: PipSolver
    base: BaseImage | None
    old: Lock
    """The old lock, reduced to the pins that should be kept."""
    reader: MetadataReader
    parent: ParentConstraints = field(default_factory=ParentConstraints)
    update: Update = field(default_factory=Update)


def may_move_to_pypi(cell: Cell, framework: str) -> bool:
    is_inherited = cell.extends and cell.extends.record.axes[framework] != ABSENT
    return framework in cell.frameworks and not (
        framework in cell.spec.from_pypi or cell.spec.base_python or is_inherited
    )


class EnvironmentResolver:
    def __init__(self, cell: Cell, solvers: Solvers) -> None:
        self.cell, self.solvers = cell, solvers
        self.wanted = [*_framework_requirements(cell), *cell.spec.pip.wanted]
        self.wanted += (line for line in cell.spec.pip_dependencies_of if line not in solvers.parent.met)
        self.wanted += (one.direct.as_requirement(name) for name, one in solvers.pip.directs.items() if one.direct)
        self.requested = frozenset(map(requirement_name, self.wanted))
        hashes = cell.spec.pip.hashes.items()
        self.hashes = {line: allowed for line, allowed in hashes if solvers.pip.python.applies(Requirement(line))}
        self._has_tried_cpu_build = False
        self._start()

    def _start(self) -> None:
        cell, solvers = self.cell, self.solvers
        conda = replace(solvers.conda, cuda=cell.cuda)
        limits = (CondaRequest(spec, (), None, (spec,)) for spec in solvers.update.conda_limits)
        self.conda = CondaEnvironment(cell, conda, solvers.old, solvers.pip.files.fetcher, solvers.parent, limits)
        self.fit = CudaFit(cell.cuda, cell.platform, self.requested, lambda: solvers.pip.listed("torch"))
        self.pip = replace(solvers.pip, fit=self.fit, overrides=cell.spec.pip_overrides)
        self.gpu_libraries = GpuLibraries(self, solvers.base)
        self.solution: PipSolution = {}
        self.holds = PipHolds()
        self.cli_apart: tuple[CondaPackage, ...] = ()
        self.unstated: list[UnstatedLimit] = []
        self.waived_limits: list[UnstatedLimit] = []
        self.overruled: list[Text] = []
        """The user's requirements whose versions were replaced by `pip_overrides`."""
        self.cuda_extra: str | None = None
        """The requirement, such as jax[cuda12], that adds CUDA libraries to a framework which was installed without
        them.
        """
        self._has_tried_cuda_extra = False
        self.ceilings: dict[str, Version] = {}
        """The newest version of each framework that fits the cell's CUDA."""
        self.cpu_build: str | None = None
        """The framework project that comes from conda, because its wheel would bring CUDA into a CPU cell."""
        self.checked_before_cpu_build: set[str] = set()
        """The projects whose wheels passed the `--hash` check before conda's CPU build was chosen."""
        self._reuse_old_companions()

    @property
    def provided(self) -> Mapping[str, Provided]:
        parent = self.solvers.parent
        if self.solvers.base and self.cell.spec.base_python:
            return {**self.solvers.base.provided, **parent.built}
        return (
            {**self.conda.provided, **parent.built}
            if self.wanted or self.cell.spec.sources or self.cell.extends
            else {}
        )

    @property
    def versions(self) -> dict[str, Version]:
        """Return the version of every Python distribution in the image."""
        provided = {name: Version(one.version) for name, one in self.provided.items()}
        return provided | {name: chosen.candidate.version for name, chosen in self.solution.items()}

    @property
    def installed(self) -> PipSolution:
        """Return the packages that pip installs, without those that conda, the base image or the parent provides."""
        return {name: chosen for name, chosen in self.solution.items() if not chosen.candidate.is_provided}

    def solve_once(self) -> bool:
        """Solve pip's requirements on top of conda's packages. Return True if done, or False to be called again.

        Some facts are too expensive to look up for every candidate, such as what a wheel links to. They are looked up
        for the chosen packages only, and another solve is needed if they change the solvers' input.
        """
        try:
            return self._refined_once()
        except (CondaConflict, AbiConflict):
            if not (self._give_up_cpu_build() or self.holds.give_up()):
                raise
            return False

    def _refined_once(self) -> bool:
        refinements = (
            self._take_cpu_build,
            self._add_unstated_limits,
            self._require_inherited_builds,
            self._move_conda_for_pip,
            self._read_extras_of_large_packages,
            self._follow_linked_libraries,
            self._add_cuda_extra,
            self._drop_unused_companions,
            self._add_cuda_upper_bounds,
            self._hold_back,
            self.gpu_libraries.add_missing,
        )
        self.solution = {}
        if self._add_unstated_limits():
            return False
        try:
            self.solution = self._solve_pip()
        except PipUnsolvable as error:
            raise PipConflict(error.explanation) from None
        if any(refine() for refine in refinements):
            return False
        self.cli_apart = self.conda.cli_apart(self.solvers.old.conda_cli)
        return True

    def drop_a_constraint(self, conflict: PipExplanation) -> bool:
        """Drop one constraint after a pip conflict, so that the solve can be retried. Return False if none can go.

        Only a constraint that envkiln itself added, or a requirement that `pip_overrides` contradicts, is dropped.
        """
        spec, involved = self.cell.spec, conflict.projects
        overridden = involved.intersection(map(requirement_name, spec.pip_overrides))
        own = (line for line in (*spec.pip.wanted, *spec.pip.constraints) if requirement_name(line) in overridden)
        own = (line for line in own if line != any_version(line) and line not in (*spec.pip_overrides, *self.overruled))
        optional = (limit for limit in self.unstated if limit.optional and requirement_name(limit.spec) in involved)
        inferred = (name for name, _ in self.fit.linkages if name in involved and self.fit.is_inferred(name))
        if self.holds.relax_one_limit(involved, self.provided):
            return True
        if lines := list(own):
            self.overruled += lines
        elif self.cuda_extra:
            self.cuda_extra = None
        elif limit := next(optional, None):
            self.unstated.remove(limit)
            self.waived_limits.append(limit)
        elif project := next(inferred, None):
            self.fit.waived.add(project)
        else:
            return self._give_up_cpu_build() or self.holds.give_up()
        return True

    def _solve_pip(self) -> PipSolution:
        spec = self.cell.spec
        self.pip = replace(self.pip, provided=self.provided)
        if not spec.base_python:
            python = next(package.version for package in self.conda.packages if package.name == "python")
            # If the user requests a package from pip, don't prefer an older version just because the conda command
            # brought it.
            cli, known = self.conda.only_for_the_cli(), {one.name for one in self.solvers.old.provided}
            not_preferred = frozenset(
                name for name in self.requested - known if name in self.provided and self.provided[name].by in cli
            )
            interpreter = replace(self.pip.python, version=python)
            self.pip = replace(
                self.pip, python=interpreter, other_versions=self._other_versions, not_preferred=not_preferred
            )
            of_conda = self.provided.keys() - self.solvers.parent.built.keys()
            # An old wheel pin must not override a package that is now requested from conda.
            pins = [pin for pin in self.pip.pins if not (pin.name in of_conda and self.conda.is_held(pin.name))]
            hashed = of_conda.intersection(map(requirement_name, self.hashes))
            swapped = filter(self.conda.may_be_replaced, hashed) if self.cell.rules.imports.checks_every_hash else ()
            self.pip = replace(self.pip, pins=pins, hashed=frozenset(swapped))
        wanted = [any_version(line) if line in self.overruled else line for line in self.wanted]
        wanted += (*filter(None, [self.cuda_extra]), *self.solvers.parent.pip)
        holds = self.holds.constraints(self.provided)
        # Constraints only affect what is requested, so also request conda's packages that these lines limit.
        everywhere = [*self._own_limits, *(str(limit) for limit in holds if limit.kind == "undeclared")]
        wanted += (line for line in everywhere if requirement_name(line) in self.provided and not spec.base_python)
        request = PipRequest(wanted, [*self._limits, *map(str, holds)], spec.pip.allows_prereleases)
        return replace(self.pip, preferred=self.holds.preferred).solve(request)

    @property
    def _own_limits(self) -> list[str]:
        spec = self.cell.spec
        return [*(line for line in spec.pip.constraints if line not in self.overruled), *spec.pip_overrides]

    @property
    def _limits(self) -> list[str]:
        return [
            *self._own_limits,
            *self.solvers.parent.pip_limits,
            *(limit.spec for limit in self.unstated),
            *self.solvers.update.pip_limits,
            *(f"{name}<={version}" for name, version in self.ceilings.items()),
        ]

    def _hold_back(self) -> bool:
        """Limit the dependencies of old packages to versions from the same period. Return whether pip must solve again.

        This runs after the other adjustments that choose versions, so that it starts from the cell's normal solution.
        """
        old, parent = self.solvers.old, self.solvers.parent
        pins: list[Distribution | PyPIPackage] = [*old.provided, *self.solvers.pip.pins]
        before = {pin.name: Version(pin.version) for pin in pins if is_own_lock(self.cell, old)}
        survey = SolutionSurvey(
            HoldBackPolicy(self.cell),
            self.pip,
            self.solution,
            [line for line in self.wanted if line not in self.overruled],
            self._limits,
            kept={*before, *parent.pip, *parent.built},
            versions_before=before,
            is_allowed=self.conda.features_allow,
        )
        return self.holds.refine(survey)

    def _other_versions(self, project: str) -> list[Version] | None:
        return [] if project in self.solvers.parent.built else self.conda.other_versions(project)

    def _add_unstated_limits(self) -> bool:
        versions = {package.name: package.version for package in self.conda.packages}
        versions |= {name: str(chosen.candidate.version) for name, chosen in self.installed.items()}
        known = {limit.spec for limit in (*self.unstated, *self.waived_limits)} | self.solvers.parent.waived_limits
        new = [
            limit
            for limit in limits_of(self.cell.folder.needs, versions, self.cell.spec.pip_overrides)
            if limit.spec not in known
        ]
        if new:
            log.debug("solving again, for %s", ", ".join(map(str, new)))
            self.unstated += new
            self.conda.limit(CondaRequest(str(limit), (), None, (limit.spec,)) for limit in new if not limit.optional)
        return bool(new)

    @property
    def shadowed(self) -> dict[str, str]:
        """Return the conda packages whose Python project the parent has replaced with its own build.

        The result maps each conda package's name to the project's name.
        """
        built = self.solvers.parent.built
        return {one.by: name for name, one in self.conda.provided.items() if name in built} if built else {}

    def _require_inherited_builds(self) -> None:
        for package, project in self.shadowed.items():
            had = self.solvers.parent.built[project]
            if conflicting := self.conda.conflict_with(package, Version(had.version)):
                cause = f"inherits its own build of {project} {had.version}, but {conflicting} needs another version"
                raise self.cell.error(
                    cause, hint="install the conflicting package with `pip` instead, or remove it", at=conflicting
                )

    def _move_conda_for_pip(self) -> bool:
        differing = {
            name: chosen.candidate.version
            for name, chosen in self.solution.items()
            if name in self.provided and chosen.candidate != Candidate(name, Version(self.provided[name].version))
            if not (name in self.pip.hashed and chosen.candidate.version == Version(self.provided[name].version))
        }
        for name in differing.keys() & self.pip.directs.keys():
            if self.cell.spec.base_python or self.conda.is_held(name):
                text = f"you require {name} from an address, but the cell already gets it from conda or its base"
                raise PipConflict(PipExplanation(text, frozenset([name]), frozenset([name])))
        return bool(differing) and self.conda.adjust_to_pip(differing, self.pip.directs)

    def _read_extras_of_large_packages(self) -> bool:
        lines = [*self.wanted, *(line for chosen in self.solution.values() for line in chosen.metadata.requires)]
        named = {requirement_name(line) for line in lines if re.match(r"[\w.-]+\s*\[", line)}
        named -= self.solvers.parent.built.keys()
        return not self.cell.spec.base_python and self.conda.read_whole(named & (self.solution.keys() - self.installed))

    def _follow_linked_libraries(self) -> bool:
        has_framework = any(map(framework_of, self.versions))
        self.fit.has_torch = "torch" in self.versions
        wheels = [
            chosen.candidate
            for name, chosen in self.installed.items()
            if chosen.candidate.is_compiled
            and (self.cell.cuda or has_framework)
            and (chosen.metadata.mentions_gpus or name in self.requested)
            and not (is_cuda_package(name) or framework_of(name))
        ]
        with ThreadPoolExecutor(4) as pool:
            linkages = list(pool.map(lambda wheel: linkage_of(wheel, self.pip.files), wheels))
        self.fit.linkages |= {(wheel.name, wheel.version): found for wheel, found in zip(wheels, linkages, strict=True)}
        changed = [self._follow(wheel, found) for wheel, found in zip(wheels, linkages, strict=True)]
        return any(changed)

    def _follow(self, wheel: Candidate, linkage: Linkage) -> bool:
        """Adapt the solve to the framework and CUDA libraries that a wheel's binaries link to.

        For example, a wheel that is compiled against PyPI's torch doesn't work with conda's. Return whether pip must
        solve again.
        """
        project = linkage.framework and frameworks()[linkage.framework].distribution
        if linkage.framework and project in self.provided and self._is_not_pypi_build(str(project)):
            self._use_compatible_build(wheel, linkage.framework)
            return True
        old = {one.name: one.version for one in self.solvers.old.provided} | {
            one.name: one.version for one in self.solvers.old.pypi
        }
        has_moved = project in old and Version(old[project]) != self.versions.get(project)
        if has_moved and any(pin.name == wheel.name for pin in self.pip.pins):
            self.pip = replace(self.pip, pins=[pin for pin in self.pip.pins if pin.name != wheel.name])
            return True
        known = self.versions | ({CELL_CUDA: Version(self.cell.cuda)} if self.cell.cuda else {})
        added = map(
            Requirement,
            set(self.pip.effective_metadata(wheel).requires) - set(self.solution[wheel.name].metadata.requires),
        )
        return any(
            new.name not in known or not new.specifier.contains(known[new.name], prereleases=True) for new in added
        )

    def _is_not_pypi_build(self, project: str) -> bool:
        base = self.solvers.base
        if project in self.solvers.parent.built:
            return all(wheel.name != project for wheel in self.solvers.old.pypi)
        return base.has_its_own_build_of(project) if base and self.cell.spec.base_python else True

    def _use_compatible_build(self, wheel: Candidate, framework: str) -> None:
        project, cell = frameworks()[framework].distribution, self.cell
        if wheel.direct:
            raise AbiConflict(wheel, framework)
        # If the wheel pins its framework's version, uv has already found the version that matches the cell's framework.
        is_matched = any(
            "==" in str(line.specifier) for line in self.solution[wheel.name].metadata.requirements_on(project)
        )
        versions = f">={series(wheel.version.base_version)}" if is_matched else ""
        if not cell.spec.base_python and (wheel.name in self.conda.provided or self.conda.adopt(wheel.name, versions)):
            return
        may_move = may_move_to_pypi(cell, framework) or project == self.cpu_build
        if may_move or not self.pip.files.finder.candidates(wheel.name, self.pip.python, wheels=False, sdists=True):
            raise AbiConflict(wheel, framework)
        self.pip = replace(self.pip, from_sdist=self.pip.from_sdist | {wheel.name})

    def _take_cpu_build(self) -> bool:
        """Switch a CPU cell to conda's CPU build of its framework, and return whether that happened.

        PyPI's torch brings gigabytes of NVIDIA wheels, which a cell with no CUDA doesn't need.
        """
        if self._has_tried_cpu_build or not self.cell.rules.imports.takes_cpu_builds:
            return False
        for name, known in frameworks().items():
            project = known.distribution
            if known.pypi_cpu != known.pypi_cuda or project not in self.installed or project in self.solvers.parent.pip:
                continue
            if self.has_cuda(project) and may_take_cpu_build(self.cell, name) and self._are_hashes_right():
                self._has_tried_cpu_build = True
                pinned = [f"=={Version(pin.version).public}" for pin in self.pip.pins if pin.name == project]
                if any(self.conda.adopt(project, versions, known.conda) for versions in (*pinned, "")):
                    self.cpu_build, self.checked_before_cpu_build = project, set(self.installed)
                    return True
        return False

    def _are_hashes_right(self) -> bool:
        chosen = ((self.installed.get(requirement_name(line)), allowed) for line, allowed in self.hashes.items())
        files = ((one.candidate, allowed) for one, allowed in chosen if one and one.candidate.file)
        return all(self.pip.files.has_one_of(candidate, allowed) for candidate, allowed in files)

    def _give_up_cpu_build(self) -> bool:
        """Restart the solve with the framework's PyPI wheel in place of conda's CPU-only build.

        Return False, and change nothing, if conda's CPU-only build was not in use.
        """
        if had_one := bool(self.cpu_build):
            self._start()
        return had_one

    def _reuse_old_companions(self) -> None:
        """Reuse the old lock's conda builds of packages like torchvision, instead of trying their wheels first."""
        old = self.solvers.old
        kept = {one.name for one in old.provided}.intersection(old.basis.companions if old.basis else ())
        if kept and self.wanted and any(map(framework_of, self.conda.provided)):
            for project in sorted(kept - self.conda.provided.keys()):
                self.conda.adopt(project, "")

    def _drop_unused_companions(self) -> bool:
        return self.conda.keep_companions(self.solution)

    def _add_cuda_upper_bounds(self) -> bool:
        settled = {*self.ceilings, *self.pip.directs, *(pin.name for pin in self.pip.pins)}
        new = {
            name: ceiling
            for name, chosen in self.installed.items()
            if self.cell.cuda and framework_of(name) and name not in settled
            if (ceiling := ceiling_over(chosen.candidate, self.wanted, self.pip, self.cell.cuda))
        }
        self.ceilings |= new
        return bool(new)

    def _add_cuda_extra(self) -> bool:
        """Request the CUDA extra of a CUDA cell's only framework, such as jax[cuda12]. Return whether it was added."""
        present = [name for name in self.versions if framework_of(name)]
        if self._has_tried_cuda_extra or not self.cell.cuda or len(present) != 1 or present[0] not in self.installed:
            return False
        known = frameworks()[str(framework_of(present[0]))]
        if present[0] != known.distribution or known.pypi_cpu == known.pypi_cuda or self.has_cuda(present[0]):
            return False
        self._has_tried_cuda_extra, self.cuda_extra = True, known.requirement(self.cell.cuda)
        return True

    def has_cuda(self, project: str) -> bool:
        """Return whether a pip package is a CUDA build, or depends on NVIDIA's libraries."""
        wheels = (self.solution[name].candidate for name in (project, *self.solution[project].needs))
        return any(wheel_cuda_major(wheel.name, str(wheel.version), self.cell.platform) for wheel in wheels)


def _framework_requirements(cell: Cell) -> Iterator[Text]:
    for name, version in cell.frameworks.items():
        if name in cell.spec.from_pypi:
            yield Text(f"{frameworks()[name].requirement(cell.cuda)}=={version}.*", version.origin)
