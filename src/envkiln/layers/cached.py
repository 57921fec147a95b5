"""A layer in the cache: its blob, and what later steps need to know without opening that."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.hashing import file_sha256
from envkiln.image.oci import Blob

CLAIMS = "claims.json"
Claims = dict[str, dict[str, str]]
"""For each package, a short signature of what it has at each path."""


@dataclass(frozen=True)
class LayerNotes:
    is_empty: bool = False
    has_libraries: bool = False
    """Whether the loader's cache must learn of it."""
    scripts: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each conda package, its link and activation scripts by path."""
    env: dict[str, str] = field(default_factory=dict)
    """What activation sets."""


@dataclass(frozen=True)
class CachedLayer:
    blob: Blob
    notes: LayerNotes

    @property
    def claims(self) -> Claims:
        """Empty for a layer of a base image."""
        if self.blob.loan:
            return dict(json.loads(self.blob.loan.fact(claims_name(self.blob)) or "{}"))
        path = self.blob.path.with_name(CLAIMS)
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def claims_name(layer: Blob) -> str:
    return f"claims-{layer.digest.partition(':')[2]}"


def write_layer(blob: Blob, notes: LayerNotes, claims: Claims) -> None:
    """Describe a blob, in its folder."""
    blob.path.chmod(0o444)
    record = {"blob": blob.described | {"path": blob.path.name}, "notes": vars(notes), "at": blob.path.stat().st_mtime}
    blob.path.with_name(CLAIMS).write_text(json.dumps(claims))
    blob.path.with_name("layer.json").write_text(json.dumps(record))


def read_layer(folder: Path, *, reading_all: bool = False) -> CachedLayer | None:
    """None if it is damaged. Without `reading_all`, a blob is hashed only when its size or date has changed."""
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
