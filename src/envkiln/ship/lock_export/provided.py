"""The Python packages that an image gets from conda or from its base image."""

from typing import NamedTuple

from packaging.version import Version

from envkiln.base.addresses import is_address
from envkiln.lock.conda.provided import provided_by
from envkiln.lock.environment.conda_request import requested
from envkiln.model.channels import DEFAULT_CHANNEL, channel_name
from envkiln.model.closure import package_closure
from envkiln.model.lock import CondaPackage, Distribution
from envkiln.ship.lock_export.context import LockExport
from envkiln.spec.language.requirements import requirement_name


class Preinstalled(NamedTuple):
    name: str
    version: Version
    is_private: bool
    """Whether the package is from a private channel, so that its name may belong to someone else on PyPI."""
    serves_only_conda: bool


def preinstalled(export: LockExport) -> list[Preinstalled]:
    lock = export.lock
    found = lock.provided
    if not found and not export.cell.spec.base_python:  # The lock lists these only if the cell has pip packages.
        kept = [package for package in lock.conda if not package.replaced_by]
        listed = provided_by(kept, export.fetcher).values()
        found = tuple(Distribution(name=one.name, version=one.version, by=one.by) for one in listed)
    channels = {package.name: export.fetcher.channel_of(package) for package in lock.conda}
    private = {name for name, place in channels.items() if is_address(place) and channel_name(place) != DEFAULT_CHANNEL}
    command = _only_for_the_conda_command(export, found)
    return [Preinstalled(one.name, Version(one.version), one.by in private, one.by in command) for one in found]


def _only_for_the_conda_command(export: LockExport, found: tuple[Distribution, ...]) -> set[str]:
    cell, lock = export.cell, export.lock.model_copy(update={"provided": found})

    def closure(names: list[str]) -> set[str]:
        return {package.name for package in package_closure(names, lock) if isinstance(package, CondaPackage)}

    command = closure(["conda"])
    specs = [spec.rpartition("::")[2] for request in requested(cell) for spec in request.specs]
    lines = [*specs, *cell.spec.pip.wanted, *cell.spec.pip_dependencies_of]
    wanted = [*map(requirement_name, lines), *(name for source in lock.sources for name in source.needs)]
    # conda's names are not normalised as pip's are.
    wanted += (one.name for one in lock.conda if one.name not in command or requirement_name(one.name) in wanted)
    return command - closure([*wanted, *(wheel.name for wheel in lock.pypi)])
