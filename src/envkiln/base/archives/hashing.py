"""The hash of a tree."""

import hashlib

from envkiln.base.archives.entry import Entry, Tree
from envkiln.base.hashing import fingerprint


def tree_hash(tree: Tree) -> str:
    def described(entry: Entry) -> object:
        digest = hashlib.sha256()
        for chunk in entry.chunks():
            digest.update(chunk)
        return entry.kind, entry.mode, entry.uid, entry.gid, entry.target, digest.hexdigest()

    return fingerprint({path: described(entry) for path, entry in tree.items()})
