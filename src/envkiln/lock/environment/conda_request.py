"""Translates a cell's axes and `conda` lines into requests for conda's solver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envkiln.cuda.packages import conda_runtime, conda_variant_specs, conda_version_specs
from envkiln.lock.conda.solver import CondaSolver, Unsolvable
from envkiln.model.facts import frameworks
from envkiln.model.lock import CondaPackage
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class CondaRequest:
    """One thing that the user requested, as conda specs."""

    label: str
    specs: tuple[str, ...]
    at: object = None
    constraints: tuple[str, ...] = ()


CONDA_COMMAND = CondaRequest("the conda command (`conda_cli: false` leaves it out)", ("conda",))
# Free-threaded Python builds have a different ABI and few packages, so we rule them out.
_USUAL_ABI = ('python_abi[build="^.*_cp3[0-9]+m?$"]',)
ANY_PYTHON = CondaRequest("Python", ("python >=3", "pip"), None, _USUAL_ABI)
"""The fallback for the conda command, if the channel has no build of conda for the cell's Python version."""


def try_solve(solver: CondaSolver, requests: Sequence[CondaRequest]) -> tuple[CondaPackage, ...] | None:
    try:
        return solver.solve(
            [spec for request in requests for spec in request.specs],
            [spec for request in requests for spec in request.constraints],
        )
    except Unsolvable:
        return None


def requested(cell: Cell) -> Iterator[CondaRequest]:
    """Yield everything that the cell requests from conda, except the conda command."""
    yield from (CondaRequest(f"the constraint {spec}", (), spec, (spec,)) for spec in cell.spec.conda_constraints)
    if cell.spec.base_python:
        yield CondaRequest("packages beside the base's Python", (), None, ("python <0",))
        yield replace(_accelerator(cell), specs=())
        yield from (CondaRequest(f"{spec} without conda's own Python", (spec,), spec) for spec in cell.spec.conda)
        return
    yield python_request(cell)
    yield _accelerator(cell)
    for name, version in cell.frameworks.items():
        if name not in cell.spec.from_pypi:
            framework = frameworks()[name]
            label = f"a {'CUDA' if cell.cuda else 'CPU'} build of {name} {version}"
            yield CondaRequest(label, (f"{framework.conda}={version}",), version)
    for spec in cell.spec.conda:
        yield CondaRequest(spec, (spec,), spec)


def python_request(cell: Cell) -> CondaRequest:
    return CondaRequest(f"Python {cell.python}", (f"python={cell.python}", "pip"), cell.python, _USUAL_ABI)


def _accelerator(cell: Cell) -> CondaRequest:
    """Return the request that selects CPU or CUDA builds of every framework, even one that is only a dependency."""
    variants = conda_variant_specs(cell.cuda)
    if not cell.cuda:
        return CondaRequest("CPU builds", (), None, variants)
    # Wheels bring their own CUDA libraries.
    from_wheels = cell.frameworks and all(name in cell.spec.from_pypi for name in cell.frameworks)
    runtime = () if from_wheels else (conda_runtime(cell.cuda),)
    return CondaRequest(f"CUDA {cell.cuda}", runtime, cell.cuda, conda_version_specs(cell.cuda) + variants)
