"""Locks one cell, changing as little of its old lock as it can."""

from dataclasses import replace
from datetime import UTC, datetime

from envkiln.base.plugins import plugins
from envkiln.base.progress import Reporter
from envkiln.lock.base_image import open_base
from envkiln.lock.basis import basis_of
from envkiln.lock.conda import CondaSolver
from envkiln.lock.debian import solve_debian
from envkiln.lock.moves import Moves, moves_since, settled
from envkiln.lock.pypi import PyPISolver
from envkiln.lock.python import solve_beside_base, solve_environment
from envkiln.lock.request import Update, request_hash
from envkiln.lock.sources import SourceLocker
from envkiln.model.facts import debian_releases
from envkiln.model.lock import BASE_IMAGE, Basis, Distribution, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher, fetcher_for


def solve(cell: Cell, old: Lock | None, update: Update, cache: Cache, reporter: Reporter) -> Lock:
    spec, now = cell.spec, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    os = BASE_IMAGE if spec.base else spec.os
    blank = Lock(format=1, cell=cell.name, platform=cell.platform.name, spec=request_hash(cell), date=now, os=os)
    blank = blank.in_edition(cell.edition)
    moves = moves_since(cell, old) if old else Moves()
    old = old or blank
    # Before the solve, so that a file that is saved meanwhile leaves the lock stale.
    basis = basis_of(cell)
    fetcher = fetcher_for(cell, cache, reporter)
    base = open_base(cell, old, update, moves, cache, reporter)
    pinned_base = base.pin if base else None
    glibc = base.glibc if base else debian_releases()[os].glibc
    conda = CondaSolver(
        cache, spec.channels, cell.platform, glibc, cell.cuda, moves.channels or bool(old.moved_channels)
    )
    pypi = PyPISolver(
        cache, spec.indexes, cell.platform, glibc, cell.python, moves.indexes, spec.pip.allows_prereleases
    )
    solvers = (
        replace(conda, preferred=update.keeping(old.conda)),
        replace(pypi, preferred=update.keeping([*old.pypi, *(source.sdist for source in old.sources if source.sdist)])),
    )
    if base and spec.base_python:
        environment = solve_beside_base(cell, *solvers, base.provided)
    else:
        environment = solve_environment(cell, *solvers, fetcher)
    provided = sorted(environment.provided.values())
    packages = blank.model_copy(
        update={
            "base": pinned_base,
            "conda": environment.conda,
            "provided": tuple(
                Distribution(name=distribution.name, version=distribution.version, by=distribution.by)
                for distribution in provided
            ),
            "pypi": tuple(_sized(package, fetcher) for package in environment.pypi if package.is_wheel),
        }
    )
    sdists = [package for package in environment.pypi if not package.is_wheel]
    sources = SourceLocker(cell, packages, old, update, moves, conda, pypi, fetcher, base).lock_all(sdists)
    groups = [spec.feature_apt, spec.apt, *(source.apt for source in sources)]
    is_same_system = (old.os, old.base) == (os, pinned_base)
    debian = solve_debian(cell, groups, old.debian if is_same_system else (), update, cache, base)
    lock = _dated(packages.model_copy(update={"debian": debian, "sources": sources}), basis, old)
    for module in plugins("envkiln.lock.checks"):
        module.check(cell, lock)
    return settled(cell, old, lock, moves)


def _dated(lock: Lock, basis: Basis, old: Lock) -> Lock:
    """A pin that is carried over keeps its date, since Debian may have replaced it by now."""
    kept = old.debian_dates
    dates = {file: kept.get(file, now) for file, now in lock.debian_dates.items()}
    latest = max(dates.values(), default=old.date or lock.date)
    earlier = sorted(set(dates.values()) - {latest})
    by_date = {date: tuple(file for file in dates if dates[file] == date) for date in earlier}
    return lock.model_copy(update={"date": latest, "basis": basis.model_copy(update={"debian_dates": by_date})})


def _sized(wheel: PyPIPackage, fetcher: Fetcher) -> PyPIPackage:
    """Size decides a package's layer, and only some indexes list it."""
    return wheel if wheel.size else wheel.model_copy(update={"size": fetcher.size_of(wheel)})
