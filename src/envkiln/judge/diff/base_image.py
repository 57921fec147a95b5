"""Finds a cell's base image in the cache, without downloading anything."""

from contextlib import suppress
from functools import partial

from envkiln.base.archives.entry import BadArchive, Span
from envkiln.image.oci import Image
from envkiln.image.reader import MALFORMED, BlobKind, BlobSource
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache


class _CachedBlobs(BlobSource):
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def locate(self, digest: str, kind: BlobKind) -> Span:
        if not (path := self._cache.find("downloads", digest.partition(":")[2])):
            raise BadArchive(f"lacks {digest}")
        return Span(path, path.stat().st_size)


def cached_base(cell: Cell, lock: Lock, cache: Cache) -> Image | None:
    with suppress(BadArchive, *MALFORMED):
        if cell.inherits_layers:
            pin = cell.parent.image if cell.parent else None
            return _CachedBlobs(cache).image(pin.digest, partial(cache.entry, "downloads")) if pin else None
        return _CachedBlobs(cache).image(lock.base.digest) if lock.base else None
    return None
