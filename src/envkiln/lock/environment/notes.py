"""Writes the notes that explain a solve's choices to the user. These notes are stored in the lock."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.base.formatting import size_text
from envkiln.cuda.packages import is_cuda_package
from envkiln.lock.environment.clashes import Clash
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.holding.explanations import notes_on_holds
from envkiln.model.facts import framework_of
from envkiln.model.lock import Lock
from envkiln.model.paths import CONDA_CLI_PREFIX
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.pip_sources import may_take_cpu_build


def notes_on(resolver: EnvironmentResolver, lock: Lock, clashes: Mapping[str, Clash]) -> list[str]:
    notes = [
        *_origins(resolver, lock),
        *_accelerators(resolver, lock),
        *_uncertainties(resolver),
        *_ignored_lines(resolver),
    ]
    notes += notes_on_holds(resolver.holds)
    notes += (
        f"{clash.winner} and {name} both provide {clash.module}, so only the metadata of {name} is installed"
        for name, clash in clashes.items()
    )
    return notes


def _origins(resolver: EnvironmentResolver, lock: Lock) -> Iterator[str]:
    for name in resolver.cell.moved_to_pypi:
        linked = sorted(
            {wheel for (wheel, _), found in resolver.fit.linkages.items() if found.framework == name}
            & resolver.installed.keys()
        )
        cause = ", ".join(linked) or "the rest of the cell"
        yield f"{name} comes from PyPI, since conda's build is incompatible with {cause}"
    if resolver.cpu_build:
        yield f"{resolver.cpu_build} is conda's CPU build, since the cell has no `cuda` and its wheel is a CUDA build"
    if companions := sorted(resolver.conda.companions.keys() - {resolver.cpu_build}):
        yield f"these come from conda, to match the framework that they are compiled against: {', '.join(companions)}"
    for name in sorted(resolver.pip.from_sdist & resolver.installed.keys()):
        yield f"{name} is built from its sdist, since its wheels are compiled against another build of the framework"
    if lock.conda_cli:
        yield f"the conda command has its own Python in {CONDA_CLI_PREFIX}, since it conflicts with other packages"
    if replaced := [package.name for package in lock.conda if package.replaced_by]:
        yield f"wheels replace these packages, which conda installed only as dependencies: {', '.join(replaced)}"


def _accelerators(resolver: EnvironmentResolver, lock: Lock) -> Iterator[str]:
    cell = resolver.cell
    for project in filter(framework_of, resolver.installed):
        name, chosen = str(framework_of(project)), resolver.installed[project].candidate
        if cell.cuda and not resolver.has_cuda(project):
            yield f"{chosen} has no CUDA libraries; to require a CUDA build, set the axis `{name}: VERSION`"
        elif resolver.cuda_extra:
            yield f"{chosen} is installed as {resolver.cuda_extra}, for the cell's CUDA"
        elif not cell.cuda and resolver.has_cuda(project):
            size = sum(wheel.size or 0 for wheel in lock.pypi if is_cuda_package(wheel.name))
            advice = _way_to_a_cpu_build(cell, name, project)
            yield (
                f"{chosen} from PyPI is a CUDA build, and brings {size_text(size)} of NVIDIA's wheels into this "
                f"CPU cell; {advice}set `cuda` if the cell is meant for GPUs"
            )


def _way_to_a_cpu_build(cell: Cell, axis: str, project: str) -> str:
    if not may_take_cpu_build(cell, axis) or project != "torch":
        return ""
    if cell.rules.imports.takes_cpu_builds:
        return "conda has no compatible CPU build, so add PyTorch's CPU index to `indexes`, or "
    return "run `envkiln lock --upgrade` to try conda's CPU build, or "


def _ignored_lines(resolver: EnvironmentResolver) -> Iterator[str]:
    """Yield a note for each of the user's requirements or options that had no effect."""
    yield from (f"`pip_overrides` replaces {line}" for line in resolver.overruled)
    parent = resolver.solvers.parent
    new = (chosen.metadata for name, chosen in resolver.installed.items() if name not in parent.pip)
    asked = [
        *(line for line in resolver.wanted if not resolver.cell.inherits(line)),
        *(line for one in new for line in one.requires),
    ]
    for line in sorted(
        {line.partition("]")[0] for line in asked if requirement_name(line) in parent.built and "[" in line}
    ):
        yield (
            f"the extra in {line}] is ignored, since the inherited package's metadata is not available; "
            "add its index, or list the extra's packages yourself"
        )
    for line in (line for line in resolver.wanted if requirement_name(line) not in parent.built):
        if (chosen := resolver.solution.get(requirement_name(line))) and not chosen.metadata.backend_error:
            known = set(map(canonicalize_name, chosen.metadata.extras))
            unknown = sorted(extra for extra in Requirement(line).extras if canonicalize_name(extra) not in known)
            yield from (f"{chosen.candidate} has no extra '{extra}', so the extra is ignored" for extra in unknown)
    hashed = set(map(requirement_name, resolver.hashes))
    if unchecked := sorted(hashed & resolver.solution.keys() - resolver.installed.keys()):
        if resolver.checked_before_cpu_build.issuperset(unchecked):
            yield f"conda's CPU builds replace these wheels, which have a `--hash`: {', '.join(unchecked)}"
        else:
            yield f"`--hash` was not checked for these packages, which don't come from an index: {', '.join(unchecked)}"
    unused = resolver.cell.spec.pip.unused.items()
    yield from (text for option, text in unused if option.origin.file not in resolver.cell.spec.user_files)


def _uncertainties(resolver: EnvironmentResolver) -> Iterator[str]:
    for limit in resolver.waived_limits:
        yield f"your requirements conflict with a known limit, so it was not applied: {limit}"
    for name in sorted(resolver.fit.waived & resolver.installed.keys()):
        yield f"{resolver.installed[name].candidate} may be built for another CUDA or torch, and no other version fits"
    for chosen in resolver.installed.values():
        if error := chosen.metadata.backend_error:
            yield f"{chosen.candidate} gets only its declared requirements, since its build backend failed: {error}"
    files = {name: chosen.candidate.file for name, chosen in resolver.installed.items() if not chosen.candidate.direct}
    if resolver.cell.spec.exclude_newer and (
        undated := [name for name, file in files.items() if file and file.link and not file.uploaded]
    ):
        yield f"`exclude_newer` was not checked for packages whose index has no upload dates: {', '.join(undated)}"
