"""What a cell asks of conda, and what to tell the user when that can't be had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envkiln.base.errors import InputError, suggest
from envkiln.cuda.packages import CONDA_VERSION_PACKAGES, conda_runtime, conda_variant_specs, conda_version_specs
from envkiln.lock.conda import CondaSolver, Unsolvable, spec_name
from envkiln.model.channels import channel_name
from envkiln.model.facts import frameworks
from envkiln.model.lock import CondaPackage
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class Constraint:
    """One thing that the user asked for, as conda specs."""

    label: str
    specs: tuple[str, ...]
    at: object = None
    constraints: tuple[str, ...] = ()


def solve_conda(cell: Cell, solver: CondaSolver, limits: Sequence[Constraint]) -> tuple[CondaPackage, ...]:
    requests = [*_requested(cell), *limits]
    try:
        return _solve(solver, requests)
    except Unsolvable:
        raise _explained(cell, replace(solver, preferred=()), requests) from None


def _solve(solver: CondaSolver, requests: Sequence[Constraint]) -> tuple[CondaPackage, ...]:
    return solver.solve(
        [spec for request in requests for spec in request.specs],
        [spec for request in requests for spec in request.constraints],
    )


def _requested(cell: Cell) -> Iterator[Constraint]:
    if cell.spec.base_python:
        yield Constraint("packages beside the base's Python", (), None, ("python <0",))
        yield replace(_accelerator(cell), specs=())
        yield from (Constraint(f"{spec} without conda's own Python", (spec,), spec) for spec in cell.spec.conda)
        return
    # The free-threaded builds have another ABI, and few packages.
    usual_abi = ('python_abi[build="^.*_cp3[0-9]+m?$"]',)
    yield Constraint(f"Python {cell.python}", (f"python={cell.python}", "pip"), cell.python, usual_abi)
    yield _accelerator(cell)
    for name, version in cell.frameworks.items():
        if name not in cell.spec.from_pypi:
            framework = frameworks()[name]
            label = f"a {'CUDA' if cell.cuda else 'CPU'} build of {name} {version}"
            yield Constraint(label, (f"{framework.conda}={version}",), version)
    for spec in cell.spec.conda:
        yield Constraint(spec, (spec,), spec)
    if cell.spec.conda_cli:
        yield Constraint("the conda command (`conda_cli: false` leaves it out)", ("conda",))


def _accelerator(cell: Cell) -> Constraint:
    """Binds every framework to the right kind of build, also one that is only a dependency."""
    variants = conda_variant_specs(cell.cuda)
    if not cell.cuda:
        return Constraint("CPU builds", (), None, variants)
    # Wheels bring their own CUDA libraries.
    from_wheels = cell.frameworks and all(name in cell.spec.from_pypi for name in cell.frameworks)
    runtime = () if from_wheels else (conda_runtime(cell.cuda),)
    return Constraint(f"CUDA {cell.cuda}", runtime, cell.cuda, conda_version_specs(cell.cuda) + variants)


def _explained(cell: Cell, solver: CondaSolver, requests: Sequence[Constraint]) -> InputError:
    count = next(count for count in range(1, len(requests) + 1) if _attempt(solver, requests[:count]) is None)
    *before, culprit = requests[:count]
    name = spec_name([*culprit.specs, *culprit.constraints][0])
    if name not in (names := solver.package_names()):
        cause = f"asks for '{name}', which is not on {' or '.join(map(channel_name, solver.channels))}"
        hint = f"{suggest(name, names, listing=False)} (a package from PyPI goes under `pip`)"
        return cell.error(f"{cause} for {cell.platform}", hint=hint, at=culprit.at)
    ways = list(_ways_out(cell, solver, before, culprit, name))
    if culprit.at in cell.frameworks.values() and name in frameworks():
        ways.append(f"take it from PyPI with `from_pypi: [{name}]`")
    context = f" for Python {cell.python}" + (f" and CUDA {cell.cuda}" if cell.cuda else "") if count > 2 else ""
    hint = "; or ".join(ways) or f"no version of {name} fits the rest of the cell on {cell.platform}"
    return cell.error(f"can't get {culprit.label}{context} on {cell.platform}", hint=hint, at=culprit.at)


def _ways_out(
    cell: Cell, solver: CondaSolver, before: list[Constraint], culprit: Constraint, name: str
) -> Iterator[str]:
    """Loosens one thing at a time, and says what the solver then finds."""
    if found := _attempt(solver, [*before, Constraint(name, (name,))]):
        yield f"{name} {found[name]} would work"
    for index, other in enumerate(before):
        rest = [*before[:index], *before[index + 1 :], culprit]
        if other.at is cell.python:
            if found := _attempt(solver, [*rest, Constraint("Python", ("python",))]):
                yield f"it would work with Python {_series(found['python'])}"
        elif cell.cuda and other.at is cell.cuda:
            builds = replace(other, specs=(), constraints=conda_variant_specs(cell.cuda))
            found = _attempt(replace(solver, cuda="99"), [*rest, builds]) or {}
            if cuda := next((found[name] for name in CONDA_VERSION_PACKAGES if name in found), None):
                yield f"it would work with CUDA {_series(cuda)}"
        elif other.at and _attempt(solver, rest):
            yield f"it would work without {other.label}"


def _attempt(solver: CondaSolver, requests: Sequence[Constraint]) -> dict[str, str] | None:
    try:
        return {package.name: package.version for package in _solve(solver, requests)}
    except Unsolvable:
        return None


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])
