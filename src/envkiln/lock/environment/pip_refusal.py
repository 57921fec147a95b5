"""What to tell the user when pip's requirements can't be met: which lines conflict, and what would lock."""

import re
from collections.abc import Iterator, Sequence

from envkiln.base.errors import InputError
from envkiln.lock.conda.solver import spec_name
from envkiln.lock.environment.hints import Trials, changed, joined, leaving_out, series, with_pip
from envkiln.lock.environment.holds import PARENT
from envkiln.lock.environment.search import EnvironmentSearch, ForeignCompanion, PipConflict, any_version, mentions
from envkiln.lock.pip.finder import version_of
from envkiln.lock.pip.fit import CELL_CUDA
from envkiln.lock.pip.solver import BY_ADDRESS
from envkiln.model.facts import frameworks
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name

_LONGEST_ACCOUNT = 700
_NOTHING_FOUND = "change one of these lines; if a package's metadata is wrong, see `pip_overrides` and `pip_exclude`"


def pip_refusal(conflict: PipConflict, trials: Trials) -> InputError:
    search, account, cell = conflict.search, conflict.account, conflict.search.cell
    required = " ".join(re.findall(r"you require (.*?)(?:, we can|$)", account))
    wanted = [line for line in search.wanted if mentions(required, requirement_name(line))]
    others = list(_other_lines(search, account))
    places = [f"\n  {line.origin}: {text}" for line, text in [*((line, line) for line in wanted), *others]]
    facts = [f"\n  {fact}" for fact in _facts(search, account)]
    what = wanted[-1] if wanted else "its pip requirements"
    cause = (
        f"can't get {what} from PyPI: {_readable(account)}{''.join([*places, *facts] if len(places) > 1 else facts)}"
    )
    if found := re.search(rf"([\w.-]+)(?:\[\S*\])?(?:\{{[^}}]*\}})?=={re.escape(BY_ADDRESS)}", account):
        hint = f"only the matrix says where code comes from, so add that `{found[1]} @ ADDRESS` line to `pip` too"
    else:
        lines = [*reversed(wanted), *(line for line, _ in others if line not in (cell.cuda, cell.python))]
        otherwise = leaving_out(cell, what, requirement_name(what)) if len(lines) == 1 else None
        hint = joined(_ways_out(cell, account, lines, trials), otherwise or _NOTHING_FOUND)
    return cell.error(cause, hint=hint, at=wanted[-1] if wanted else None)


def companion_refusal(cell: Cell, conflict: ForeignCompanion) -> InputError:
    name, framework = conflict.wheel.name, conflict.framework
    holder = "its base" if cell.spec.base_python else "conda"
    cause = (
        f"needs {conflict.wheel}, whose wheel is compiled against PyPI's {frameworks()[framework].distribution}, "
        f"and {holder} has another build of that, with no {name} for it"
    )
    hint = f"build it against the cell's own, with a line under `pip` like `{name} @ git+ADDRESS@TAG`"
    typed = next((line for line in cell.spec.pip.wanted if requirement_name(line) == name), None)
    return cell.error(cause, hint=hint, at=typed or cell.frameworks.get(framework))


def _other_lines(search: EnvironmentSearch, account: str) -> Iterator[tuple[Text, str]]:
    cell = search.cell
    for line in (*cell.spec.pip.constraints, *cell.spec.pip_overrides):
        if mentions(account, requirement_name(line)):
            yield line, line
    providers = {one.by for name, one in search.provided.items() if mentions(account, name)}
    yield from ((line, f"conda: {line}") for line in cell.spec.conda if spec_name(line) in providers)
    for name, version in cell.frameworks.items():
        if name not in cell.spec.from_pypi and mentions(account, frameworks()[name].distribution):
            yield version, f"{name}: {version}"
    if cell.cuda and CELL_CUDA in account:
        yield cell.cuda, f"cuda: {cell.cuda}"
    if "Python" in account:
        yield cell.python, f"python: {cell.python}"


def _facts(search: EnvironmentSearch, account: str) -> Iterator[str]:
    """What uv can't know, since it sees only what we offer it."""
    spec, finder, python = search.cell.spec, search.pip.files.finder, search.pip.python
    for limit in search.unstated:
        if mentions(account, requirement_name(limit.spec)):
            yield f"envkiln adds {limit}; a line under `pip_overrides` lifts that"
    for held in search.solvers.holds.pip_limits:
        if mentions(account, requirement_name(held)):
            yield f"{PARENT} holds {held}, by a constraint or for something that can't be built again"
    missing = re.findall(r"(?:no versions? of|only) ([\w.-]+)(?:\[\S*\])?(==[^\s,]+)?|([\w.-]+) was not found", account)
    for project, pin in dict.fromkeys((first or other, pin) for first, pin, other in missing):
        if had := search.provided.get(project):
            holder = PARENT if had.by == PARENT else "the base" if spec.base_python else "conda"
            if holder != "conda" or search.conda.is_held(project):
                yield f"{holder} has {project} {had.version}, which pip must not replace"
        elif project != CELL_CUDA and BY_ADDRESS not in pin:
            usable = {candidate.version for candidate in search.pip.listed(project)}
            for file in finder.files(project):
                version = version_of(file.name, project)
                if version and version not in usable and (pin == f"=={version}" or not usable):
                    why = (
                        f"is newer than {spec.exclude_newer}"
                        if finder.is_too_new(file)
                        else f"has no file for {python}"
                    )
                    yield f"{project}{pin} {why}"
                    break


def _readable(account: str) -> str:
    account = re.sub(
        rf"(?:there (?:is|are) no versions? of|only) {CELL_CUDA}\S*(?: (?:is|are) available)?",
        "the cell's CUDA is another",
        account,
    )
    account = re.sub(
        rf"depend(s?) on {CELL_CUDA}(?:\{{[^}}]*\}})?[>=]=(\d+(?:\.\d+)?)(?:,<\d+|\.\*|\.dev0)*", _is_for_cuda, account
    )
    account = account.replace(CELL_CUDA, "CUDA").replace(f"=={BY_ADDRESS}", " by its address")
    if len(account) > _LONGEST_ACCOUNT:
        half = _LONGEST_ACCOUNT // 2
        return f"{account[:half].rpartition(' ')[0]} … {account[-half:].partition(' ')[2]} (-v shows it all)"
    return account


def _is_for_cuda(found: re.Match[str]) -> str:
    return f"{'is' if found[1] else 'are'} for {f'CUDA {found[2]}' if found[2] != '0' else 'the CPU'}"


def _ways_out(cell: Cell, account: str, lines: Sequence[Text], trials: Trials) -> Iterator[str]:
    if cuda := trials.working_cuda(cell, account):
        yield f"it would work with `cuda: {cuda}`"
    for python in dict.fromkeys(re.findall(r"Python>=(3\.\d+)", account)[:1]):
        if trials.outcome(changed(cell, cell.python, python)):
            yield f"it would work with Python {python}"
    for line in lines:
        yield from _loosened(cell, line, trials)
    for line in lines if len(lines) > 1 else ():
        if not (_axis_of(cell, line) or cell.inherits(line)) and trials.outcome(changed(cell, line, None)):
            yield f"it would work without {line}"


def _axis_of(cell: Cell, line: Text) -> str | None:
    return next((name for name, version in cell.frameworks.items() if version.origin == line.origin), None)


def _loosened(cell: Cell, line: Text, trials: Trials) -> Iterator[str]:
    if axis := _axis_of(cell, line):
        known, typed = frameworks()[axis], cell.frameworks[axis]
        if free := trials.outcome(with_pip(changed(cell, typed, None), known.requirement(cell.cuda))):
            version = series(free.versions[known.distribution])
            if trials.outcome(changed(cell, typed, version)):
                yield f"it would work with `{axis}: {version}`"
    elif any(line is spec for spec in cell.spec.conda):
        if (name := spec_name(line)) != line and (free := trials.outcome(changed(cell, line, name))):
            yield f"conda's {name} {next(one.version for one in free.conda.packages if one.name == name)} would work"
    elif line != any_version(line):
        name = requirement_name(line)
        if (free := trials.outcome(changed(cell, line, any_version(line)))) and name in free.versions:
            how = f", if you add `{name}=={free.versions[name]}` to `pip`" if cell.inherits(line) else ""
            yield f"{name} {free.versions[name]} would work{how}"
