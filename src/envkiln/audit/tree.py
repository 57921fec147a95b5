"""The file system that a container sees: layers stacked, whiteouts honoured, links followed inside it."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from envkiln.archives.entry import OPAQUE, WHITEOUT
from envkiln.audit.contents import File

_Folder = dict[str, "_Folder | File"]
_MOST_LINKS = 40
"""As in Linux."""


class LinkLoop(Exception):
    pass


class Tree:
    def __init__(self, scans: Iterable[Mapping[str, File]]) -> None:
        self._root: _Folder = {}
        self._resolved: dict[str, str | None] = {}
        for scan in scans:
            self._apply(scan)

    @cached_property
    def files(self) -> dict[str, File]:
        """All but folders, by their real paths, sorted."""
        return dict(sorted(self._walk(), key=lambda pair: pair[0]))

    def resolve(self, path: str) -> str | None:
        """The real path of a file or folder, if it exists."""
        if path not in self._resolved:
            try:
                real, node = self._follow(path)
                self._resolved[path] = None if node is None else real
            except LinkLoop:
                self._resolved[path] = None
        return self._resolved[path]

    def file(self, path: str) -> File | None:
        return self.files.get(self.resolve(path) or "")

    def names_in(self, folder: str) -> list[str]:
        node = self._follow(real)[1] if (real := self.resolve(folder)) else None
        return sorted(node) if isinstance(node, dict) else []

    def is_loop(self, path: str) -> bool:
        try:
            self._follow(path)
        except LinkLoop:
            return True
        return False

    def _walk(self) -> Iterator[tuple[str, File]]:
        folders = [("", self._root)]
        for prefix, folder in folders:
            for name, node in folder.items():
                if isinstance(node, dict):
                    folders.append((f"{prefix}/{name}", node))
                else:
                    yield f"{prefix}/{name}", node

    def _apply(self, scan: Mapping[str, File]) -> None:
        entries = [(*posixpath.split(path), file) for path, file in scan.items()]
        # A whiteout hides only what lower layers have, wherever it stands in its own.
        for parent, name, _ in entries:
            if name.startswith(WHITEOUT) and not self._replaces_link(parent, scan):
                folder = self._folder(parent)
                folder.clear() if name == OPAQUE else folder.pop(name.removeprefix(WHITEOUT), None)
        folder, last_parent = self._root, "/"
        for parent, name, file in entries:
            if parent != last_parent:
                folder, last_parent = self._folder(parent), parent
            if not name or name.startswith(WHITEOUT):
                continue
            if file.kind == "hard link":
                source, original = posixpath.split(file.target)
                node = self._folder(source).get(original)
                folder[name] = node if isinstance(node, File) else File()
            elif file.kind != "folder":
                folder[name] = file
            elif not isinstance(folder.get(name), dict):
                folder[name] = {}

    def _replaces_link(self, parent: str, scan: Mapping[str, File]) -> bool:
        """Whether a layer puts a folder where a link was. Its whiteouts must not reach the link's target."""
        node: _Folder | File | None = self._root
        path = ""
        for name in filter(None, parent.split("/")):
            if not isinstance(node, dict):
                break
            node, path = node.get(name), f"{path}/{name}"
        return isinstance(node, File) and path in scan

    def _folder(self, path: str) -> _Folder:
        """Made if need be. An entry beneath a link to a folder lands in that folder."""
        try:
            path, node = self._follow(path)
            if isinstance(node, dict):
                return node
        except LinkLoop:
            pass
        folder = self._root
        for name in filter(None, path.split("/")):
            if not isinstance(child := folder.get(name), dict):
                child = folder[name] = {}
            folder = child
        return folder

    def _follow(self, path: str) -> tuple[str, _Folder | File | None]:
        left, links = path.split("/")[::-1], 0
        trail: list[tuple[str, _Folder | File]] = [("", self._root)]
        while left:
            name, (real, folder) = left.pop(), trail[-1]
            if name in ("", "."):
                continue
            if not isinstance(folder, dict) or (name != ".." and name not in folder):
                return posixpath.normpath("/".join([real, name, *left[::-1]])), None
            if name == "..":
                del trail[max(1, len(trail) - 1) :]
            elif isinstance(node := folder[name], File) and node.kind == "link":
                if (links := links + 1) > _MOST_LINKS:
                    raise LinkLoop
                left += node.target.split("/")[::-1]
                if node.target.startswith("/"):
                    del trail[1:]
            else:
                trail.append((f"{real}/{name}", node))
        return trail[-1][0] or "/", trail[-1][1]
