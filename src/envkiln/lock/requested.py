"""Distinguishes the packages that a cell requests by name from those that are only dependencies."""

import re
from collections.abc import Iterator, Mapping, Sequence

from envkiln.cuda.packages import CONDA_VERSION_PACKAGES
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.record import recorded

PackageKey = tuple[str, str]
"""A package's kind and name, as in the first two fields of a `Change`."""


def requested_in(lock: Lock, cell: Cell | None = None) -> frozenset[PackageKey]:
    """Return the packages in a lock that the cell requests by name.

    If no cell is given, use the requirements recorded in the lock. If the lock recorded none, return the packages that
    no other package depends on.
    """
    request = recorded(cell.spec, cell.rules) if cell else lock.basis.request if lock.basis else None
    named = _unneeded(lock) if request is None else _named_by(request, lock)
    return frozenset((*named, *_of_the_axes(lock), *_with_an_entry(lock)))


def requested_on_either_side(old: Lock, new: Lock, cell: Cell) -> frozenset[PackageKey]:
    """Return the packages that the old or the new lock requested, so that a removed requirement counts too."""
    has_its_lines = old.basis and old.basis.request is not None
    return requested_in(new, cell) | requested_in(old, None if has_its_lines else cell)


def _named_by(request: Mapping[str, Sequence[str]], lock: Lock) -> Iterator[PackageKey]:
    yield from (("debian", line.partition("=")[0]) for line in request.get("apt", ()))
    for line in request.get("conda", ()):
        yield "conda", re.split(r"[\s=<>!~\[]", line.rpartition("::")[2].lower())[0]
    for line in request.get("pip", ()):
        yield from _suppliers(requirement_name(line), lock)


def _unneeded(lock: Lock) -> Iterator[PackageKey]:
    projects = {name for wheel in lock.pypi for name in wheel.needs}
    projects |= {name for source in lock.all_sources for name in (source.sdist or source).needs}
    needed = {key for project in projects for key in _suppliers(project, lock)}
    needed |= {("conda", name) for package in lock.conda for name in package.needs}
    yield from {("conda", package.name) for package in lock.conda} - needed
    yield from {key for pin in lock.beside_conda for key in _suppliers(pin.name, lock)} - needed


def _of_the_axes(lock: Lock) -> Iterator[PackageKey]:
    yield from (("conda", name) for name in ("python", *CONDA_VERSION_PACKAGES))
    for framework in frameworks().values():
        yield "conda", framework.conda
        yield "pypi", framework.distribution


def _with_an_entry(lock: Lock) -> Iterator[PackageKey]:
    """Yield the pins that the cell gives a URL or a repository for. These are never mere dependencies."""
    yield from (("pypi", wheel.name) for wheel in lock.pypi if wheel.asked)
    yield from (("source", source.name) for source in lock.all_sources if source.asked)
    yield from (("model", model.repo) for model in lock.all_models)
    yield from (("download", file.path) for file in lock.all_downloads)


def _suppliers(project: str, lock: Lock) -> Iterator[PackageKey]:
    """Yield each package that may satisfy a pip requirement: a wheel, an sdist, or a conda package of any name."""
    yield from (("pypi", project), ("source", project))
    yield from (("conda", one.by) for one in lock.provided if one.name == project)
