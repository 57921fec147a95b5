"""The hash of a tree."""

import hashlib

from envkiln.base.archives.entry import Entry, Span, Tree
from envkiln.base.hashing import fingerprint


def tree_hash(tree: Tree) -> str:
    def described(entry: Entry) -> object:
        digest = hashlib.sha256()
        for chunk in entry.chunks():
            digest.update(chunk)
        return entry.kind, entry.mode, entry.uid, entry.gid, entry.target, digest.hexdigest()

    return fingerprint({path: described(entry) for path, entry in tree.items()})


def hard_links(tree: Tree) -> list[list[str]]:
    """The groups of paths that are packed as one file. `tree_hash` doesn't tell them from copies."""
    groups: dict[Entry, list[str]] = {}
    for path, entry in sorted(tree.items()):
        if entry.size and isinstance(entry.data, Span):
            groups.setdefault(entry, []).append(path)
    return [paths for paths in groups.values() if len(paths) > 1]
