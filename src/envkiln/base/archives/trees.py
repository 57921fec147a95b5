"""Operations on trees."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from envkiln.base.archives.entry import FOLDER, OPAQUE, WHITEOUT, BadArchive, Entry, Tree, file, parents
from envkiln.base.limits import counted_layers

_MAX_LINKS = 40
"""As in Linux."""


class TreeNode(Protocol):
    """All that stacking layers and following links need to know of an entry."""

    @property
    def kind(self) -> str: ...

    @property
    def target(self) -> str: ...


N = TypeVar("N", bound=TreeNode)


def with_parents(tree: Mapping[str, N], below: Tree | None = None) -> dict[str, N | Entry]:
    """Adds the missing folders, as they are in the layers `below` if they are there."""
    whole: dict[str, N | Entry] = dict(tree)
    # One path of each folder, since its siblings have the same parents.
    for path in {path.rpartition("/")[0]: path for path in tree}.values():
        for parent in parents(path):
            if parent in whole:
                if whole[parent].kind != "folder":
                    raise BadArchive(f"has an entry that escapes through {parent!r}, which is no folder: {path!r}")
                break
            known = (below or {}).get(parent, FOLDER)
            whole[parent] = known if known.kind == "folder" else FOLDER
    return whole


def normalized(tree: Tree) -> Tree:
    """A package's files as root's, readable by all, and with nothing that would delete a lower layer's."""
    with_parents(tree)
    return {path: normal(path, entry) for path, entry in tree.items()}


def normal(path: str, entry: Entry) -> Entry:
    if path.startswith(WHITEOUT) or f"/{WHITEOUT}" in path:
        raise BadArchive(f"has an entry that images would take for a deletion: {path!r}")
    if entry.kind == "file":
        if entry.mode in (0o644, 0o755) and not (entry.uid or entry.gid):
            return entry
        return file(entry.data, executable=entry.mode & 0o100)
    return FOLDER if entry.kind == "folder" else Entry("link", 0o777, target=entry.target)


def stacked(layers: Iterable[Tree]) -> Tree:
    """What a container sees."""
    merged: Tree = {}
    for layer in counted_layers(layers):
        apply_layer(merged, layer)
    return merged


def apply_layer(merged: dict[str, N | Entry], layer: Mapping[str, N]) -> None:
    """By the rules of OCI: upper entries win, and whiteouts delete what lower layers have."""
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
    """Where a file of that name is, or would be made. A loop ends where it is."""
    exists: bool
    """Whether the kernel would find it. Only a tree that has all its folders can tell."""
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
    """The tree moved to where `below`'s links lead, so that adding /bin/x keeps /bin a link."""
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
    """A test for the named paths, all in them, and the folders on the way. No names means all paths."""
    named = {name.strip("/") for name in only}
    on_the_way = {parent for name in named for parent in parents(name)}
    return lambda path: not named or path in on_the_way or not named.isdisjoint([path, *parents(path)])
