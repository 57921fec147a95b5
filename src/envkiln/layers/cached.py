"""A layer in the cache: its compressed file, and metadata that the build can read without opening that file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.hashing import file_sha256
from envkiln.image.oci import Blob

CLAIMS = "claims.json"
Claims = dict[str, dict[str, str]]
"""A map from package name to path to the size and CRC of the file installed there, for finding conflicts."""


@dataclass(frozen=True)
class LayerNotes:
    is_empty: bool = False
    has_libraries: bool = False
    """Whether the layer has shared libraries or loader settings, so that ldconfig must run."""
    scripts: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each conda package's link and activation scripts, keyed by package name and then by path."""
    env: dict[str, str] = field(default_factory=dict)
    """The environment variables that conda's activation scripts set."""


@dataclass(frozen=True)
class CachedLayer:
    blob: Blob
    notes: LayerNotes

    @property
    def claims(self) -> Claims:
        """The size and CRC of each file that each package installs in this layer. Empty for a base image's layer."""
        if self.blob.loan:
            return dict(json.loads(self.blob.loan.fact(claims_name(self.blob)) or "{}"))
        path = self.blob.path.with_name(CLAIMS)
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def claims_name(layer: Blob) -> str:
    return f"claims-{layer.digest.partition(':')[2]}"


def write_layer(blob: Blob, notes: LayerNotes, claims: Claims) -> None:
    """Make `blob` read-only, and write its metadata files (layer.json and claims.json) next to it."""
    blob.path.chmod(0o444)
    record = {"blob": blob.described | {"path": blob.path.name}, "notes": vars(notes), "at": blob.path.stat().st_mtime}
    blob.path.with_name(CLAIMS).write_text(json.dumps(claims))
    blob.path.with_name("layer.json").write_text(json.dumps(record))


def read_layer(folder: Path, *, reading_all: bool = False) -> CachedLayer | None:
    """Return the cached layer in `folder`, or None if it is damaged.

    Unless `reading_all` is true, the blob is hashed only if its size or modification time has changed.
    """
    try:
        record = json.loads((folder / "layer.json").read_bytes())
        blob = Blob(**record["blob"] | {"path": folder / record["blob"]["path"]})
        status = blob.path.stat()
        is_untouched = (status.st_size, status.st_mtime) == (blob.size, record["at"])
        if (is_untouched and not reading_all) or f"sha256:{file_sha256(blob.path)}" == blob.digest:
            return CachedLayer(blob, LayerNotes(**record["notes"]))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    return None
