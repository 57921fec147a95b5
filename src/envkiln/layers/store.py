"""A layer in the cache: its blob, and what later steps need to know without opening that."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.hashing import file_sha256
from envkiln.oci.image import Blob

Claims = dict[str, dict[str, str]]
"""For each package, a short signature of what it has at each path."""


@dataclass(frozen=True)
class Notes:
    is_empty: bool = False
    has_libraries: bool = False
    """Whether the loader's cache must learn of it."""
    scripts: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each conda package, its link and activation scripts by path."""
    env: dict[str, str] = field(default_factory=dict)
    """What activation sets."""


@dataclass(frozen=True)
class Layer:
    blob: Blob
    notes: Notes

    @property
    def claims(self) -> Claims:
        path = self.blob.path.with_name("claims.json")
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write_layer(blob: Blob, notes: Notes, claims: Claims) -> None:
    """Describe a blob, in its folder."""
    blob.path.chmod(0o444)
    record = {"blob": vars(blob) | {"path": blob.path.name}, "notes": vars(notes), "at": blob.path.stat().st_mtime}
    blob.path.with_name("claims.json").write_text(json.dumps(claims))
    blob.path.with_name("layer.json").write_text(json.dumps(record))


def read_layer(folder: Path) -> Layer | None:
    """None if it is damaged. A blob is hashed again only when its size or date has changed."""
    try:
        record = json.loads((folder / "layer.json").read_bytes())
        blob = Blob(**record["blob"] | {"path": folder / record["blob"]["path"]})
        status = blob.path.stat()
        is_untouched = (status.st_size, status.st_mtime) == (blob.size, record["at"])
        if is_untouched or f"sha256:{file_sha256(blob.path)}" == blob.digest:
            return Layer(blob, Notes(**record["notes"]))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    return None
