"""Decides which version of a SOCI index a cell gets, if any."""

from envkiln.base.errors import InputError
from envkiln.image.oci import Image
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_of, zstd_source

_CHOICES = ("v1", "v2", "none")
_NO_ZSTD = "has zstd layers, and SOCI loads only gzip lazily"


def index_version(cell: Cell, lock: Lock, asked: str | None) -> str | None:
    """Return the version of SOCI index to give the cell, or None. v2 changes the digest, so it is never the default."""
    if asked not in (None, *_CHOICES):
        raise InputError(f"'{asked}' is not a SOCI index version", hint=f"give one of {', '.join(_CHOICES)}")
    if asked is None:
        nodes = cell.folder.fleet.nodes if cell.folder.fleet else ()
        is_read = any(node.runtime.lazy_index == "v1" and not node.excuses(cell.name) for node in nodes)
        return "v1" if is_read and compression_of(cell, lock) == "gzip" else None
    if asked == "none":
        return None
    _require_gzip(cell, lock)
    return asked


def require_gzip_beneath(cell: Cell, image: Image) -> None:
    """Raise if the image has zstd layers. A base image's compression is only known from the built image."""
    if image.has_zstd_layers:
        raise _builds_on_zstd(cell.lineage[-1])


def _require_gzip(cell: Cell, lock: Lock) -> None:
    """Raise if the cell gets zstd layers. The error names the earliest ancestor with zstd, as children inherit it."""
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
        raise cell.error(f"{_NO_ZSTD}; zstd was chosen because every node type in fleet.yaml supports it", hint=hint)


def _builds_on_zstd(cell: Cell) -> InputError:
    named = cell.extends.named if cell.extends else cell.spec.base
    return cell.error(f"builds on an image that {_NO_ZSTD}", hint="name one with gzip layers here", at=named)
