"""Downloads, on demand, the layers that a cell borrows from a registry or inherits from a published image."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from envkiln.base.errors import EnvkilnError
from envkiln.image.oci import Blob, Image
from envkiln.image.pull import RemoteImage, remote_image
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.tools import registry_client

_AT_ONCE = 4


def published_layers(cell: Cell) -> Collection[str]:
    """Return the layer digests of the published image that the cell extends, if there is one."""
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
        if layer.here().path.exists():
            return layer
        if layer.loan:
            try:
                return remote_image(layer.loan.repository, registry_client(self.cache)).fetched(layer)
            except EnvkilnError as error:
                raise EnvkilnError(error.cause, hint=f"rebuild it with `envkiln build {self.cell.name}`") from None
        return self.remote.fetched(layer) if self.cell.published_ancestor else layer

    def whole(self, image: Image, *, but_for_loans: bool = False) -> Image:
        def get(layer: Blob) -> Blob:
            return layer if layer.loan and but_for_loans else self.fetched(layer)

        with self.cache.in_use(), ThreadPoolExecutor(_AT_ONCE) as pool:
            return Image(image.config, tuple(pool.map(get, image.layers)))
