"""Spreads the user's files over layers, so that an edit changes one small layer."""

import posixpath
import zlib
from typing import NamedTuple

from envkiln.base.archives.entry import Tree
from envkiln.base.grouping import grouped_by
from envkiln.model.own_layers import OwnLayerRules

_LONGEST_NAME = 80


class Share(NamedTuple):
    """The group of files that goes into one layer."""

    name: str
    """The group's name for the layer's label. Empty if this one layer has all the files that aren't large."""
    paths: list[str]
    is_large: bool = False


def shares_of(tree: Tree, rules: OwnLayerRules, most: int, *, gets_bytecode: bool = False) -> list[Share]:
    """Split the user's files into one group per layer, lowest first.

    Each kind of file, such as code or large files, gets at most `most` layers. A file's layer depends only on its base
    name and size, so it is the same wherever the project installs the file.
    """
    large = {path: _name_and_size(path, tree) for path, entry in tree.items() if entry.size >= rules.large_bytes}
    shares = _large_shares(large, min(most, rules.most_large_layers))
    rest = [path for path in sorted(tree) if path not in large]
    if most < 2 or sum(tree[path].size for path in rest) < rules.one_layer_bytes:
        return [*shares, *([Share("", rest)] if rest else [])]
    by_group = grouped_by(rest, lambda path: _group_of(path, tree[path].size, rules))
    for name, group in rules.groups.items():
        paths, count = by_group.get(name, []), 1
        size = sum(tree[path].size for path in paths)
        size *= rules.growth_by_bytecode if gets_bytecode and name == "code" else 1
        while count * 2 <= min(most, group.most_layers) and count * group.layer_bytes < size:
            count *= 2
        shares += _buckets(name, paths, count)
    return shares


def _buckets(name: str, paths: list[str], count: int) -> list[Share]:
    def label(path: str) -> str:
        number = zlib.crc32(posixpath.basename(path).encode(errors="surrogateescape")) % count
        return f"{name} {number + 1}/{count}" if count > 1 else name

    return [Share(*bucket) for bucket in sorted(grouped_by(paths, label).items())]


def _large_shares(large: dict[str, str], most: int) -> list[Share]:
    namesakes = sorted(grouped_by(sorted(large), large.__getitem__).values())
    count, shares = min(len(namesakes), most), []
    for number in range(count):
        neighbours = namesakes[number * len(namesakes) // count : (number + 1) * len(namesakes) // count]
        first, *others = paths = [path for same in neighbours for path in same]
        name = ascii(posixpath.basename(first))[1:-1][:_LONGEST_NAME]
        shares.append(Share(f"{name} and {len(others)} more" if others else name, paths, is_large=True))
    return shares


def _name_and_size(path: str, tree: Tree) -> str:
    return f"{posixpath.basename(path)} {tree[path].size}"


def _group_of(path: str, size: int, rules: OwnLayerRules) -> str:
    group = next(name for name, group in rules.groups.items() if size >= group.from_bytes)
    is_code = not rules.groups[group].from_bytes and posixpath.splitext(path)[1].lower() in rules.code_suffixes
    return "code" if is_code else group
