"""Explains why a requested package is not at its newest version."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import rattler
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from envkiln.lock.conda.solver import admits, limits_on, spec_name
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.holding.explanations import held_by
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.finder import installable, version_of
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.lock.pip.solver import asked_versions
from envkiln.model.facts import framework_of
from envkiln.spec.language.requirements import requirement_name

_KEPT = "the earlier pin was kept; `envkiln lock --update {}` tries the newest"
_NO_SINGLE_CAUSE = "the solver chose this version to fit other packages"


def held_back(resolver: EnvironmentResolver) -> list[str]:
    """Return an explanation for each notable package that is older than the user's requirement allows."""
    of_interest = resolver.requested.union(filter(framework_of, resolver.installed)) - _only_inherited(resolver)
    holds, held = resolver.holds, held_by(resolver.holds) | _held_in_conda(resolver)
    of_interest |= holds.moved_in(holds.ties.survey) if holds.ties else set()
    projects = sorted(of_interest & resolver.solution.keys() - resolver.pip.directs.keys() - held.keys())
    with ThreadPoolExecutor(16) as pool:
        from_conda = pool.submit(lambda: [line for name, line in _conda_explanations(resolver) if name not in held])
        of_pip = filter(None, pool.map(lambda project: _pip_explanation(project, resolver), projects))
        own_first = sorted(held, key=lambda name: (name not in resolver.requested, name))
        return [*of_pip, *from_conda.result(), *(held[name] for name in own_first)]


def _held_in_conda(resolver: EnvironmentResolver) -> dict[str, str]:
    locked = {package.name: package.version for package in resolver.conda.packages}
    return {
        hold.name: f"{hold.name} is {locked[hold.name]}, not {hold.instead_of}: {hold.era.risk}"
        for hold in resolver.conda.holds
        if locked.get(hold.name, hold.instead_of) != hold.instead_of
    }


def _only_inherited(resolver: EnvironmentResolver) -> set[str]:
    """Return the projects that only the parent requests. The parent pinned them, so they need no explanation."""
    lines = (*resolver.cell.spec.pip.wanted, *resolver.cell.spec.pip_dependencies_of)
    own = {requirement_name(line) for line in lines if not resolver.cell.inherits(line)}
    inherited = {requirement_name(line) for line in lines if resolver.cell.inherits(line)}
    return inherited.union(resolver.solvers.parent.pip) - own


def upper_limits(resolver: EnvironmentResolver) -> dict[str, tuple[str, ...]]:
    """Return, for each pip package, the upper bounds that other packages put on its version."""
    limits = {
        project: tuple(
            f"{name} {requirement.specifier}"
            for name, requirement in _requirements_on(project, resolver)
            if any(bound.operator in ("<", "<=", "==", "~=") for bound in requirement.specifier)
        )
        for project in resolver.solution
    }
    return {project: found for project, found in limits.items() if found}


def _pip_explanation(project: str, resolver: EnvironmentResolver) -> str | None:
    version, asked = resolver.versions[project], asked_versions(project, resolver.wanted, resolver.pip.python)
    if any(bound.operator in ("==", "===") and not bound.version.endswith("*") for bound in asked):
        return None
    listed = {version_of(file.name, project) for file in resolver.pip.files.finder.files(project) if not file.is_yanked}
    newer = [
        one for one in filter(None, listed) if not one.is_prerelease and Version(one.public) > Version(version.public)
    ]
    if not (newer := list(asked.filter(newer))):
        return None
    # Compare with the newest installable version. If the very newest needs another Python, saying so would hide what
    # blocks the versions in between.
    usable = {one.version for one in installable(resolver.pip.listed(project), resolver.pip.python)}
    newest = max(usable.intersection(newer) or newer)
    if (ceiling := resolver.ceilings.get(project)) and ceiling > Version(version.public):
        newest = ceiling
    return f"{project} is {version}, not {newest.public}: {next(_pip_causes(project, newest, resolver))}"


def _pip_causes(project: str, newest: Version, resolver: EnvironmentResolver) -> Iterator[str]:
    spec, pip = resolver.cell.spec, resolver.pip
    usable = {one.version.public: one for one in installable(pip.listed(project), pip.python)}
    if newest.public not in usable:
        files = [file for file in pip.files.finder.files(project) if version_of(file.name, project) == newest]
        if all(map(pip.files.finder.is_too_new, files)):
            yield f"that version is newer than {spec.cutoff_text}"
        if not any(pip.python.meets(file.requires_python) for file in files):
            yield f"that version needs Python {files[0].requires_python}"
        yield f"that version has no wheel or sdist for {pip.python}"
    for line in (*spec.pip.constraints, *spec.pip_overrides):
        if not asked_versions(project, [line], pip.python).contains(newest):
            yield f"your constraints or overrides require {line}"
    if not asked_versions(project, resolver.solvers.parent.pip_limits, pip.python).contains(newest):
        yield "the parent cell or image pins it"
    for limit in resolver.unstated:
        if not asked_versions(project, [limit.spec], pip.python).contains(newest):
            yield f"envkiln adds the limit {limit}"
    for name, requirement in _requirements_on(project, resolver):
        if not requirement.specifier.contains(newest):
            yield f"{resolver.solution[name].candidate} needs {project}{requirement.specifier}"
    if resolver.solution[project].candidate.is_provided:
        is_built = project in resolver.solvers.parent.built
        yield f"it comes from {'the parent' if is_built else 'the base' if spec.base_python else 'conda'}"
    yield from _unmet_needs(usable[newest.public], resolver)
    yield _KEPT.format(project) if any(pin.name == project for pin in pip.pins) else _NO_SINGLE_CAUSE


def _requirements_on(project: str, resolver: EnvironmentResolver) -> Iterator[tuple[str, Requirement]]:
    for name, chosen in resolver.solution.items():
        lines = list(chosen.metadata.requirements_on(project)) if project in chosen.needs else []
        plain = [line for line in lines if resolver.pip.python.applies(line)]
        in_extras = (
            line for line in lines if any(resolver.pip.python.applies(line, extra) for extra in chosen.metadata.extras)
        )
        version = resolver.solution[project].candidate.version
        yield from ((name, line) for line in plain or in_extras if line.specifier.contains(version, prereleases=True))


def _unmet_needs(newest: Candidate, resolver: EnvironmentResolver) -> Iterator[str]:
    cuda, versions = resolver.cell.cuda, resolver.versions
    asked = [*resolver.wanted, *filter(None, [resolver.cuda_extra])]
    extras = {
        "",
        *(extra for line in asked if requirement_name(line) == newest.name for extra in Requirement(line).extras),
    }
    unmet = {}
    for line in resolver.pip.effective_metadata(newest).requires:
        with suppress(InvalidRequirement):
            requirement, name = Requirement(line), requirement_name(line)
            has = Version(cuda) if name == CELL_CUDA and cuda else versions.get(name)
            applies = any(resolver.pip.python.applies(requirement, extra) for extra in extras)
            if applies and has and not requirement.specifier.contains(has, prereleases=True):
                unmet[name] = requirement.specifier
    if CELL_CUDA in unmet:
        lowest = max(
            Version(bound.version.removesuffix(".*")) for bound in unmet[CELL_CUDA] if bound.operator in (">=", "==")
        )
        yield f"that version is for CUDA {lowest}, and the cell has {cuda}"
    for name in sorted(unmet, key=lambda name: (not framework_of(name), name not in resolver.requested, name)):
        yield f"that version needs {name}{unmet[name]}, and the cell has {versions[name]}"


def _conda_explanations(resolver: EnvironmentResolver) -> Iterator[tuple[str, str]]:
    locked = {package.name: package for package in resolver.conda.packages}
    specs = {spec_name(spec): spec for spec in resolver.cell.spec.conda if not resolver.cell.inherits(spec)}
    for name, builds in sorted(resolver.solvers.conda.builds_of(specs).items()) if specs else ():
        allowed = [build for build in builds if not build.version.is_dev and admits(specs[name], str(build.version))]
        newest = max((build.version for build in allowed), default=None)
        if newest and name in locked and newest > rattler.Version(locked[name].version):
            cause = next(_conda_causes(name, [build for build in allowed if build.version == newest], resolver))
            yield name, f"{name} is {locked[name].version}, not {newest}: {cause}"


def _conda_causes(name: str, newest: list[rattler.RepoDataRecord], resolver: EnvironmentResolver) -> Iterator[str]:
    locked, version = {package.name: package for package in resolver.conda.packages}, str(newest[0].version)
    # Packages with the same version are usually parts of one project and move together, so they explain nothing.
    locked = {other: package for other, package in locked.items() if package.version != locked[name].version}
    for package in locked.values():
        yield from (
            f"{package.name} {package.version} needs {spec}"
            for spec in limits_on(name, package)
            if not admits(spec, version)
        )
    for limit in resolver.conda.limits:
        lasting = (spec for spec in limit.constraints if spec not in resolver.solvers.update.conda_limits)
        if any(spec_name(spec) == name and not admits(spec, version) for spec in lasting):
            yield f"envkiln adds the limit {limit.label}"

    def unmet(build: rattler.RepoDataRecord) -> list[str]:
        named = ((spec, locked.get(spec_name(spec))) for spec in build.depends)
        return [
            f"{spec}, and the cell has {has.version}" for spec, has in named if has and not admits(spec, has.version)
        ]

    yield from (f"that version needs {need}" for need in min(map(unmet, newest), key=len))
    yield _KEPT.format(name) if any(pin.name == name for pin in resolver.solvers.old.conda) else _NO_SINGLE_CAUSE
