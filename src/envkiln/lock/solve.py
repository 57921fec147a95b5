"""Locks one cell, changing as little of its old lock as it can."""

from concurrent.futures import ThreadPoolExecutor

from envkiln.base.once import Once
from envkiln.base.progress import Reporter
from envkiln.lock.environment.clashes import Clash, clashes_in, refuse_clashes_with_conda
from envkiln.lock.environment.conflicts import AbiConflict, CondaConflict, PipConflict
from envkiln.lock.environment.held_back import held_back, upper_limits
from envkiln.lock.environment.notes import notes_on
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.environment.stated_hashes import require_hashes
from envkiln.lock.extending.debian import unstated_apt
from envkiln.lock.pip.solver import PipSolver, ResolvedPackage
from envkiln.lock.resolving.conda_refusal import conda_refusal
from envkiln.lock.resolving.loop import SolveAttempt, loosening_with, resolve
from envkiln.lock.resolving.pip_refusal import abi_refusal, pip_refusal
from envkiln.lock.resolving.stacks import require_cuda_builds
from envkiln.lock.solvers import SolveSetup
from envkiln.lock.sources import SourceLocker
from envkiln.lock.staleness.local_files import local_files
from envkiln.lock.staleness.origins import old_lock_if_same_files
from envkiln.lock.staleness.request import Update
from envkiln.lock.supplies import missing_libraries, supplies_for
from envkiln.lock.system.debian import solve_debian
from envkiln.lock.system.expected_files import base_additions
from envkiln.model.lock import Distribution, Lock, LockMetadata, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.record import recorded_request
from envkiln.store.cache import Cache

_NO_INDEX = "the parent turns off the default index; add `-f FOLDER` to `pip`, or write `indexes: [default]`"


def solve(cell: Cell, old: Lock | None, update: Update, cache: Cache, reporter: Reporter, once: Once) -> Lock:
    """Solve a cell and return its new lock, keeping the pins of `old` where possible. `old` may be a sibling's lock."""
    setup, attempt = _resolved(cell, old, update, cache, reporter, once)
    cell, resolver = setup.cell, attempt.resolver
    # Explaining why packages are held back takes many requests, so it runs concurrently with the other steps.
    with ThreadPoolExecutor(1) as aside:
        causes = aside.submit(held_back, resolver)
        clashes = clashes_in(resolver)
        lock = _with_packages(setup, resolver, clashes)
        lock = _with_sources(lock, setup, resolver)
        supplies = supplies_for(resolver, lock)
        additions = base_additions(setup.base, lock, setup.before, once)
        inherited_apt = unstated_apt(parent) if (parent := cell.parent) else ()
        needed_apt = tuple(sorted({*supplies.apt, *additions.apt, *inherited_apt}))
        lock = lock.model_copy(update={"needed_apt": needed_apt, **supplies.settings})
        lock = _with_debian(lock, setup, update, once)
        notes = (
            *(attempt.loosening.notes(resolver) if attempt.loosening else ()),
            *(setup.inheritance.notes(lock) if setup.inheritance else ()),
            *notes_on(resolver, lock, clashes),
            *supplies.notes,
            *additions.notes,
            *missing_libraries(resolver, lock, cache),
        )
    metadata = LockMetadata(
        hashes=setup.input_hashes,
        request=recorded_request(cell.spec, cell.rules),
        notes=notes,
        held_back=tuple(causes.result()),
        companions=tuple(sorted(resolver.conda.companions)),
        upper_limits=upper_limits(resolver),
        local_files=local_files(cell, lock),
    )
    lock = _dated(lock, metadata, setup.before)
    return old_lock_if_same_files(cell, old, lock, setup.changed) if old else lock


def _resolved(
    cell: Cell, old: Lock | None, update: Update, cache: Cache, reporter: Reporter, once: Once
) -> tuple[SolveSetup, SolveAttempt]:
    setups = Once()

    def setup_for(one: Cell) -> SolveSetup:
        moved = one.moved_to_pypi
        return setups.get(moved, lambda: SolveSetup(cell.taking_from_pypi(moved), old, update, cache, reporter, once))

    inheritance = setup_for(cell).inheritance if cell.extends else None
    asked = cell.edited(*inheritance.unmet.edits()) if inheritance else cell
    attempt = resolve(asked, loosening_with(lambda one: setup_for(one).strictest_first()))
    match attempt.conflict:
        case CondaConflict(requests):
            raise conda_refusal(attempt, requests)
        case PipConflict(explanation):
            refusal = pip_refusal(attempt, explanation)
            if explanation.missing and inheritance and inheritance.shuts_out_indexes:
                refusal.hint = _NO_INDEX
            raise refusal
        case AbiConflict(wheel, framework):
            raise abi_refusal(attempt.cell, wheel, framework)
    require_cuda_builds(attempt)
    require_hashes(attempt.resolver)
    refuse_clashes_with_conda(attempt.resolver)
    return setup_for(attempt.cell), attempt


def _from_pip(cell: Cell, resolver: EnvironmentResolver, *, wheels: bool) -> list[ResolvedPackage]:
    """Return the packages that pip's solver chose: the wheels if `wheels` is true, and otherwise those to be built.

    Packages that are listed under `sources` or `pip_dependencies_of` are left out.
    """
    left_out = {*map(requirement_name, cell.spec.pip_dependencies_of), *cell.spec.sources}
    return [
        one for name, one in resolver.installed.items() if name not in left_out and one.candidate.is_wheel == wheels
    ]


def _with_packages(setup: SolveSetup, resolver: EnvironmentResolver, clashes: dict[str, Clash]) -> Lock:
    def pinned(chosen: ResolvedPackage) -> PyPIPackage:
        wheel, clash = resolver.pip.pin(chosen), clashes.get(chosen.candidate.name)
        # A package's size decides its layer. Only some indexes list sizes, so we may have to ask the server.
        size = wheel.size or setup.fetcher.size_of(wheel)
        return wheel.model_copy(update={"size": size, "replaced_by": clash and clash.winner})

    with ThreadPoolExecutor(8) as pool:
        wheels = tuple(pool.map(pinned, _from_pip(setup.cell, resolver, wheels=True)))
    replaced = {resolver.provided[name].by: name for name in resolver.installed if name in resolver.provided}
    replaced |= resolver.shadowed
    provided = sorted(one for one in resolver.provided.values() if one.by not in replaced)
    pins = {
        "base": setup.base and setup.base.pin,
        "conda": tuple(
            one.model_copy(update={"replaced_by": replaced.get(one.name)}) for one in resolver.conda.packages
        ),
        "conda_cli": resolver.cli_apart,
        "provided": tuple(Distribution(name=one.name, version=one.version, by=one.by) for one in provided),
        "pypi": wheels,
    }
    lock = setup.blank.model_copy(update=pins)
    return setup.inheritance.completed(lock) if setup.inheritance else lock


def _with_sources(lock: Lock, setup: SolveSetup, resolver: EnvironmentResolver) -> Lock:
    cell, solvers, pip = setup.cell, setup.solvers, resolver.pip
    tools = PipSolver(pip.python, pip.files, pip.read, trusts_pins=not setup.changed.indexes)
    locker = SourceLocker(
        cell,
        lock,
        setup.before,
        solvers.update,
        setup.changed,
        solvers.conda,
        tools,
        setup.fetcher,
        setup.base,
        solvers.reader,
    )
    return lock.model_copy(update={"sources": locker.lock_all(_from_pip(cell, resolver, wheels=False))})


def _with_debian(lock: Lock, setup: SolveSetup, update: Update, once: Once) -> Lock:
    cell, before, base = setup.cell, setup.before, setup.base
    groups = (cell.spec.feature_apt, (*cell.spec.apt, *lock.needed_apt), *(source.apt for source in lock.sources))
    if setup.inheritance:
        pins, freed = setup.inheritance.debian(lock.os, update)
    else:
        pins = before.debian if (before.os, before.base) == (lock.os, lock.base) else ()
        freed = Update(update.everything, update.packages | update.debs)
    # Most cells of a matrix need the same Debian packages, so they share one solve.
    question = (cell.edition, lock.os, cell.platform, base and base.digest, groups, pins, freed)
    debian = once.get(question, lambda: solve_debian(cell, groups, pins, freed, setup.fetcher.cache, base))
    return lock.model_copy(update={"debian": debian})


def _dated(lock: Lock, metadata: LockMetadata, old: Lock) -> Lock:
    """Return the lock with its metadata, and the date on which each Debian package was pinned.

    A pin that is carried over keeps its old date, because Debian may have replaced that file since then.
    """
    kept = old.debian_dates
    dates = {file: kept.get(file, now) for file, now in lock.debian_dates.items()}
    latest = max(dates.values(), default=old.date or lock.date)
    earlier = sorted(set(dates.values()) - {latest})
    by_date = {date: tuple(file for file in dates if dates[file] == date) for date in earlier}
    return lock.model_copy(update={"date": latest, "basis": metadata.model_copy(update={"debian_dates": by_date})})
