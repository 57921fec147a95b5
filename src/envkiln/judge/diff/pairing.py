"""Pairs each new cell with its old version. An upgrade changes a cell's name, so matching by name is not enough."""

from collections.abc import Sequence
from itertools import product

from envkiln.base.versions import distance
from envkiln.judge.diff.snapshot import CellVersion, Snapshot

Pair = tuple[CellVersion | None, CellVersion | None]


def paired(old: Snapshot, new: Snapshot) -> list[Pair]:
    """Return (old, new) pairs in the order of the new cells, with the removed cells at the end."""
    if old.is_lock and new.is_lock:
        return [(old.versions[0], new.versions[0])]
    predecessors = _matched(old.versions, new.versions)
    pairs: list[Pair] = [(predecessors.get(version), version) for version in new.versions]
    pairs += [(version, None) for version in old.versions if version not in predecessors.values()]
    return [(before, after) for before, after in pairs if (before or not old.is_lock) and (after or not new.is_lock)]


def _matched(olds: Sequence[CellVersion], news: Sequence[CellVersion]) -> dict[CellVersion, CellVersion]:
    by_name = {(old.name, old.platform): old for old in olds}
    matched = {new: by_name.pop(key) for new in news if (key := (new.name, new.platform)) in by_name}
    rest = product(by_name.values(), (new for new in news if new not in matched))
    for old, new in sorted((pair for pair in rest if _kind(pair[0]) == _kind(pair[1])), key=_version_distance):
        if new not in matched and (old.name, old.platform) in by_name:
            matched[new] = by_name.pop((old.name, old.platform))
    return matched


def _kind(version: CellVersion) -> object:
    return version.environment, version.platform, version.axes.keys()


def _version_distance(pair: tuple[CellVersion, CellVersion]) -> tuple[int, list[int]]:
    distances = [distance(version, pair[1].axes[axis]) for axis, version in pair[0].axes.items()]
    return sum(map(bool, distances)), distances
