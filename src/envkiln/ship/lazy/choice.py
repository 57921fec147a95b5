"""Decides which version of a SOCI index a cell gets, if any."""

from envkiln.base.errors import InputError
from envkiln.image.oci import Image
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_of, zstd_source

_CHOICES = ("v1", "v2", "none")
_NO_ZSTD = "has zstd layers, and SOCI loads only gzip lazily"


def index_version(cell: Cell, lock: Lock, asked: str | None) -> str | None:
    """Version 2 gives the cell's tags another digest, so it is never the default."""
    if asked not in (None, *_CHOICES):
        raise InputError(f"'{asked}' is no version of a SOCI index", hint=f"give one of {', '.join(_CHOICES)}")
    if asked is None:
        nodes = cell.folder.fleet.nodes if cell.folder.fleet else ()
        is_read = any(node.runtime.lazy_index == "v1" and not node.excuses(cell.name) for node in nodes)
        return "v1" if is_read and compression_of(cell, lock) == "gzip" else None
    if asked == "none":
        return None
    _require_gzip(cell, lock)
    return asked


def require_gzip_beneath(cell: Cell, image: Image) -> None:
    """Only the image itself shows how a base image's layers are compressed."""
    if image.has_zstd_layers:
        raise _builds_on_zstd(cell.lineage[-1])


def _require_gzip(cell: Cell, lock: Lock) -> None:
    """The error names the first cell of the lineage that has zstd, since those that extend it have its layers."""
    if not (found := zstd_source(cell, lock, lambda child: child.parent.lock if child.parent else None)):
        return
    cell, cause = found
    if cause == "published image":
        raise _builds_on_zstd(cell)
    if cause == "spec":
        raise cell.error(
            _NO_ZSTD, hint="change this to `compression: gzip`, and run `envkiln lock`", at=cell.spec.compression
        )
    if cause == "fleet":
        hint = "give the nodes with SOCI `runtime: soci VERSION`, or add `compression: gzip` here; then `envkiln lock`"
        raise cell.error(f"{_NO_ZSTD}; it got them since every node in fleet.yaml reads zstd", hint=hint)


def _builds_on_zstd(cell: Cell) -> InputError:
    named = cell.extends.named if cell.extends else cell.spec.base
    return cell.error(f"builds on an image that {_NO_ZSTD}", hint="name one with gzip layers here", at=named)
