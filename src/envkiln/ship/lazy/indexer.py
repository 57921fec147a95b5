"""Gives each layer of an image a SOCI table of contents (ztoc), reusing a recorded or cached one if possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from envkiln.base.formatting import counted, size_text
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.platforms import default_jobs
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.image.oci import Blob, Image
from envkiln.judge.testing.start_reads import Reads
from envkiln.layers.cached import CachedLayer
from envkiln.ship.lazy.manifests import ZTOC, Ztocs
from envkiln.ship.lazy.ztoc import NotForLazyLoading, write_ztoc
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache

SMALLEST_LAYER = 2_000_000
"""The smallest layer worth indexing, in bytes. A smaller layer is quicker to pull than to mount lazily."""
MOST_LAYERS = 42
"""The most layers to index in one image.

SOCI remembers 30 layers, prepares further ones repeatedly, and stalls for 30 s after 100 preparations. With 47 layers
that happened in half of all pulls. With 42, the count stayed below 65.
"""
_FORMAT = 1
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class LazyIndex:
    version: str
    ztocs: Ztocs
    by_key: Mapping[str, Blob]
    """The layers' SOCI tables of contents, by cache key, which are stored in the registry for later publishes to reuse.

    An empty one marks a layer that can't be mounted lazily.
    """


@dataclass(frozen=True)
class Indexer:
    cache: Cache
    reporter: Reporter
    lend: Callable[[Cell, Sequence[str]], Mapping[str, CachedLayer]]

    def index(self, cell: Cell, image: Image, version: str, reads: Reads | None) -> LazyIndex:
        """Return the image's SOCI index, with which a node starts a container before it has pulled the image.

        `reads` has the byte ranges that `envkiln test` saw a start-up read, if any, and the index makes those quick to
        fetch. A layer keeps the first table of contents that was tuned this way, since no two test runs read exactly
        the same bytes.
        """
        fitting = [one for one in dict.fromkeys(image.layers) if one.size >= SMALLEST_LAYER and _is_gzip(one)]
        largest_first = sorted(fitting, key=lambda layer: -layer.size)[:MOST_LAYERS]
        layers = [one for one in fitting if one in largest_first]
        keys = {one: [_key(one, cell.name), *([] if reads is not None else [_key(one, None)])] for one in layers}
        lent = self.lend(cell, [key for choices in keys.values() for key in choices])

        def ztoc_of(layer: Blob) -> tuple[str, Blob]:
            known = (key for key in keys[layer] if key in lent or self.cache.intact("notes", key))
            if (key := next(known, keys[layer][-1])) in lent:
                return key, lent[key].blob
            path = self.cache.ensure("notes", key, partial(self._write, cell, layer, reads))
            digest = f"sha256:{file_sha256(path)}"
            return key, Blob(path, ZTOC, digest, path.stat().st_size, digest)

        made = side_by_side(ztoc_of, largest_first, min(default_jobs(), _MOST_AT_ONCE))
        found = dict(zip(largest_first, made, strict=True))
        index = LazyIndex(version, [(one, found[one][1]) for one in layers if found[one][1].size], dict(made))
        self._report(cell, image, index, is_tuned=all(found[one][0] == keys[one][0] for one in layers))
        return index

    def _write(self, cell: Cell, layer: Blob, reads: Reads | None, to: Path) -> None:
        try:
            with self.reporter.task(f"index the layer {layer.digest[7:19]}", layer.size) as advance:
                write_ztoc(layer.here(), reads, to, advance)
        except NotForLazyLoading as error:
            self.reporter.warn(f"{cell.name}: nodes will pull the layer {layer.digest[7:19]} whole, since it {error}")
            to.write_bytes(b"")

    def _report(self, cell: Cell, image: Image, index: LazyIndex, *, is_tuned: bool) -> None:
        if not index.ztocs:
            self.reporter.warn(f"{cell.name} gets no SOCI index, since it has no large layer that can be loaded lazily")
            return
        lazy = {layer for layer, _ in index.ztocs}
        first = sum(one.size for one in image.layers if one not in lazy) + sum(one.size for _, one in index.ztocs)
        sizes = f"a node fetches {size_text(first)} of {size_text(image.size)} before it starts"
        advice = "" if is_tuned else "; run `envkiln test` first to tune the index to what a start reads"
        report = self.reporter.detail if is_tuned else self.reporter.note
        report(f"{cell.name}: indexed {counted(len(lazy), 'layer')} for SOCI, so {sizes}{advice}")


def _is_gzip(layer: Blob) -> bool:
    return layer.media_type.endswith("gzip")


def _key(layer: Blob, tested_cell: str | None) -> str:
    return f"ztoc-{fingerprint(_FORMAT, layer.digest, tested_cell)}"
