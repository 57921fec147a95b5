"""Builds the error for pip requirements that can't be met: which lines conflict, and what change would fix that."""

from collections.abc import Iterator, Sequence

from envkiln.base.errors import InputError
from envkiln.base.versions import series
from envkiln.lock.conda.solver import spec_name
from envkiln.lock.environment.conflicts import LockRefusal
from envkiln.lock.environment.inherited import PARENT
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.pip.candidate import BY_ADDRESS, Candidate
from envkiln.lock.pip.explanation import PipExplanation
from envkiln.lock.pip.finder import version_of
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.lock.pip.solver import asked_versions
from envkiln.lock.resolving.available import on_the_index, pythons_with_wheels
from envkiln.lock.resolving.hints import HintChecker, changed, joined, leaving_out, with_pip
from envkiln.lock.resolving.loop import SolveAttempt
from envkiln.lock.resolving.stacks import other_stacks
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import any_version, requirement_name

_NOTHING_FOUND = "change one of these lines; if a package's metadata is wrong, see `pip_overrides` and `pip_exclude`"


def pip_refusal(failed: SolveAttempt, conflict: PipExplanation) -> LockRefusal:
    cell, resolver, checker = failed.cell, failed.resolver, HintChecker(failed.solvers)
    wanted = [line for line in resolver.wanted if requirement_name(line) in conflict.requested]
    others = list(_other_lines(resolver, conflict))
    places = [f"\n  {line.origin}: {text}" for line, text in [*((line, line) for line in wanted), *others]]
    facts = [f"\n  {fact}" for fact in _facts(resolver, conflict)]
    what = wanted[-1] if wanted else "its pip requirements"
    cause = f"can't get {what} from PyPI: {conflict.text}{''.join([*places, *facts] if len(places) > 1 else facts)}"
    if project := conflict.needed_by_address:
        hint = f"only the matrix says where code comes from, so add that `{project} @ ADDRESS` line to `pip` too"
    elif (index := cell.spec.replacing_index) and (project := _only_looked_for_privately(resolver, conflict)):
        cause += f"\n  {index.origin}: this index replaces the default one, and has no {project}"
        hint = (
            f"publish it there; or, if it is a public package, add `{{url: default, only: [{project}]}}` to `indexes`"
        )
        hint += ", or make that index an extra one, as with --extra-index-url"
    else:
        lines = [*reversed(wanted), *(line for line, _ in others if line not in (cell.cuda, cell.python))]
        otherwise = leaving_out(cell, what, requirement_name(what)) if len(lines) == 1 else None
        stacks = other_stacks(cell, failed.solvers) if any(_axis_of(cell, line) for line in lines) else ()
        hint = joined(_possible_fixes(resolver, conflict, lines, checker), "") or joined(
            stacks, otherwise or _NOTHING_FOUND
        )
    error = cell.error(cause, hint=hint, at=wanted[-1] if wanted else None)
    return LockRefusal(error, checker.working_axes, is_about_cuda=bool(conflict.cudas) or what.startswith("torch"))


def abi_refusal(cell: Cell, wheel: Candidate, framework: str) -> InputError:
    name = wheel.name
    holder = "its base" if cell.spec.base_python else "conda"
    cause = (
        f"needs {wheel}, whose wheel is compiled against PyPI's {frameworks()[framework].distribution}, "
        f"but {holder} has a different build of that framework, and no {name} to match"
    )
    hint = f"build it against the cell's framework, with a line under `pip` like `{name} @ git+ADDRESS@TAG`"
    typed = next((line for line in cell.spec.pip.wanted if requirement_name(line) == name), None)
    return cell.error(cause, hint=hint, at=typed or cell.frameworks.get(framework))


def _only_looked_for_privately(resolver: EnvironmentResolver, conflict: PipExplanation) -> str | None:
    finder = resolver.pip.files.finder
    missing = (name for name, _ in conflict.missing if name != CELL_CUDA and name not in resolver.provided)
    return next((name for name in missing if finder.replaces_the_default and not finder.files(name)), None)


def _other_lines(resolver: EnvironmentResolver, conflict: PipExplanation) -> Iterator[tuple[Text, str]]:
    cell = resolver.cell
    for line in (*cell.spec.pip.constraints, *cell.spec.pip_overrides):
        if requirement_name(line) in conflict.projects:
            yield line, line
    providers = {one.by for name, one in resolver.provided.items() if name in conflict.projects}
    yield from ((line, f"conda: {line}") for line in cell.spec.conda if spec_name(line) in providers)
    for name, version in cell.frameworks.items():
        if name not in cell.spec.from_pypi and frameworks()[name].distribution in conflict.projects:
            yield version, f"{name}: {version}"
    if cell.cuda and CELL_CUDA in conflict.projects:
        yield cell.cuda, f"cuda: {cell.cuda}"
    if conflict.lowest_python:
        yield cell.python, f"python: {cell.python}"


def _facts(resolver: EnvironmentResolver, conflict: PipExplanation) -> Iterator[str]:
    """Yield facts about a conflict that uv can't report, because it sees only envkiln's filtered index."""
    spec, finder, python = resolver.cell.spec, resolver.pip.files.finder, resolver.pip.python
    for limit in resolver.unstated:
        if requirement_name(limit.spec) in conflict.projects:
            yield f"envkiln adds {limit}; a line under `pip_overrides` removes that limit"
    for held in resolver.solvers.parent.pip_limits:
        if requirement_name(held) in conflict.projects:
            yield f"{PARENT} requires {held}, because of a constraint or a package that can't be rebuilt"
    for project, pin in conflict.missing:
        if had := resolver.provided.get(project):
            holder = PARENT if had.by == PARENT else "the base" if spec.base_python else "conda"
            if holder != "conda" or resolver.conda.is_held(project):
                yield f"{holder} has {project} {had.version}, which pip must not replace"
        elif project != CELL_CUDA and pin != BY_ADDRESS:
            usable = {candidate.version for candidate in resolver.pip.listed(project)}
            for file in finder.files(project):
                version = version_of(file.name, project)
                if version and version not in usable and (pin == str(version) or not usable):
                    why = (
                        f"is newer than {spec.cutoff_text}" if finder.is_too_new(file) else f"has no file for {python}"
                    )
                    yield f"{project}=={pin} {why}" if pin else f"{project} {why}"
                    break
            if existing := on_the_index(project, asked_versions(project, resolver.wanted, python), resolver.pip):
                yield existing


def _possible_fixes(
    resolver: EnvironmentResolver, conflict: PipExplanation, lines: Sequence[Text], checker: HintChecker
) -> Iterator[str]:
    cell = resolver.cell
    if cuda := checker.working_cuda(cell, conflict):
        yield f"it would work with `cuda: {cuda}`"
    if ((python := conflict.lowest_python) and checker.works_with(cell, "python", python)) or (
        python := _python_with_a_wheel(cell, conflict, resolver, checker)
    ):
        yield f"it would work with Python {python}"
    for line in lines:
        yield from _loosened(cell, line, checker)
    for line in lines if len(lines) > 1 else ():
        if not (_axis_of(cell, line) or cell.inherits(line)) and checker.outcome(changed(cell, line, None)):
            yield f"it would work without {line}"


def _python_with_a_wheel(
    cell: Cell, conflict: PipExplanation, resolver: EnvironmentResolver, checker: HintChecker
) -> str | None:
    """Return another Python version that has the missing wheel and with which the cell locks, or None.

    An old version has no wheel for a later Python, and to uv that looks the same as a version that doesn't exist.
    """
    solver = resolver.pip
    for project in (project for project, _ in conflict.missing if project in resolver.requested):
        asked = asked_versions(project, resolver.wanted, solver.python)
        for python in pythons_with_wheels(project, asked, solver)[:2]:
            if checker.works_with(cell, "python", python):
                return python
    return None


def _axis_of(cell: Cell, line: Text) -> str | None:
    return next((name for name, version in cell.frameworks.items() if version.origin == line.origin), None)


def _loosened(cell: Cell, line: Text, checker: HintChecker) -> Iterator[str]:
    if axis := _axis_of(cell, line):
        known, typed = frameworks()[axis], cell.frameworks[axis]
        if free := checker.outcome(with_pip(changed(cell, typed, None), known.requirement(cell.cuda))):
            version = series(free.versions[known.distribution])
            if checker.outcome(changed(cell, typed, version)):
                yield f"it would work with `{axis}: {version}`"
    elif any(line is spec for spec in cell.spec.conda):
        if (name := spec_name(line)) != line and (free := checker.outcome(changed(cell, line, name))):
            yield f"conda's {name} {next(one.version for one in free.conda.packages if one.name == name)} would work"
    elif line != any_version(line):
        name = requirement_name(line)
        if (free := checker.outcome(changed(cell, line, any_version(line)))) and name in free.versions:
            how = f", if you add `{name}=={free.versions[name]}` to `pip`" if cell.inherits(line) else ""
            yield f"{name} {free.versions[name]} would work{how}"
