"""Operations on trees."""

import posixpath
from collections.abc import Iterable

from envkiln.archives.entry import FOLDER, OPAQUE, WHITEOUT, BadArchive, Entry, Tree, file, parents

_MAX_LINKS = 40


def with_parents(tree: Tree, below: Tree | None = None) -> Tree:
    """Adds the missing folders, as they are in the layers `below` if they are there."""
    whole = dict(tree)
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
    for path in tree:
        if path.startswith(WHITEOUT) or f"/{WHITEOUT}" in path:
            raise BadArchive(f"has an entry that images would take for a deletion: {path!r}")
    return {path: _normal(entry) for path, entry in tree.items()}


def _normal(entry: Entry) -> Entry:
    if entry.kind == "file":
        if entry.mode in (0o644, 0o755) and not (entry.uid or entry.gid):
            return entry
        return file(entry.data, executable=entry.mode & 0o100)
    return FOLDER if entry.kind == "folder" else Entry("link", 0o777, target=entry.target)


def stacked(layers: Iterable[Tree]) -> Tree:
    """What a container sees, by the rules of OCI: upper entries win, and whiteouts delete."""
    merged: Tree = {}
    for layer in map(with_parents, layers):
        emptied, visible = set(), {}
        for path, entry in layer.items():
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
            merged = {path: entry for path, entry in merged.items() if not path.startswith(prefixes)}
        merged |= visible
    return merged


def resolved(path: str, tree: Tree) -> str:
    """Where a path leads once the tree's links are followed. A loop ends where it is."""
    done: list[str] = []
    pending, followed = path.split("/")[::-1], 0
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
    return "/".join(done)


def landed(tree: Tree, below: Tree) -> Tree:
    """The tree moved to where `below`'s links lead, so that adding /bin/x keeps /bin a link."""
    moved: Tree = {}
    for path, entry in tree.items():
        folder, _, name = (path + "/" * (entry.kind == "folder")).rpartition("/")
        moved[posixpath.join(resolved(folder, below), name).rstrip("/")] = entry
    moved.pop("", None)
    return with_parents(moved, below)


def under(folder: str, tree: Tree) -> Tree:
    folder = folder.rstrip("/")
    return {f"{folder}/{path}".strip("/"): entry for path, entry in tree.items()}


def within(folder: str, tree: Tree) -> Tree:
    prefix = f"{folder}/"
    return {path.removeprefix(prefix): entry for path, entry in tree.items() if path.startswith(prefix)}
