"""The layers of a published image that a cell extends. They stay in their registry until something reads them."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from envkiln.image.oci import Blob, Image
from envkiln.image.pull import RemoteImage, remote_image
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.tools import registry_client

_AT_ONCE = 4


def published_layers(cell: Cell) -> Collection[str]:
    """Their digests."""
    return ancestor[1].layers if (ancestor := cell.published_ancestor) else ()


@dataclass(frozen=True)
class InheritedLayers:
    cell: Cell
    cache: Cache

    @property
    def remote(self) -> RemoteImage:
        assert self.cell.published_ancestor
        return remote_image(self.cell.published_ancestor[0], registry_client(self.cache))

    def fetched(self, layer: Blob) -> Blob:
        return layer if layer.path.exists() or not self.cell.published_ancestor else self.remote.fetched(layer)

    def whole(self, image: Image) -> Image:
        with self.cache.in_use(), ThreadPoolExecutor(_AT_ONCE) as pool:
            return Image(image.config, tuple(pool.map(self.fetched, image.layers)))
