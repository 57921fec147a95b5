"""Infers from a Python project's code what its build needs, such as torch, NumPy or nvcc."""

from collections.abc import Sequence
from typing import NamedTuple

from envkiln.base.versions import major
from envkiln.cuda.nvcc import nvcc_packages
from envkiln.cuda.packages import runtime_wheel_cuda
from envkiln.lock.pip.backend import undeclared_tools
from envkiln.lock.pip.code import PythonProject
from envkiln.model.closure import packages_by_name
from envkiln.model.facts import extension_facts
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name


class BuildNeeds(NamedTuple):
    against: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    pip: Sequence[str] = ()
    conda: Sequence[str] = ()
    uses_nvcc: bool = False
    nvcc: str | None = None
    """The nvcc version to build with, if it differs from the cell's CUDA version."""
    asks_for_libraries: bool = False


def build_needs(cell: Cell, name: str, project: PythonProject, lock: Lock) -> BuildNeeds:
    in_the_image = {*packages_by_name(lock), *(one.name for one in lock.provided)}
    tools = undeclared_tools(project)
    if not (project.imports("torch") and "torch" in in_the_image):
        declared = set(map(requirement_name, project.build_system["requires"]))
        if project.imports("numpy") and "numpy" not in declared:
            return BuildNeeds(("numpy",), pip=tools) if "numpy" in in_the_image else BuildNeeds(pip=[*tools, "numpy"])
        return BuildNeeds(pip=tools)
    facts = extension_facts()
    known, uses_nvcc = facts.projects.get(name), bool(cell.cuda and project.has_cuda_code)
    endings = facts.env | (facts.cuda_env if uses_nvcc else {})
    env = {variable: value for ending, value in endings.items() for variable in project.variables(ending)}
    env |= known.cuda_env if known and uses_nvcc else {}
    against = (package for package in ("torch", "numpy", *(known.against if known else ())) if package in in_the_image)
    needs = BuildNeeds(tuple(against), tuple(map("=".join, sorted(env.items()))), [*tools, *facts.tools])
    if not uses_nvcc:
        return needs
    assert cell.cuda
    runtime = next(filter(None, (runtime_wheel_cuda(wheel.name, wheel.version) for wheel in lock.pypi)), None)
    is_from_wheels = runtime and any(wheel.name == "torch" for wheel in lock.pypi)
    if major(cell.cuda) < nvcc_packages().conda.since or cell.spec.base_python:
        return needs._replace(uses_nvcc=True)
    if is_from_wheels and runtime and major(runtime) == major(cell.cuda):
        return needs._replace(uses_nvcc=True, nvcc=runtime)
    return needs._replace(uses_nvcc=True, conda=facts.headers)
