"""Keeps the wheels of a CUDA cell to its own CUDA, and CPU builds out of it."""

from collections.abc import Sequence

from envkiln.cuda.packages import wheel_cuda_major
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock, PyPIPackage
from envkiln.spec.cell import Cell


def check(cell: Cell, lock: Lock) -> None:
    if not cell.cuda:
        return
    major = cell.cuda.partition(".")[0]
    sdists = (source.sdist for source in lock.sources if source.sdist and source.name not in cell.spec.sources)
    wheels = [*lock.pypi, *sdists]
    majors = {wheel.name: found for wheel in wheels if (found := wheel_cuda_major(wheel.name, wheel.version))}
    for wheel in wheels:
        if majors.get(wheel.name, major) != major:
            asker = _asked_for(wheel, wheels)
            cause = f"would get {wheel.name} {wheel.version}, which is for CUDA {majors[wheel.name]}, through {asker}"
            hint = f"pick a release of {asker} for CUDA {major}, or take it from conda-forge"
            raise cell.error(cause, hint=hint, at=_typed(cell, asker))
    for framework in frameworks().values():
        for wheel in wheels:
            is_framework = wheel.name.removesuffix("-cpu") == framework.distribution
            if is_framework and not _has_cuda(wheel, majors):
                hint = f"ask for {framework.requirement(cell.cuda)} from an index with CUDA builds"
                cause = f"would get a CPU build of {wheel.name} {wheel.version} for {cell.platform}"
                raise cell.error(cause, hint=hint, at=_typed(cell, _asked_for(wheel, wheels)))


def _has_cuda(wheel: PyPIPackage, majors: dict[str, str]) -> bool:
    return wheel.name in majors or any(name in majors for name in wheel.needs)


def _asked_for(wheel: PyPIPackage, wheels: Sequence[PyPIPackage]) -> str:
    """The package at the top of a chain of dependencies that leads to this one."""
    chain = [wheel.name]
    while parent := next((wheel for wheel in wheels if chain[-1] in wheel.needs and wheel.name not in chain), None):
        chain.append(parent.name)
    return chain[-1]


def _typed(cell: Cell, project: str) -> object:
    for name, version in cell.frameworks.items():
        if frameworks()[name].distribution == project:
            return version
    return next((line for line in cell.spec.pip.wanted if line.lower().startswith(project)), cell.cuda)
