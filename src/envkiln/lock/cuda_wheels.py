"""Keeps the wheels of a CUDA cell to its own CUDA, and CPU builds out of it."""

import re
from collections.abc import Sequence

from envkiln.facts import facts
from envkiln.lock.model import PyPIPackage
from envkiln.spec.cell import Cell

# As in nvidia-cublas-cu12, cupy-cuda12x, jax-cuda13-plugin and torch 2.5.1+cu118.
_MAJOR = re.compile(r"[-+]cu(?:da)?(1\d)(?:\d|x)?\b")
_RUNTIME = "nvidia-cuda-runtime"


def constraints(cell: Cell) -> list[str]:
    if not cell.cuda:
        return []
    major = int(cell.cuda.partition(".")[0])
    return [f"{_RUNTIME}{'' if major >= 13 else f'-cu{major}'}=={cell.cuda}.*"]


def verify(cell: Cell, wheels: Sequence[PyPIPackage]) -> None:
    if not cell.cuda:
        return
    major = cell.cuda.partition(".")[0]
    majors = {wheel.name: found for wheel in wheels if (found := _cuda_major(wheel))}
    for wheel in wheels:
        if majors.get(wheel.name, major) != major:
            asker = _asked_for(wheel, wheels)
            cause = f"would get {wheel.name} {wheel.version}, which is for CUDA {majors[wheel.name]}, through {asker}"
            hint = f"pick a release of {asker} for CUDA {major}, or take it from conda-forge"
            raise cell.error(cause, hint=hint, at=_typed(cell, asker))
    for framework in facts("frameworks").values():
        for wheel in wheels:
            is_framework = wheel.name.removesuffix("-cpu") == framework["distribution"]
            if is_framework and not _has_cuda(wheel, majors):
                hint = f"ask for {framework['pypi']['cuda'].format(major=major)} from an index with CUDA builds"
                cause = f"would get a CPU build of {wheel.name} {wheel.version} for {cell.platform}"
                raise cell.error(cause, hint=hint, at=_typed(cell, _asked_for(wheel, wheels)))


def _cuda_major(wheel: PyPIPackage) -> str | None:
    if found := _MAJOR.search(f"{wheel.name} {wheel.version}"):
        return found[1]
    return wheel.version.partition(".")[0] if wheel.name in (_RUNTIME, "cuda-toolkit") else None


def _has_cuda(wheel: PyPIPackage, majors: dict[str, str]) -> bool:
    return wheel.name in majors or any(name in majors for name in wheel.needs)


def _asked_for(wheel: PyPIPackage, wheels: Sequence[PyPIPackage]) -> str:
    """The package at the top of a chain of dependencies that leads to this one."""
    chain = [wheel.name]
    while parent := next((each for each in wheels if chain[-1] in each.needs and each.name not in chain), None):
        chain.append(parent.name)
    return chain[-1]


def _typed(cell: Cell, project: str) -> object:
    for name, version in cell.frameworks.items():
        if facts("frameworks")[name]["distribution"] == project:
            return version
    return next((line for line in cell.spec.pip.wanted if line.lower().startswith(project)), cell.cuda)
