"""An OCI image for one architecture: its layers, its manifest and its configuration."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from envkiln.base.archives.entry import Span
from envkiln.image.loan import Loan
from envkiln.model.ordinary_system import without_init

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"
NAME = "org.opencontainers.image.ref.name"
LAYOUT_VERSION = b'{"imageLayoutVersion":"1.0.0"}'
"""The content of the file oci-layout."""

Descriptor = dict[str, Any]


def canonical(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def descriptor(media_type: str, data: bytes) -> Descriptor:
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_name(digest: str) -> str:
    """Return the relative path of a blob in an OCI layout."""
    return f"blobs/{digest.replace(':', '/')}"


def index_of(manifests: Sequence[Mapping[str, Any]]) -> bytes:
    return canonical({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})


@dataclass(frozen=True)
class Blob:
    """A compressed layer. One from a registry or a parent image may not have been downloaded to `path` yet."""

    path: Path
    media_type: str
    digest: str
    """The digest of the compressed bytes. It is empty for a layer in a Docker archive, which doesn't record it."""
    size: int
    diff_id: str
    """The digest of the uncompressed tar stream."""
    offset: int = 0
    """The layer's offset in the file at `path`, if that file is an archive of a whole image."""
    loan: Loan | None = field(default=None, compare=False)

    @property
    def loans(self) -> list[Loan]:
        return [self.loan] if self.loan else []

    def here(self) -> "Blob":
        """Return this layer, after downloading it if the build reused it from a registry and it isn't on disk."""
        if self.loan and self.loan.fetch:
            self.loan.fetch()
        return self

    @property
    def span(self) -> Span:
        return Span(self.path, self.size, self.offset)

    @property
    def described(self) -> dict[str, Any]:
        """Return the layer's media type, digests and size as a dictionary, without its location."""
        return {"media_type": self.media_type, "digest": self.digest, "size": self.size, "diff_id": self.diff_id}


@dataclass(frozen=True)
class Image:
    config: Mapping[str, Any]
    layers: tuple[Blob, ...]

    @cached_property
    def config_bytes(self) -> bytes:
        return canonical(self.config)

    @cached_property
    def manifest_bytes(self) -> bytes:
        layers = [{"mediaType": layer.media_type, "digest": layer.digest, "size": layer.size} for layer in self.layers]
        config = descriptor(CONFIG, self.config_bytes)
        return canonical({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})

    @property
    def digest(self) -> str:
        """Return the digest of the manifest, which identifies the image in registries."""
        return digest_of(self.manifest_bytes)

    @property
    def config_digest(self) -> str:
        return digest_of(self.config_bytes)

    @property
    def index_entry(self) -> Descriptor:
        platform = {key: self.config[key] for key in ("os", "architecture")}
        return descriptor(MANIFEST, self.manifest_bytes) | {"platform": platform}

    @property
    def digests(self) -> list[str]:
        """Return the digests of the image's manifest, configuration and layers."""
        return [self.digest, self.config_digest, *(layer.digest for layer in self.layers)]

    @property
    def loans(self) -> list[Loan]:
        return [layer.loan for layer in self.layers if layer.loan]

    @property
    def has_zstd_layers(self) -> bool:
        return any(layer.media_type.endswith("zstd") for layer in self.layers)

    @property
    def size(self) -> int:
        """Return the total compressed size of the layers, which is what a node with an empty cache downloads."""
        return sum(layer.size for layer in self.layers)

    @property
    def layer_origins(self) -> list[str]:
        """Return the `created_by` text of each layer. Another tool's image may have fewer of these than layers."""
        steps = (step for step in self.config.get("history") or () if isinstance(step, dict))
        return [str(step.get("created_by", "")) for step in steps if not step.get("empty_layer")]

    @property
    def platform(self) -> str:
        return f"{self.config['os']}/{self.config['architecture']}"

    @property
    def architecture(self) -> str:
        return str(self.config["architecture"])

    @property
    def settings(self) -> Mapping[str, Any]:
        """Return the settings that a runtime starts the image with, such as Env, Cmd and User."""
        return self.config.get("config") or {}

    @property
    def env(self) -> dict[str, str]:
        return {name: value for name, _, value in (line.partition("=") for line in self.settings.get("Env") or ())}

    @property
    def command(self) -> tuple[str, ...]:
        """Return the entrypoint, or the command if there is none, without the init that envkiln puts before it."""
        return tuple(map(str, without_init(self.settings.get("Entrypoint") or self.settings.get("Cmd") or ())))
