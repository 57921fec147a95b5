"""Verifies every entry in the cache, and removes the damaged ones."""

import os
from pathlib import Path
from typing import NamedTuple

from envkiln.base.hashing import file_sha256
from envkiln.base.progress import Reporter
from envkiln.layers.cached import read_layer
from envkiln.store.cache import Cache
from envkiln.store.cleanup import CacheEntry, entries
from envkiln.store.seals import fits_its_seal, seal_path, takes_a_seal


class CacheCheck(NamedTuple):
    whole: list[CacheEntry]
    damaged: list[CacheEntry]
    unchecked: list[CacheEntry]
    """Entries with no checksum to compare: the solvers' indexes, logs, and some from envkiln's first version."""


def remove_damage(cache: Cache, reporter: Reporter) -> CacheCheck:
    """Verify the whole cache and delete damaged entries, after waiting for running builds to finish."""
    found = CacheCheck([], [], [])
    with cache.unused():
        listed = entries(cache)
        with reporter.task("read the cache", sum(entry.size for entry in listed)) as advance:
            for entry in listed:
                verdict = _is_whole(entry.kind, entry.path)
                (found.unchecked if verdict is None else found.whole if verdict else found.damaged).append(entry)
                advance(entry.size)
        # Root file systems are hard links to unpacked files, so damage to those affects the roots too.
        is_in_roots = any(entry.kind == "unpacked" for entry in found.damaged)
        for entry in {*found.damaged, *(entry for entry in listed if is_in_roots and entry.kind == "roots")}:
            # An OCI layout's blobs are hard links to these files. Touch them, so that the next build replaces them.
            for path in [entry.path, *entry.path.glob("blob")]:
                os.utime(path)
            cache.discard(entry.path)
    return found


def _is_whole(kind: str, path: Path) -> bool | None:
    if not takes_a_seal(kind, path.name):
        return file_sha256(path) == path.name if kind == "downloads" else None
    if kind == "layers":
        return fits_its_seal(kind, path) and read_layer(path, reading_all=True) is not None
    if seal_path(path).exists():
        return fits_its_seal(kind, path, reading_all=True)
    return None if path.is_dir() or fits_its_seal(kind, path) else False
