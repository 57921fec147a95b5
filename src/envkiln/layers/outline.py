"""Stores a layer's outline: its folders, symlinks and whiteouts, which are all that is needed to add files on top."""

import json

from envkiln.base.archives.entry import WHITEOUT, Entry, Tree
from envkiln.base.hashing import fingerprint
from envkiln.image.oci import Blob
from envkiln.store.cache import Cache


def outline_name(layer: Blob) -> str:
    """Return the cache key for a layer's outline: the list of its folders, symlinks and whiteouts."""
    return f"outline-{fingerprint(layer.digest)}"


def is_in_an_outline(path: str, entry: Entry) -> bool:
    return entry.kind != "file" or WHITEOUT in path


def outline_text(tree: Tree) -> str:
    kept = ((path, one) for path, one in tree.items() if is_in_an_outline(path, one))
    return json.dumps({path: [one.kind, one.mode, one.target, one.uid, one.gid] for path, one in kept})


def keep_outline(layer: Blob, tree: Tree, cache: Cache) -> None:
    """Save a layer's folders, symlinks and whiteouts in the cache, so that listing them needs no unpacking."""
    cache.ensure("notes", outline_name(layer), lambda to: to.write_text(outline_text(tree)))


def parse_outline(text: bytes) -> Tree:
    return {path: Entry(kind, mode, b"", *rest) for path, (kind, mode, *rest) in json.loads(text).items()}
