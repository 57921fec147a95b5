"""Tells the packages that a cell asks for by name from those that only came along."""

import re
from collections.abc import Iterator, Mapping, Sequence

from envkiln.cuda.packages import CONDA_VERSION_PACKAGES
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.record import recorded

PackageKey = tuple[str, str]
"""A package's kind and name, as a `Change` has them."""


def requested_in(lock: Lock, cell: Cell | None = None) -> frozenset[PackageKey]:
    """Without the cell, go by the lines that the lock kept. If it kept none, take what no other package needs."""
    request = recorded(cell.spec, cell.rules) if cell else lock.basis.request if lock.basis else None
    named = _unneeded(lock) if request is None else _named_by(request, lock)
    return frozenset((*named, *_of_the_axes(lock), *_with_an_entry(lock)))


def requested_on_either_side(old: Lock, new: Lock, cell: Cell) -> frozenset[PackageKey]:
    """Add what the old lock says that it was asked for, so that a line that was removed counts too."""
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
    """These are in a lock only because a line gives their address or their repository."""
    yield from (("pypi", wheel.name) for wheel in lock.pypi if wheel.asked)
    yield from (("source", source.name) for source in lock.all_sources if source.asked)
    yield from (("model", model.repo) for model in lock.all_models)
    yield from (("download", file.path) for file in lock.all_downloads)


def _suppliers(project: str, lock: Lock) -> Iterator[PackageKey]:
    """A line of pip's may be met by a wheel, by an sdist or by a conda package of another name."""
    yield from (("pypi", project), ("source", project))
    yield from (("conda", one.by) for one in lock.provided if one.name == project)
