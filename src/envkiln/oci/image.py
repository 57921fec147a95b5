"""An image for one platform: its layers, and the two documents that name them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"


def canonical(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def descriptor(media_type: str, data: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}


@dataclass(frozen=True)
class Blob:
    """A compressed layer on this host."""

    path: Path
    media_type: str
    digest: str
    size: int
    diff_id: str
    """The digest of the tar stream inside."""

    @property
    def described(self) -> dict[str, Any]:
        """All but its path."""
        return {name: value for name, value in vars(self).items() if name != "path"}


@dataclass(frozen=True)
class Image:
    config: Mapping[str, Any]
    layers: tuple[Blob, ...]

    @cached_property
    def config_bytes(self) -> bytes:
        return canonical(self.config)

    @cached_property
    def manifest_bytes(self) -> bytes:
        layers = [{"mediaType": each.media_type, "digest": each.digest, "size": each.size} for each in self.layers]
        config = descriptor(CONFIG, self.config_bytes)
        return canonical({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})

    @property
    def digest(self) -> str:
        """The manifest's, by which registries know the image."""
        return str(descriptor(MANIFEST, self.manifest_bytes)["digest"])

    @property
    def digests(self) -> list[str]:
        """Those of all its blobs."""
        return [self.digest, descriptor(CONFIG, self.config_bytes)["digest"], *(each.digest for each in self.layers)]

    @property
    def size(self) -> int:
        """The bytes that a node with none of its layers pulls."""
        return sum(layer.size for layer in self.layers)

    @property
    def platform(self) -> str:
        return f"{self.config['os']}/{self.config['architecture']}"

    @property
    def env(self) -> dict[str, str]:
        return dict(line.split("=", 1) for line in (self.config.get("config") or {}).get("Env") or ())
