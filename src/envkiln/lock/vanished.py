"""Replaces the pins whose files the mirrors have dropped, for `build --relock-missing`.

Debian removes a file when a fix supersedes it, so Debian packages may change version. Every other package keeps its
version, and may only be replaced by another build of that version.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.formatting import listed
from envkiln.lock.locker import Locker
from envkiln.lock.ranking import in_one_line, ranked
from envkiln.lock.requested import requested_in
from envkiln.lock.staleness.request import Update
from envkiln.model.changes import changes_between
from envkiln.model.lock import Deb, DebianFile, Input, Lock, Package
from envkiln.spec.cell import Cell, ParentCell
from envkiln.spec.parent import Parent
from envkiln.store.fetch.fetcher import Fetcher

FetcherFor = Callable[[Cell, Lock], Fetcher]
"""A function that makes a new fetcher, because the failed build's fetcher has been cancelled."""


def relocked(locker: Locker, cell: Cell, lock: Lock, fetcher_for: FetcherFor, error: EnvkilnError) -> tuple[Cell, Lock]:
    """Replace the vanished pins in a cell's lock and in its parents' locks, and return the cell and its new lock.

    If any of these locks can't be repaired, none is written.
    """
    repaired = list(_repaired(locker, cell, lock, fetcher_for))
    if all(new == old for _, old, new, _ in repaired):
        raise EnvkilnError(error.cause, hint="try again later, or use another mirror")
    for one, old, new, gone in repaired:
        if new != locker.locks.read(one):
            locker.locks.write(one, new)
            cause = f"its mirrors no longer have {_files(gone)}" if gone else "its parent was relocked"
            changes = in_one_line(ranked(changes_between(old, new), requested_in(new, one)))
            locker.reporter.warn(
                f"RELOCKED {one.name}, since {cause}. The image will differ from earlier builds: {changes}. "
                f"Commit {shown(locker.locks.path(one))}."
            )
    return repaired[-1][0], repaired[-1][2]


def _repaired(
    locker: Locker, cell: Cell, lock: Lock, fetcher_for: FetcherFor
) -> Iterator[tuple[Cell, Lock, Lock, list[Input]]]:
    """Replace the pins whose files the mirrors have dropped, in the locks of a cell and of its ancestors.

    Yield (cell, old lock, new lock, dropped pins) for each, starting with the oldest ancestor.
    """
    parent = cell.parent
    built = _in_its_layers(parent) if parent and parent.has_layers else set()
    gone = fetcher_for(cell, lock).vanished([pin for pin in lock.without_downloads().inputs if pin.sha256 not in built])
    if parent and isinstance(cell.extends, ParentCell):
        yield from (earlier := list(_repaired(locker, cell.extends.cell, parent.lock, fetcher_for)))
        cell = cell.extending(replace(cell.extends, cell=earlier[-1][0], lock=earlier[-1][2]))
    yield cell, lock, _replacing(locker, cell, lock, gone), gone


def _in_its_layers(parent: Parent) -> set[str]:
    """Return the hashes of the files that are already in a parent's layers, which a child never downloads."""
    lock = parent.lock
    pins: list[Input] = [*lock.conda, *lock.conda_cli, *lock.pypi, *parent.shipped_debs]
    return {pin.sha256 for pin in pins}


def _replacing(locker: Locker, cell: Cell, lock: Lock, gone: Sequence[Input]) -> Lock:
    kept = [pin for pin in gone if not isinstance(pin, DebianFile)]
    update = Update(
        debs=frozenset(pin.name for pin in gone if isinstance(pin, Deb)),
        pip_limits=tuple(f"{pin.name}=={pin.version}" for pin in lock.pypi if kept and not pin.asked),
        gone=frozenset(pin.sha256 for pin in gone),
    )
    for source in (one for one in lock.sources if one.archive in kept):
        raise _irreplaceable(cell, gone, "source code can't be replaced by another build", [source.name])
    names = sorted({getattr(pin, "name", "") for pin in kept})
    try:
        new = locker.solved(cell, lock, update)
    except InputError:
        if not kept:
            raise
        raise _irreplaceable(cell, kept, "no other build of that version fits the cell", names) from None
    before, after = _packages(lock), _packages(new)
    for key, old in before.items():
        now = after.get(key)
        if (now and now.version != old.version) or (not now and old in kept):
            raise _irreplaceable(cell, gone, f"{old.name} could not stay at {old.version}", names or [old.name])
        if now and now.file == old.file and now.sha256 != old.sha256:
            raise _irreplaceable(cell, [old], "the file with that name now has different contents", names)
    if still_pinned := [pin for pin in gone if pin in new.inputs]:
        hint = "the mirror's index still lists it; try again later, or use another mirror"
        raise EnvkilnError(f"{still_pinned[0].file} is on none of the mirrors", hint=hint)
    return new


def _packages(lock: Lock) -> dict[tuple[str, str], Package]:
    groups: dict[str, Sequence[Package]] = {"conda": lock.conda, "conda_cli": lock.conda_cli, "pypi": lock.pypi}
    for source in lock.sources:
        groups |= {f"conda of {source.name}": source.conda, f"pypi of {source.name}": source.pypi}
        groups["sdist " + source.name] = [source.sdist] if source.sdist else []
    return {(group, pin.name): pin for group, pins in groups.items() for pin in pins}


def _irreplaceable(cell: Cell, gone: Sequence[Input], why: str, names: Collection[str]) -> EnvkilnError:
    updates = " ".join(f"--update {name}" for name in names)
    command = f"envkiln lock {cell.name} {updates}"
    hint = f"use a mirror or a `--vendor` copy that has it; or, to use the current versions, run `{command}`"
    return EnvkilnError(f"{_files(gone)} is on none of the mirrors, and {why}", hint=hint)


def _files(pins: Sequence[Input]) -> str:
    return listed([pin.file for pin in pins], 3)
