"""Builds the error and the hint for a cell whose conda requirements can't be met."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envkiln.base.versions import series
from envkiln.cuda.packages import CONDA_VERSION_PACKAGES, CUDA_SELECTOR, conda_variant_specs
from envkiln.lock.conda.solver import CondaSolver, spec_name
from envkiln.lock.environment.conda_request import CondaRequest, try_solve
from envkiln.lock.environment.conflicts import LockRefusal
from envkiln.lock.resolving.available import on_the_channels
from envkiln.lock.resolving.hints import HintChecker, changed, joined, leaving_out, with_pip
from envkiln.lock.resolving.loop import SolveAttempt
from envkiln.lock.resolving.stacks import other_stacks
from envkiln.model.channels import channel_name
from envkiln.spec.cell import Cell


def conda_refusal(failed: SolveAttempt, requests: Sequence[CondaRequest]) -> LockRefusal:
    cell, checker = failed.cell, HintChecker(failed.solvers)
    solver = replace(failed.solvers.conda, preferred=failed.solvers.conda.installed)
    counts = range(1, len(requests))
    count = next((count for count in counts if try_solve(solver, requests[:count]) is None), len(requests))
    *before, culprit = requests[:count]
    name = spec_name([*culprit.specs, *culprit.constraints][0])
    if name not in (names := [*solver.package_names(), *(package.name for package in solver.installed)]):
        cause = f"asks for '{name}', which is not on {' or '.join(map(channel_name, solver.channels))}"
        if cell.cuda and culprit.at is cell.cuda:
            cause = (
                f"needs '{name}' for CUDA {cell.cuda}, and {' or '.join(map(channel_name, solver.channels))} has none"
            )
            otherwise = (
                "add a framework axis and list it under `from_pypi`, since its wheels include CUDA; or add a channel"
            )
            error = cell.error(
                f"{cause} for {cell.platform}",
                hint=joined(other_stacks(cell, failed.solvers), otherwise),
                at=culprit.at,
            )
            return LockRefusal(error, checker.working_axes)
        hint = next(_other_names(cell, culprit, name, names, checker), None)
        hint = hint or leaving_out(cell, culprit.at, name) or "check its spelling, and `channels`"
        return LockRefusal(cell.error(f"{cause} for {cell.platform}", hint=hint, at=culprit.at), checker.working_axes)
    context = f" for Python {cell.python}" + (f" and CUDA {cell.cuda}" if cell.cuda else "") if count > 2 else ""
    dated = f", as of {cell.spec.exclude_newer}" if cell.spec.exclude_newer else ""
    dated = f", among what {cell.spec.cutoff_text}" if cell.spec.has_a_period else dated
    held = (one for one in failed.solvers.parent.conda if try_solve(solver, [one, culprit]) is None)
    beside = next((f", beside {one.label}" for one in held), "") if try_solve(solver, [culprit]) else ""
    otherwise = (
        leaving_out(cell, culprit.at, name)
        or "envkiln found no single change that fixes this; try loosening several requirements"
    )
    is_a_framework = any(culprit.at is version for version in cell.frameworks.values())
    hint = joined(_possible_fixes(cell, solver, before, culprit, name, checker), "")
    hint = hint or joined(
        other_stacks(cell, failed.solvers) if is_a_framework or culprit.at is cell.cuda else (), otherwise
    )
    existing = on_the_channels(name, culprit.specs[0], cell.cuda, solver) if culprit.specs else ""
    facts = f"\n  {existing}" if existing else ""
    error = cell.error(
        f"can't get {culprit.label}{context} on {cell.platform}{dated}{beside}{facts}", hint=hint, at=culprit.at
    )
    return LockRefusal(
        error, checker.working_axes, is_about_cuda=is_a_framework or name.startswith(("torch", "pytorch"))
    )


def _other_names(
    cell: Cell, culprit: CondaRequest, name: str, names: Sequence[str], checker: HintChecker
) -> Iterator[str]:
    line, without = str(culprit.at), changed(cell, culprit.at, None)
    if name == CUDA_SELECTOR:
        for cuda in filter(None, [*re.findall(r"\d+\.\d+", line)[:1], cell.cuda]):
            if checker.works_with(without, "cuda", cuda):
                yield f"remove this line, and write `cuda: {cuda}`, which chooses the CUDA builds"
        return
    for close in difflib.get_close_matches(name, names, n=1, cutoff=0.8):
        if checker.outcome(changed(cell, culprit.at, line.replace(name, close, 1))):
            yield f"did you mean '{close}'?"
    if not leaving_out(cell, culprit.at, name) and checker.outcome(with_pip(without, name)):
        yield f"PyPI has it: write `pip: [{name}]` instead"


def _possible_fixes(
    cell: Cell, solver: CondaSolver, before: list[CondaRequest], culprit: CondaRequest, name: str, checker: HintChecker
) -> Iterator[str]:
    """Yield hints that would make the cell lock, found by loosening one requirement at a time and solving again."""

    def versions(requests: Sequence[CondaRequest], cuda: str | None = cell.cuda) -> dict[str, str]:
        return {package.name: package.version for package in try_solve(replace(solver, cuda=cuda), requests) or ()}

    axis = next((axis for axis, version in cell.frameworks.items() if version is culprit.at), None)
    if axis and checker.outcome(moved := cell.taking_from_pypi((*cell.moved_to_pypi, axis))):
        yield f"take it from PyPI with `from_pypi: [{axis}]`"
    elif axis and (cuda := checker.working_cuda(moved, checker.last_conflict)):
        yield f"take it from PyPI with `from_pypi: [{axis}]` and `cuda: {cuda}`"
    if culprit.at and (found := versions([*before, CondaRequest(name, (name,))]).get(name)):
        is_axis = axis or culprit.at is cell.python
        if culprit.at is not cell.cuda and checker.outcome(
            changed(cell, culprit.at, series(found) if is_axis else f"{name}={found}")
        ):
            yield f"{name} {series(found) if is_axis else found} would work"
    for index, other in enumerate(before):
        rest = [*before[:index], *before[index + 1 :], culprit]
        if other.at is cell.python:
            python = versions([*rest, CondaRequest("Python", ("python",))]).get("python")
            if python and checker.works_with(cell, "python", series(python)):
                yield f"it would work with Python {series(python)}"
        elif cell.cuda and other.at is cell.cuda:
            solved = versions([*rest, replace(other, specs=(), constraints=conda_variant_specs(cell.cuda))], "99")
            cuda = next((solved[name] for name in CONDA_VERSION_PACKAGES if name in solved), None)
            if cuda and checker.works_with(cell, "cuda", series(cuda)):
                yield f"it would work with CUDA {series(cuda)}"
        elif other.at and versions(rest) and checker.outcome(changed(cell, other.at, None)):
            yield f"it would work without {other.label}"
