"""Addresses that changed since a lock was made. What was pinned from one is looked for again."""

from dataclasses import dataclass

from envkiln.lock.basis import BASE_ADDRESS, CHANNELS, INDEXES, changed_parts, source_address
from envkiln.lock.request import request_hash
from envkiln.lock.staleness import why_stale
from envkiln.model.editions import editions
from envkiln.model.lock import CondaPackage, Lock
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class Moves:
    channels: bool = False
    indexes: bool = False
    base: bool = False
    repositories: frozenset[str] = frozenset()
    """By their sources' names."""
    are_all_that_changed: bool = False


def moves_since(cell: Cell, old: Lock) -> Moves:
    spec = cell.spec
    if not old.basis:
        # It can't tell where it changed. So packages are looked for, and branches stay where they were pinned.
        channels = len({*spec.channels, *(package.channel for package in old.conda_inputs)}) > 1
        may_have_moved = bool(channels or spec.indexes) and bool(why_stale(cell, old))
        return Moves(channels, indexes=True, are_all_that_changed=True) if may_have_moved else Moves()
    changed = set(changed_parts(cell, old))
    repositories = frozenset(name for name in spec.sources if source_address(name) in changed)
    others = changed - {CHANNELS, INDEXES, BASE_ADDRESS, *map(source_address, repositories)}
    return Moves(CHANNELS in changed, INDEXES in changed, BASE_ADDRESS in changed, repositories, not others)


def settled(cell: Cell, old: Lock, new: Lock, moves: Moves) -> Lock:
    """The old lock with the new basis, if only addresses changed and they have the same files. Its digest stays."""
    assert new.basis
    still_fits = editions()[old.edition].records_addresses or old.spec == request_hash(cell)
    if not (moves.are_all_that_changed and still_fits) or _pins(old) != _pins(new):
        return new
    names = {(was.channel, now.channel) for was, now in zip(old.conda_inputs, new.conda_inputs, strict=True)}
    if len(dict(names)) < len(names):
        return new
    basis = new.basis.model_copy(update={"moved_channels": {was: now for was, now in sorted(names) if was != now}})
    return old.model_copy(update={"basis": basis})


def _pins(lock: Lock) -> Lock:
    """With nothing that an address decides."""

    def nameless(packages: tuple[CondaPackage, ...]) -> tuple[CondaPackage, ...]:
        return tuple(package.model_copy(update={"channel": ""}) for package in packages)

    sources = tuple(source.model_copy(update={"conda": nameless(source.conda)}) for source in lock.sources)
    return lock.as_in_the_image().model_copy(update={"spec": "", "conda": nameless(lock.conda), "sources": sources})
