"""Makes conda and pip agree on one Python environment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.errors import InputError
from envkiln.base.log import log
from envkiln.cuda.packages import VERSION_WHEELS, wheel_constraint
from envkiln.lock.conda import CondaSolver, Unsolvable
from envkiln.lock.conda_request import Constraint, solve_conda
from envkiln.lock.provided import Provided, provided_by
from envkiln.lock.pypi import PyPISolver
from envkiln.model.facts import frameworks, traps
from envkiln.model.lock import CondaPackage, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.document import Text
from envkiln.store.fetch.fetcher import Fetcher


@dataclass(frozen=True)
class SolvedEnvironment:
    conda: tuple[CondaPackage, ...]
    provided: Mapping[str, Provided]
    pypi: tuple[PyPIPackage, ...]


def solve_environment(cell: Cell, conda: CondaSolver, pypi: PyPISolver, fetcher: Fetcher) -> SolvedEnvironment:
    """conda goes first and pip fills in. When either reveals a limit for the other, both go again."""
    wanted = _pip_requirements(cell)
    limits: list[Constraint] = []

    def learn(found: Iterator[Constraint]) -> bool:
        new = [limit for limit in dict.fromkeys(found) if limit not in limits]
        for limit in new:
            log.debug("solving again, for %s", limit.label)
        limits.extend(new)
        return bool(new)

    while True:
        packages = solve_conda(cell, conda, limits)
        if learn(traps_of(packages)):
            continue
        provided = provided_by(packages, fetcher) if wanted or cell.spec.sources else {}
        pip_limits = [*wanted, *cell.spec.pip.constraints]
        python = next(package.version for package in packages if package.name == "python")
        if learn(_unmet(cell, python, pip_limits, provided)):
            continue
        known_limits = [spec for limit in limits if limit.at is None for spec in limit.constraints]
        solver = replace(pypi, python=python, provided=provided)
        try:
            wheels = _solve_pypi(cell, solver, wanted, known_limits)
        except Unsolvable as error:
            if learn(_in_the_way(cell, solver, wanted, known_limits, str(error))):
                continue
            raise _explained(cell, str(error), wanted, provided) from None
        if not learn(traps_of(wheels)):
            return SolvedEnvironment(packages, provided, wheels)


def solve_beside_base(
    cell: Cell, conda: CondaSolver, pypi: PyPISolver, provided: Mapping[str, Provided]
) -> SolvedEnvironment:
    """The base has Python. pip adds to its packages and replaces none; conda brings only what needs no Python."""
    wanted = _pip_requirements(cell)
    try:
        wheels = _solve_pypi(cell, replace(pypi, provided=provided), wanted, [])
    except Unsolvable as error:
        raise _explained(cell, str(error), wanted, provided) from None
    return SolvedEnvironment(solve_conda(cell, conda, ()) if cell.spec.conda else (), provided, wheels)


def _pip_requirements(cell: Cell) -> list[Text]:
    return [*_framework_requirements(cell), *cell.spec.pip.wanted, *cell.spec.pip_dependencies_of]


def requirement_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _framework_requirements(cell: Cell) -> Iterator[Text]:
    for name, version in cell.frameworks.items():
        if name in cell.spec.from_pypi:
            yield Text(f"{frameworks()[name].requirement(cell.cuda)}=={version}.*", version.origin)


def _solve_pypi(
    cell: Cell, solver: PyPISolver, wanted: Sequence[Text], known_limits: list[str]
) -> tuple[PyPIPackage, ...]:
    if not wanted:
        return ()
    one_cuda = [wheel_constraint(cell.cuda)] if cell.cuda else []
    solved = solver.solve(wanted, [*cell.spec.pip.constraints, *known_limits, *one_cuda])
    by_name = {package.name: package for package in solved}
    for requirement, allowed in cell.spec.pip.hashes.items():
        package = by_name.get(requirement_name(requirement))
        if package and _applies(cell, solver.python, requirement) and package.sha256 not in allowed:
            hint = f"add --hash=sha256:{package.sha256} if you trust it"
            raise cell.error(f"needs {package.file}, which no --hash allows", hint=hint, at=requirement)
    # What a source builds is not also taken from the index.
    left_out = {*map(requirement_name, cell.spec.pip_dependencies_of), *cell.spec.sources}
    return tuple(package for package in solved if package.name not in left_out)


def traps_of(packages: Sequence[CondaPackage | PyPIPackage]) -> Iterator[Constraint]:
    versions = {package.name: package.version for package in packages}
    for trap in traps():
        for trigger in map(Requirement, trap.when):
            if trigger.name in versions and _allows(trigger, versions[trigger.name]):
                label = f"{', '.join(trap.needs)} ({trigger.name} {versions[trigger.name]}: {trap.why})"
                yield Constraint(label, (), None, trap.needs)


def _applies(cell: Cell, python: str, line: str) -> bool:
    """In the image, whatever this host is."""
    target = {
        "python_version": cell.python_series,
        "python_full_version": python,
        "platform_machine": cell.platform.machine,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    marker = Requirement(line).marker
    return not marker or marker.evaluate(target)


def _unmet(cell: Cell, python: str, lines: Sequence[Text], provided: Mapping[str, Provided]) -> Iterator[Constraint]:
    """pip's own limits on what conda provides, which only conda can meet."""
    for line in lines:
        requirement = Requirement(line)
        found = provided.get(canonicalize_name(requirement.name))
        if found and _applies(cell, python, line) and not _allows(requirement, found.version):
            versions = re.sub(r"\+[\w.]+", "", str(requirement.specifier))
            yield Constraint(f"{line} from conda, which provides it", (), line, (f"{found.by} {versions}",))


def _in_the_way(
    cell: Cell, solver: PyPISolver, wanted: Sequence[Text], known_limits: list[str], account: str
) -> Iterator[Constraint]:
    """Limits that pip's dependencies put on conda's packages: frees those that uv blames, and sees what it takes."""
    blamed = {name for name in re.findall(r"[\w.-]+(?=[<>=!~])", account) if name in solver.provided}
    held = {name: distribution for name, distribution in solver.provided.items() if name not in blamed}
    try:
        freed = replace(solver, provided=held).versions(
            wanted, [*cell.spec.pip.constraints, *known_limits], liked=solver.provided
        )
    except Unsolvable:
        return
    for name in sorted(blamed & freed.keys()):
        has, takes = solver.provided[name], Version(freed[name])
        if takes != Version(has.version):
            limit = f"<={takes.public}" if takes < Version(has.version) else f">{Version(has.version).public}"
            culprit = _culprit(account, wanted)
            label = f"{name}{limit} from conda, which provides it, for {culprit or 'the pip requirements'}"
            yield Constraint(label, (), culprit or cell.environment, (f"{has.by} {limit}",))


def _culprit(account: str, wanted: Sequence[Text]) -> Text | None:
    required = account.rpartition("you require")[2]
    return next((line for line in wanted if re.search(rf"\b{re.escape(requirement_name(line))}\b", required)), None)


def _allows(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def _explained(cell: Cell, account: str, wanted: Sequence[Text], provided: Mapping[str, Provided]) -> InputError:
    reason = " ".join(re.sub(r"^.*?(?=Because)|[╰─▶│]", "", account, flags=re.DOTALL, count=1).split())
    culprit = _culprit(reason, wanted)
    held = [distribution for name, distribution in provided.items() if re.search(rf"\b{re.escape(name)}[<>=]", reason)]
    if held and cell.spec.base_python:
        hint = (
            f"the base has {held[0].name} {held[0].version}, which pip must not replace; ask for versions that fit it"
        )
    elif held:
        hint = f"conda provides {held[0].name} {held[0].version}; ask for one that fits: `conda: [{held[0].by}=…]`"
    elif any(name in reason for name in VERSION_WHEELS):
        hint = f"its wheels are for another CUDA than {cell.cuda}; set `cuda` to the version named above"
    else:
        hint = "check the name, loosen the version, or choose a Python that it supports"
    return cell.error(f"can't get {culprit or 'its pip requirements'} from PyPI: {reason}", hint=hint, at=culprit)
