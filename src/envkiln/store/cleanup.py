"""Measures the cache, and deletes its least recently used entries."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_args

from envkiln.store.cache import Cache, Kind


class CacheEntry(NamedTuple):
    kind: str
    path: Path
    last_used: float
    size: int


def entries(cache: Cache) -> list[CacheEntry]:
    """Return all entries, most recently used first. A hard-linked file counts towards the first entry that has it."""
    found = [(_last_used(path), kind, path) for kind in get_args(Kind) for path in cache.path.glob(f"{kind}/[!.]*")]
    seen: set[int] = set()
    return [CacheEntry(kind, path, used, _size(path, seen)) for used, kind, path in sorted(found, reverse=True)]


def collect_garbage(cache: Cache, *, unused_days: float, max_bytes: int | None = None) -> list[CacheEntry]:
    """Wait for running builds, then delete and return the entries that are too old or exceed `max_bytes`."""
    oldest_kept = time.time() - unused_days * 86400
    removed, total = [], 0
    with cache.unused():
        for entry in entries(cache):
            total += entry.size
            if entry.last_used < oldest_kept or (max_bytes is not None and total > max_bytes):
                cache.discard(entry.path)
                removed.append(entry)
    return removed


def _last_used(path: Path) -> float:
    status = path.lstat()
    return status.st_mtime if path.is_dir() else max(status.st_atime, status.st_mtime)


def _size(path: Path, seen: set[int]) -> int:
    size = 0
    for status in _statuses(path):
        if status.st_ino not in seen:
            seen.add(status.st_ino)
            size += status.st_blocks * 512
    return size


def _statuses(path: Path) -> Iterator[os.stat_result]:
    yield path.lstat()
    for folder, folders, files in os.walk(path):
        yield from (os.lstat(os.path.join(folder, name)) for name in folders + files)
