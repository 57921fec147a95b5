"""Locks one cell, changing as little of its old lock as it can."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from packaging.requirements import Requirement

from envkiln.base.once import Once
from envkiln.base.plugins import plugins
from envkiln.base.progress import Reporter
from envkiln.lock.environment.clashes import Clash, clashes_in, refuse_clashes_with_conda
from envkiln.lock.environment.conda_refusal import conda_refusal
from envkiln.lock.environment.conda_request import CondaConflict
from envkiln.lock.environment.held_back import held_back, upper_limits
from envkiln.lock.environment.hints import Trials
from envkiln.lock.environment.notes import notes_on
from envkiln.lock.environment.pip_refusal import companion_refusal, pip_refusal
from envkiln.lock.environment.search import EnvironmentSearch, ForeignCompanion, PipConflict, Solvers
from envkiln.lock.extending.inheritance import Inheritance
from envkiln.lock.loosening.search import LooseningSearch, MovesToPypi
from envkiln.lock.pip.solver import Chosen, PipSolver
from envkiln.lock.solvers import solvers_for, undated
from envkiln.lock.sources import SourceLocker
from envkiln.lock.staleness.basis import basis_of
from envkiln.lock.staleness.moves import Moves, moves_from_sibling, moves_since, settled
from envkiln.lock.staleness.request import Update, request_hash
from envkiln.lock.supplies import missing_libraries, supplies_for
from envkiln.lock.system.base_image import open_base
from envkiln.lock.system.debian import solve_debian
from envkiln.model.lock import BASE_IMAGE, Basis, Distribution, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import fetcher_for


def solve(cell: Cell, old: Lock | None, update: Update, cache: Cache, reporter: Reporter, once: Once) -> Lock:
    """`old` may be a sibling's."""
    spec, now = cell.spec, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    os = BASE_IMAGE if spec.base else spec.os
    blank = Lock(format=1, cell=cell.name, platform=cell.platform.name, spec=request_hash(cell), date=now, os=os)
    blank = blank.in_edition(cell.edition).model_copy(update={"from_pypi": cell.moved_to_pypi})
    moves = Moves() if not old else moves_since(cell, old) if old.cell == cell.name else moves_from_sibling(cell, old)
    before = (undated(old) if moves.date else old) if old else blank
    # Before the solve, so that a file that is saved meanwhile leaves the lock stale.
    basis = basis_of(cell)
    fetcher = fetcher_for(cell, cache, reporter)
    if (parent := cell.parent) and parent.lock.base:
        before = before.model_copy(update={"base": parent.lock.base})
    base = open_base(cell, before, update, moves, cache, reporter)
    solvers = solvers_for(cell, before, update, moves, base, fetcher, once)
    inheritance = parent and Inheritance(cell, parent, solvers)
    try:
        search, loosened = _searched(cell, inheritance.attempts() if inheritance else [solvers])
    except MovesToPypi as move:
        return solve(cell.taking_from_pypi((*cell.moved_to_pypi, *move.axes)), old, update, cache, reporter, once)
    with ThreadPoolExecutor(1) as aside:
        causes, clashes = aside.submit(held_back, search), clashes_in(search)
        # What a source builds is not also taken from the index.
        left_out = {*map(requirement_name, spec.pip_dependencies_of), *spec.sources}
        added = [chosen for name, chosen in search.installed.items() if name not in left_out]
        packages = _with_packages(blank, search, added, clashes).model_copy(update={"base": base and base.pin})
        packages = inheritance.completed(packages) if inheritance else packages
        tools = PipSolver(search.pip.python, search.pip.files, search.pip.read, trusts_pins=not moves.indexes)
        source_locker = SourceLocker(cell, packages, before, update, moves, solvers.conda, tools, fetcher, base)
        sources = source_locker.lock_all([chosen for chosen in added if not chosen.candidate.is_wheel])
        supplies = supplies_for(search, packages)
        groups = [spec.feature_apt, [*spec.apt, *supplies.apt], *(source.apt for source in sources)]
        is_same_system = (before.os, before.base) == (os, packages.base)
        pins = inheritance.debian(os) if inheritance else before.debian if is_same_system else ()
        freed = Update() if inheritance else Update(update.everything, update.packages | update.debs)
        # Most cells of a matrix ask the same of Debian.
        question = (os, cell.platform, base and base.digest, tuple(map(tuple, groups)), pins, freed)
        debian = once.get(question, lambda: solve_debian(cell, groups, pins, freed, cache, base))
        lock = packages.model_copy(
            update={"debian": debian, "needed_apt": supplies.apt, "caches": supplies.caches, "sources": sources}
        )
        moved = inheritance.notes(lock) if inheritance else ()
        notes = (
            *loosened,
            *moved,
            *notes_on(search, lock, clashes),
            *supplies.notes,
            *missing_libraries(search, lock, cache),
        )
        said = {"notes": notes, "held_back": tuple(causes.result())}
    learned = {"upper_limits": upper_limits(search), "companions": tuple(sorted(search.conda.companions))}
    lock = _dated(lock, basis.model_copy(update={**said, **learned}), before)
    for module in plugins("envkiln.lock.checks"):
        module.check(cell, lock)
    return settled(cell, old or blank, lock, moves)


def _searched(cell: Cell, attempts: Iterable[Solvers]) -> tuple[EnvironmentSearch, list[str]]:
    """By the first attempt that works, with the notes on the lines of its users' files."""
    *strict, solvers = attempts
    try:
        loosening, search = _first_that_works(cell, strict) or (LooseningSearch(cell, solvers), None)
        search = search or loosening.run()
        _require_hashes(search)
        refuse_clashes_with_conda(search)
    except CondaConflict as conflict:
        raise conda_refusal(loosening.cell, conflict.requests, _trials(solvers)) from None
    except PipConflict as conflict:
        raise pip_refusal(conflict, _trials(solvers)) from None
    except ForeignCompanion as conflict:
        raise companion_refusal(cell, conflict) from None
    if moved := search.cell.moved_to_pypi[len(cell.moved_to_pypi) :]:
        raise MovesToPypi(moved)
    return search, loosening.notes(search)


def _trials(solvers: Solvers) -> Trials:
    """Hints take long to find, and a refusal of our own limits shows none."""
    return Trials(solvers, deadline=0) if solvers.update.has_limits else Trials(solvers)


def _first_that_works(cell: Cell, attempts: Iterable[Solvers]) -> tuple[LooseningSearch, EnvironmentSearch] | None:
    for solvers in attempts:
        with suppress(CondaConflict, PipConflict, ForeignCompanion):
            return (loosening := LooseningSearch(cell, solvers)), loosening.run()
    return None


def _require_hashes(search: EnvironmentSearch) -> None:
    for line, allowed in search.cell.spec.pip.hashes.items():
        chosen = search.installed.get(requirement_name(line))
        pin = chosen and chosen.candidate.file and search.pip.pin(chosen)
        if pin and search.pip.python.applies(Requirement(line)) and pin.sha256 not in allowed:
            hint = f"add --hash=sha256:{pin.sha256} if you trust it"
            raise search.cell.error(f"needs {pin.file}, which no --hash allows", hint=hint, at=line)


def _with_packages(blank: Lock, search: EnvironmentSearch, added: list[Chosen], clashes: dict[str, Clash]) -> Lock:
    def pinned(chosen: Chosen) -> PyPIPackage:
        wheel, clash = search.pip.pin(chosen), clashes.get(chosen.candidate.name)
        # Size decides a package's layer, and only some indexes list it.
        size = wheel.size or search.pip.files.fetcher.size_of(wheel)
        return wheel.model_copy(update={"size": size, "replaced_by": clash and clash.winner})

    with ThreadPoolExecutor(8) as pool:
        wheels = tuple(pool.map(pinned, [chosen for chosen in added if chosen.candidate.is_wheel]))
    replaced = {search.provided[name].by: name for name in search.installed if name in search.provided}
    replaced |= search.shadowed
    provided = sorted(one for one in search.provided.values() if one.by not in replaced)
    return blank.model_copy(
        update={
            "conda": tuple(
                one.model_copy(update={"replaced_by": replaced.get(one.name)}) for one in search.conda.packages
            ),
            "conda_cli": search.cli_apart,
            "provided": tuple(Distribution(name=one.name, version=one.version, by=one.by) for one in provided),
            "pypi": wheels,
        }
    )


def _dated(lock: Lock, basis: Basis, old: Lock) -> Lock:
    """A pin that is carried over keeps its date, since Debian may have replaced it by now."""
    kept = old.debian_dates
    dates = {file: kept.get(file, now) for file, now in lock.debian_dates.items()}
    latest = max(dates.values(), default=old.date or lock.date)
    earlier = sorted(set(dates.values()) - {latest})
    by_date = {date: tuple(file for file in dates if dates[file] == date) for date in earlier}
    return lock.model_copy(update={"date": latest, "basis": basis.model_copy(update={"debian_dates": by_date})})
