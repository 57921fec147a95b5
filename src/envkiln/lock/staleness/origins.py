"""Finds which channels, indexes and URLs have changed since a lock was made, so that their pins are looked up again."""

from dataclasses import dataclass, replace

from envkiln.lock.staleness.input_hashes import (
    BASE_ADDRESS,
    CHANNELS,
    FIND_LINKS,
    INDEX_PROJECTS,
    INDEXES,
    changed_parts,
    direct_address,
    source_address,
)
from envkiln.lock.staleness.reasons import why_stale
from envkiln.lock.staleness.request import request_hash
from envkiln.model.lock import CondaPackage, Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.period import is_a_period


@dataclass(frozen=True)
class OriginChanges:
    channels: bool = False
    indexes: bool = False
    base: bool = False
    repositories: frozenset[str] = frozenset()
    """The names of the sources whose git URL changed."""
    directs: frozenset[str] = frozenset()
    """The pip requirements whose URL changed, each identified by its `asked` hash."""
    date: bool = False
    period: bool = False
    """Whether some pins may be too recent for the `exclude_newer` period.

    Unlike a new date, this frees only those pins.
    """
    prereleases: bool = False
    """Whether `--pre` was added or removed."""
    are_all_that_changed: bool = False


def origin_changes(cell: Cell, old: Lock) -> OriginChanges:
    """Return which package origins differ between a cell and an old lock.

    A sibling's lock may be outdated, so all its pins are looked up in the channels and indexes again.
    """
    if old.cell == cell.name:
        return _since(cell, old)
    spec = cell.spec
    is_dated = bool(spec.as_of or (spec.exclude_newer and not spec.has_a_period))
    everywhere = OriginChanges(base=True, repositories=frozenset(spec.sources), date=is_dated)
    changes = _since(cell, old) if old.basis else everywhere
    return replace(changes, channels=True, indexes=True, period=spec.has_a_period, are_all_that_changed=False)


def _since(cell: Cell, old: Lock) -> OriginChanges:
    spec = cell.spec
    if not old.basis:
        # A lock without metadata can't say what changed. So we look its packages up again, and keep git branches at
        # their pinned commits.
        channels = len({*spec.channels, *(package.channel for package in old.conda_inputs)}) > 1
        may_have_moved = bool(channels or spec.indexes) and bool(why_stale(cell, old))
        moved = OriginChanges(channels, indexes=True, are_all_that_changed=True) if may_have_moved else OriginChanges()
        return replace(moved, period=spec.has_a_period)
    changed = set(changed_parts(cell, old))
    repositories = frozenset(name for name in spec.sources if source_address(name) in changed)
    directs = [direct for direct in spec.pip.direct if direct_address(direct) in changed]
    of_indexes = {INDEXES, INDEX_PROJECTS, FIND_LINKS}
    addresses = {CHANNELS, *of_indexes, BASE_ADDRESS, *map(source_address, repositories), *map(direct_address, directs)}
    is_limit_new = "exclude_newer" in changed
    has_lost_a_period = not spec.exclude_newer and is_a_period((old.basis.request or {}).get("exclude_newer"))
    return OriginChanges(
        channels=CHANNELS in changed,
        indexes=bool(of_indexes & changed),
        base=BASE_ADDRESS in changed,
        repositories=repositories,
        directs=frozenset(direct.asked for direct in directs),
        date="as_of" in changed or (is_limit_new and not (spec.has_a_period or has_lost_a_period)),
        period=is_limit_new and spec.has_a_period,
        prereleases="pip_pre" in changed,
        are_all_that_changed=changed <= addresses,
    )


def old_lock_if_same_files(cell: Cell, old: Lock, new: Lock, changes: OriginChanges) -> Lock:
    """Choose between a cell's old lock and its newly solved one, after a channel, index or other URL has changed.

    If only URLs changed and they serve the same files, return the old lock with new metadata, which keeps the image's
    digest. Otherwise return the new lock.
    """
    assert new.basis
    still_fits = old.rules.hashes_addresses or old.spec == request_hash(cell)
    if not (changes.are_all_that_changed and still_fits) or _pins(old) != _pins(new):
        return new
    names = {(was.channel, now.channel) for was, now in zip(old.conda_inputs, new.conda_inputs, strict=True)}
    if len(dict(names)) < len(names):
        return new
    basis = new.basis.model_copy(update={"moved_channels": {was: now for was, now in sorted(names) if was != now}})
    return old.model_copy(update={"basis": basis})


def _pins(lock: Lock) -> Lock:
    """Return a lock without the fields that depend on URLs, so that two locks can be compared by their files alone."""

    def nameless(packages: tuple[CondaPackage, ...]) -> tuple[CondaPackage, ...]:
        return tuple(package.model_copy(update={"channel": ""}) for package in packages)

    sources = tuple(source.model_copy(update={"conda": nameless(source.conda)}) for source in lock.sources)
    conda = {"conda": nameless(lock.conda), "conda_cli": nameless(lock.conda_cli)}
    return lock.as_in_the_image().model_copy(update={"spec": "", "sources": sources, **conda})
