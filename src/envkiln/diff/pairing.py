"""Finds each cell's predecessor. An upgrade changes a cell's name, so equal names are not enough."""

from collections.abc import Sequence
from itertools import product

from envkiln.diff.snapshot import Edition, Snapshot
from envkiln.fleet.versions import distance

Pair = tuple[Edition | None, Edition | None]


def paired(old: Snapshot, new: Snapshot) -> list[Pair]:
    """In the order of the new cells, with those that are gone at the end."""
    if old.is_lock and new.is_lock:
        return [(old.editions[0], new.editions[0])]
    predecessors = _matched(old.editions, new.editions)
    pairs: list[Pair] = [(predecessors.get(each), each) for each in new.editions]
    pairs += [(each, None) for each in old.editions if each not in predecessors.values()]
    return [(before, after) for before, after in pairs if (before or not old.is_lock) and (after or not new.is_lock)]


def _matched(olds: Sequence[Edition], news: Sequence[Edition]) -> dict[Edition, Edition]:
    by_name = {(old.name, old.platform): old for old in olds}
    matched = {new: by_name.pop(key) for new in news if (key := (new.name, new.platform)) in by_name}
    rest = product(by_name.values(), (new for new in news if new not in matched))
    for old, new in sorted((pair for pair in rest if _kind(pair[0]) == _kind(pair[1])), key=_remoteness):
        if new not in matched and (old.name, old.platform) in by_name:
            matched[new] = by_name.pop((old.name, old.platform))
    return matched


def _kind(edition: Edition) -> object:
    return edition.environment, edition.platform, edition.axes.keys()


def _remoteness(pair: tuple[Edition, Edition]) -> tuple[int, list[int]]:
    distances = [distance(version, pair[1].axes[axis]) for axis, version in pair[0].axes.items()]
    return sum(map(bool, distances)), distances
