"""What a solve chose for the user, in words."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.base.formatting import size_text
from envkiln.cuda.packages import is_cuda_package
from envkiln.lock.environment.clashes import Clash
from envkiln.lock.environment.search import EnvironmentSearch
from envkiln.model.facts import framework_of
from envkiln.model.lock import Lock
from envkiln.model.paths import CONDA_CLI_PREFIX
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name


def notes_on(search: EnvironmentSearch, lock: Lock, clashes: Mapping[str, Clash]) -> list[str]:
    notes = [*_origins(search, lock), *_accelerators(search, lock), *_doubts(search), *_unheeded(search)]
    notes += (
        f"{clash.winner} provides {clash.module}, so {name} has only its record" for name, clash in clashes.items()
    )
    return notes


def _origins(search: EnvironmentSearch, lock: Lock) -> Iterator[str]:
    for name in search.cell.moved_to_pypi:
        linked = sorted(
            {wheel for (wheel, _), found in search.fit.linkages.items() if found.framework == name}
            & search.installed.keys()
        )
        cause = ", ".join(linked) or "the rest of the cell"
        yield f"{name} comes from PyPI, since conda's build doesn't go with {cause}"
    if companions := sorted(search.conda.companions):
        yield f"from conda, like the framework that they are compiled against: {', '.join(companions)}"
    for name in sorted(search.pip.from_sdist & search.installed.keys()):
        yield f"{name} is built from its sdist, since its wheels are compiled against another build of the framework"
    if lock.conda_cli:
        yield f"the conda command has its own Python in {CONDA_CLI_PREFIX}, since what it needs doesn't fit the rest"
    if replaced := [package.name for package in lock.conda if package.replaced_by]:
        yield f"pip's versions take the place of what conda brought along: {', '.join(replaced)}"


def _accelerators(search: EnvironmentSearch, lock: Lock) -> Iterator[str]:
    cell = search.cell
    for project in filter(framework_of, search.installed):
        name, chosen = str(framework_of(project)), search.installed[project].candidate
        if cell.cuda and not search.has_cuda(project):
            yield f"{chosen} comes without CUDA libraries; as an axis, `{name}: VERSION`, it would have to have them"
        elif search.cuda_extra:
            yield f"{chosen} is taken as {search.cuda_extra}, for the cell's CUDA"
        elif not cell.cuda and search.has_cuda(project):
            size = sum(wheel.size or 0 for wheel in lock.pypi if is_cuda_package(wheel.name))
            advice = _way_to_a_cpu_build(cell, name, project)
            yield (
                f"{chosen} from PyPI is a CUDA build, and brings {size_text(size)} of NVIDIA's wheels into this "
                f"CPU cell; {advice}`cuda` makes it a GPU cell"
            )


def _way_to_a_cpu_build(cell: Cell, axis: str, project: str) -> str:
    if any(line.name == project for one in cell.translations for line in one.file.pip_for(cell.python)):
        return f"`{axis}: VERSION` with `from: {{file: …, without: [{project}]}}` takes conda's CPU build, and "
    return "" if axis in cell.frameworks else f"`{axis}: VERSION` takes conda's CPU build, and "


def _unheeded(search: EnvironmentSearch) -> Iterator[str]:
    """What the user's lines say to no effect."""
    yield from (f"`pip_overrides` takes the place of {line}" for line in search.overruled)
    holds = search.solvers.holds
    new = (chosen.metadata for name, chosen in search.installed.items() if name not in holds.pip)
    asked = [
        *(line for line in search.wanted if not search.cell.inherits(line)),
        *(line for one in new for line in one.requires),
    ]
    for line in sorted(
        {line.partition("]")[0] for line in asked if requirement_name(line) in holds.built and "[" in line}
    ):
        yield f"{line}] adds nothing, since its metadata is not at hand; name its index, or what that extra needs"
    for line in (line for line in search.wanted if requirement_name(line) not in holds.built):
        if (chosen := search.solution.get(requirement_name(line))) and not chosen.metadata.doubt:
            known = set(map(canonicalize_name, chosen.metadata.extras))
            unknown = sorted(extra for extra in Requirement(line).extras if canonicalize_name(extra) not in known)
            yield from (f"{chosen.candidate} has no extra '{extra}', so that adds nothing" for extra in unknown)
    hashed = set(map(requirement_name, search.cell.spec.pip.hashes))
    if unchecked := sorted(hashed & search.solution.keys() - search.installed.keys()):
        yield f"`--hash` was not checked for these, which are not taken from an index: {', '.join(unchecked)}"


def _doubts(search: EnvironmentSearch) -> Iterator[str]:
    for limit in search.waived_limits:
        yield f"the requirements rule out {limit}"
    for name in sorted(search.fit.waived & search.installed.keys()):
        yield f"{search.installed[name].candidate} may be built for another CUDA or torch, and no other version fits"
    for chosen in search.installed.values():
        if doubt := chosen.metadata.doubt:
            yield f"{chosen.candidate} has the requirements that it states, since its build backend failed: {doubt}"
    files = {name: chosen.candidate.file for name, chosen in search.installed.items() if not chosen.candidate.direct}
    if search.cell.spec.exclude_newer and (
        undated := [name for name, file in files.items() if file and file.link and not file.uploaded]
    ):
        yield f"`exclude_newer` was not checked for these, whose index gives no dates: {', '.join(undated)}"
