"""What a cell asks of conda, and what to tell the user when that can't be had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envkiln.errors import InputError, suggest
from envkiln.facts import facts
from envkiln.fetch.mirrors import channel_name
from envkiln.lock.conda import CondaSolver, Unsolvable, spec_name
from envkiln.lock.model import CondaPackage
from envkiln.spec.cell import Cell

_CUDA_BUILDS = '[build="*cuda*"]'
_CPU_BUILDS = '[build="^(cpu|py|h).*$"]'


@dataclass(frozen=True)
class Want:
    """One thing that the user asked for, as conda specs."""

    label: str
    specs: tuple[str, ...]
    at: object = None
    constraints: tuple[str, ...] = ()


def solve_conda(cell: Cell, solver: CondaSolver, limits: Sequence[Want]) -> tuple[CondaPackage, ...]:
    wants = [*_wants(cell), *limits]
    try:
        return _solve(solver, wants)
    except Unsolvable:
        raise _explained(cell, replace(solver, preferred=()), wants) from None


def _solve(solver: CondaSolver, wants: Sequence[Want]) -> tuple[CondaPackage, ...]:
    return solver.solve(
        [spec for want in wants for spec in want.specs], [spec for want in wants for spec in want.constraints]
    )


def _wants(cell: Cell) -> Iterator[Want]:
    if cell.spec.base_python:
        yield Want("packages beside the base's Python", (), None, ("python <0",))
        yield replace(_accelerator(cell), specs=())
        yield from (Want(f"{spec} without conda's own Python", (spec,), spec) for spec in cell.spec.conda)
        return
    # The free-threaded builds have another ABI, and few packages.
    usual_abi = ('python_abi[build="^.*_cp3[0-9]+m?$"]',)
    yield Want(f"Python {cell.python}", (f"python={cell.python}", "pip"), cell.python, usual_abi)
    yield _accelerator(cell)
    for name, version in cell.frameworks.items():
        if name not in cell.spec.from_pypi:
            framework = facts("frameworks")[name]
            label = f"a {'CUDA' if cell.cuda else 'CPU'} build of {name} {version}"
            yield Want(label, (f"{framework['conda']}={version}",), version)
    for spec in cell.spec.conda:
        yield Want(spec, (spec,), spec)
    if cell.spec.conda_cli:
        yield Want("the conda command (`conda_cli: false` leaves it out)", ("conda",))


def _accelerator(cell: Cell) -> Want:
    """Binds every framework to the right kind of build, also one that is only a dependency."""
    builds = _CUDA_BUILDS if cell.cuda else _CPU_BUILDS
    variants = tuple(framework["variant"] + builds for framework in facts("frameworks").values())
    if not cell.cuda:
        return Want("CPU builds", (), None, variants)
    runtime = "cudatoolkit" if int(cell.cuda.partition(".")[0]) < 12 else "cuda-cudart"
    # Wheels bring their own CUDA libraries.
    from_wheels = cell.frameworks and all(name in cell.spec.from_pypi for name in cell.frameworks)
    one_cuda = (f"cuda-version={cell.cuda}", f"cudatoolkit={cell.cuda}")
    return Want(f"CUDA {cell.cuda}", () if from_wheels else (runtime,), cell.cuda, one_cuda + variants)


def _explained(cell: Cell, solver: CondaSolver, wants: Sequence[Want]) -> InputError:
    count = next(count for count in range(1, len(wants) + 1) if _attempt(solver, wants[:count]) is None)
    *before, culprit = wants[:count]
    name = spec_name([*culprit.specs, *culprit.constraints][0])
    if name not in (names := solver.package_names()):
        cause = f"asks for '{name}', which is not on {' or '.join(map(channel_name, solver.channels))}"
        hint = f"{suggest(name, names, listing=False)} (a package from PyPI goes under `pip`)"
        return cell.error(f"{cause} for {cell.platform}", hint=hint, at=culprit.at)
    ways = list(_ways_out(cell, solver, before, culprit, name))
    if culprit.at in cell.frameworks.values() and name in facts("frameworks"):
        ways.append(f"take it from PyPI with `from_pypi: [{name}]`")
    context = f" for Python {cell.python}" + (f" and CUDA {cell.cuda}" if cell.cuda else "") if count > 2 else ""
    hint = "; or ".join(ways) or f"no version of {name} fits the rest of the cell on {cell.platform}"
    return cell.error(f"can't get {culprit.label}{context} on {cell.platform}", hint=hint, at=culprit.at)


def _ways_out(cell: Cell, solver: CondaSolver, before: list[Want], culprit: Want, name: str) -> Iterator[str]:
    """Loosens one thing at a time, and says what the solver then finds."""
    if found := _attempt(solver, [*before, Want(name, (name,))]):
        yield f"{name} {found[name]} would work"
    for index, other in enumerate(before):
        rest = [*before[:index], *before[index + 1 :], culprit]
        if other.at is cell.python:
            if found := _attempt(solver, [*rest, Want("Python", ("python",))]):
                yield f"it would work with Python {_series(found['python'])}"
        elif cell.cuda and other.at is cell.cuda:
            builds = replace(other, specs=(), constraints=other.constraints[2:])
            found = _attempt(replace(solver, cuda="99"), [*rest, builds]) or {}
            if cuda := found.get("cudatoolkit") or found.get("cuda-version"):
                yield f"it would work with CUDA {_series(cuda)}"
        elif other.at and _attempt(solver, rest):
            yield f"it would work without {other.label}"


def _attempt(solver: CondaSolver, wants: Sequence[Want]) -> dict[str, str] | None:
    try:
        return {package.name: package.version for package in _solve(solver, wants)}
    except Unsolvable:
        return None


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])
