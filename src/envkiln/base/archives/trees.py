"""Operations on trees (dictionaries of files by path), such as stacking layers and following symbolic links."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from envkiln.base.archives.entry import FOLDER, OPAQUE, WHITEOUT, BadArchive, Entry, Tree, file, parents
from envkiln.base.limits import counted_layers

_MAX_LINKS = 40
"""The most symbolic links that are followed in one path. Linux has the same limit."""


class TreeNode(Protocol):
    """The fields of a file, folder or link that are needed to stack layers and follow links."""

    @property
    def kind(self) -> str: ...

    @property
    def target(self) -> str: ...


N = TypeVar("N", bound=TreeNode)


def with_parents(tree: Mapping[str, N], below: Tree | None = None) -> dict[str, N | Entry]:
    """Return the tree with its missing parent folders added.

    A folder that also exists in `below`, the lower layers' files, gets the mode and owner that it has there.
    """
    whole: dict[str, N | Entry] = dict(tree)
    # Check only one path in each folder, since its siblings have the same parents.
    for path in {path.rpartition("/")[0]: path for path in tree}.values():
        for parent in parents(path):
            if parent in whole:
                if whole[parent].kind != "folder":
                    raise BadArchive(f"has an entry that escapes through {parent!r}, which is not a folder: {path!r}")
                break
            known = (below or {}).get(parent, FOLDER)
            whole[parent] = known if known.kind == "folder" else FOLDER
    return whole


def normalized(tree: Tree) -> Tree:
    """Return a package's files owned by root and readable by all. Raise if one would act as an OCI whiteout."""
    with_parents(tree)
    return {path: normal(path, entry) for path, entry in tree.items()}


def normal(path: str, entry: Entry) -> Entry:
    if path.startswith(WHITEOUT) or f"/{WHITEOUT}" in path:
        raise BadArchive(f"has an entry whose name marks a deleted file in an image layer: {path!r}")
    if entry.kind == "file":
        if entry.mode in (0o644, 0o755) and not (entry.uid or entry.gid):
            return entry
        return file(entry.data, executable=entry.mode & 0o100)
    return FOLDER if entry.kind == "folder" else Entry("link", 0o777, target=entry.target)


def stacked(layers: Iterable[Tree]) -> Tree:
    """Merge layers, lowest first, into the file system that a container sees."""
    merged: Tree = {}
    for layer in counted_layers(layers):
        apply_layer(merged, layer)
    return merged


def apply_layer(merged: dict[str, N | Entry], layer: Mapping[str, N]) -> None:
    """Apply a layer to `merged` in place, as OCI specifies: its entries win, and its whiteouts delete lower entries."""
    emptied, visible = set(), {}
    for path, entry in with_parents(layer).items():
        folder, _, name = path.rpartition("/")
        if name == OPAQUE:
            emptied.add(folder)
        elif name.startswith(WHITEOUT):
            emptied.add(deleted := posixpath.join(folder, name.removeprefix(WHITEOUT)))
            merged.pop(deleted, None)
        else:
            visible[path] = entry
            if entry.kind != "folder" and path in merged and merged[path].kind == "folder":
                emptied.add(path)
    if emptied:
        prefixes = tuple(f"{folder}/" if folder else "" for folder in emptied)
        for path in [path for path in merged if path.startswith(prefixes)]:
            del merged[path]
    merged |= visible


class Resolution(NamedTuple):
    path: str
    """The path after following links, whether or not a file is there. For a loop, it is where following stopped."""
    exists: bool
    """Whether the path exists. This is only reliable if the tree includes all of its parent folders."""
    is_loop: bool


def follow_links(path: str, tree: Mapping[str, TreeNode]) -> Resolution:
    done: list[str] = []
    pending, followed, exists = path.split("/")[::-1], 0, True
    while pending:
        name = pending.pop()
        if name == "..":
            del done[-1:]
        elif name not in ("", "."):
            entry = tree.get("/".join([*done, name]))
            if entry and entry.kind == "link" and (followed := followed + 1) <= _MAX_LINKS:
                done = [] if entry.target.startswith("/") else done
                pending += entry.target.split("/")[::-1]
            else:
                done.append(name)
                exists = exists and entry is not None and (entry.kind == "folder" or not pending)
    return Resolution("/".join(done), exists and followed <= _MAX_LINKS, followed > _MAX_LINKS)


def resolved(path: str, tree: Mapping[str, TreeNode]) -> str:
    return follow_links(path, tree).path


def through_links(tree: Tree, below: Tree) -> Tree:
    """Return the tree with its paths resolved through the symlinks of the lower layers, `below`.

    For example, if /bin links to /usr/bin, then bin/x becomes usr/bin/x and /bin stays a link.
    """
    moved: Tree = {}
    for path, entry in tree.items():
        folder, _, name = (f"{path}/" if entry.kind == "folder" else path).rpartition("/")
        moved[posixpath.join(resolved(folder, below), name).rstrip("/")] = entry
    moved.pop("", None)
    return with_parents(moved, below)


def under(folder: str, tree: Tree) -> Tree:
    folder = folder.rstrip("/")
    return {f"{folder}/{path}".strip("/"): entry for path, entry in tree.items()}


def within(folder: str, tree: Tree) -> Tree:
    prefix = f"{folder}/"
    return {path.removeprefix(prefix): entry for path, entry in tree.items() if path.startswith(prefix)}


def only_these(only: Iterable[str]) -> Callable[[str], bool]:
    """Return a predicate that accepts the given paths, their contents and parents, or all if none is given."""
    named = {name.strip("/") for name in only}
    on_the_way = {parent for name in named for parent in parents(name)}
    return lambda path: not named or path in on_the_way or not named.isdisjoint([path, *parents(path)])
