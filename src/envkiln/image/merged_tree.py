"""Merges the file listings of layers into the file system that a container sees. Paths are absolute."""

import posixpath
from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Generic

from envkiln.base.archives.entry import FOLDER, Entry, parents
from envkiln.base.archives.trees import N, TreeNode, apply_layer, follow_links, resolved
from envkiln.base.limits import counted_layers


class MergedTree(Generic[N]):
    def __init__(self, layers: Iterable[Mapping[str, N]]) -> None:
        """Merge the layers, lowest first. Each is in tar order, and a "hard link" node names its file in `target`."""
        self._nodes: dict[str, N | Entry] = {}
        self._resolved: dict[str, str | None] = {}
        for layer in counted_layers(layers):
            apply_layer(self._nodes, self._extracted(layer))

    @cached_property
    def files(self) -> dict[str, N]:
        """Return every node except the folders, sorted by real path."""
        nodes = ((path, self._nodes[path]) for path in sorted(self._nodes))
        return {f"/{path}": node for path, node in nodes if not isinstance(node, Entry) and node.kind != "folder"}

    def resolve(self, path: str) -> str | None:
        """Return the path of a file or folder with all symbolic links resolved, or None if it doesn't exist."""
        if path not in self._resolved:
            found = follow_links(path, self._nodes)
            self._resolved[path] = f"/{found.path}" if found.exists else None
        return self._resolved[path]

    def file(self, path: str) -> N | None:
        return self.files.get(self.resolve(path) or "")

    def names_in(self, folder: str) -> list[str]:
        return sorted(self._children.get(real[1:], ())) if (real := self.resolve(folder)) else []

    def is_loop(self, path: str) -> bool:
        return follow_links(path, self._nodes).is_loop

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for folder, _, name in (path.rpartition("/") for path in self._nodes):
            children.setdefault(folder, []).append(name)
        return children

    def _extracted(self, layer: Mapping[str, N]) -> dict[str, N | Entry]:
        """Return a layer's files at the paths where tar would extract them, following links to folders."""
        placed: dict[str, N | Entry] = {}
        visible = ChainMap(placed, self._nodes)
        folders: set[str] = set()
        direct = {""}
        parent = folder = ""
        for path, node in layer.items():
            typed, _, name = path[1:].rpartition("/")
            if typed != parent:
                parent, folder = typed, typed if _is_direct(typed, direct, visible) else resolved(typed, visible)
                if folder not in folders:
                    folders.update((folder, *parents(folder)))
            found = visible.get(_unfollowed(node.target, visible)) if node.kind == "hard link" else node
            if name and found:
                placed[place := f"{folder}/{name}" if folder else name] = found
                if found.kind == "link" and place in direct:
                    direct = {""}
        # A path that has files beneath it must be a folder.
        return placed | {path: FOLDER for path in folders if path in placed and placed[path].kind != "folder"}


def _is_direct(path: str, known: set[str], tree: Mapping[str, TreeNode]) -> bool:
    """Return whether a path passes through no symbolic link. `known` caches such paths, since checking is slow."""
    unknown = []
    while path not in known:
        if path.startswith("/") or path.rpartition("/")[2] in ("", ".", ".."):
            return False
        if (node := tree.get(path)) and node.kind == "link":
            return False
        unknown.append(path)
        path = path.rpartition("/")[0]
    known.update(unknown)
    return True


def _unfollowed(path: str, tree: Mapping[str, TreeNode]) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(resolved(folder, tree), name)
