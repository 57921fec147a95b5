"""Decides which version of a SOCI index a cell gets, if any."""

from envkiln.base.errors import InputError
from envkiln.image.oci import Image
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_of

_CHOICES = ("v1", "v2", "none")
_NO_ZSTD = "has zstd layers, and SOCI loads only gzip lazily"


def index_version(cell: Cell, lock: Lock, asked: str | None) -> str | None:
    """Version 2 gives the cell's tags another digest, so it is never the default."""
    if asked not in (None, *_CHOICES):
        raise InputError(f"'{asked}' is no version of a SOCI index", hint=f"give one of {', '.join(_CHOICES)}")
    is_gzip = compression_of(cell, lock) == "gzip"
    if asked is None:
        nodes = cell.folder.fleet.nodes if cell.folder.fleet else ()
        is_read = any(node.runtime.lazy_index == "v1" and not node.excuses(cell.name) for node in nodes)
        return "v1" if is_read and is_gzip else None
    if asked == "none" or is_gzip:
        return None if asked == "none" else asked
    if cell.spec.compression:
        raise cell.error(_NO_ZSTD, hint="change this to `compression: gzip`", at=cell.spec.compression)
    hint = "give the nodes that have SOCI `runtime: soci VERSION`, or add `compression: gzip` here; then `envkiln lock`"
    raise cell.error(f"{_NO_ZSTD}; it got them since every node in fleet.yaml reads zstd", hint=hint)


def require_gzip_beneath(cell: Cell, image: Image) -> None:
    if any(layer.media_type.endswith("zstd") for layer in image.layers):
        named = cell.extends.named if cell.extends else cell.spec.base
        raise cell.error(f"builds on an image that {_NO_ZSTD}", hint="name one with gzip layers here", at=named)
