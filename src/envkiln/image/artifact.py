"""The unit of one push to a registry: a manifest or an index, with everything that it refers to."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.base.atomic import link_or_copy
from envkiln.image.archive import require_intact
from envkiln.image.oci import (
    INDEX,
    LAYOUT_VERSION,
    MANIFEST,
    Blob,
    Descriptor,
    Image,
    blob_name,
    canonical,
    descriptor,
    digest_of,
    index_of,
)

_EMPTY = "application/vnd.oci.empty.v1+json"


@dataclass(frozen=True)
class Artifact:
    top: Mapping[str, Any]
    """The descriptor of the top-level manifest or index."""
    manifests: Mapping[str, bytes]
    """The manifests and indexes, by digest."""
    blobs: Mapping[str, bytes | Blob]
    """The layers and configurations, by digest."""

    @property
    def digest(self) -> str:
        return str(self.top["digest"])

    @property
    def blob_sizes(self) -> dict[str, int]:
        return {key: len(blob) if isinstance(blob, bytes) else blob.size for key, blob in self.blobs.items()}

    def require_intact(self) -> None:
        for blob in self.blobs.values():
            if isinstance(blob, Blob) and blob.path.exists():
                require_intact(blob)

    def lay_out(self, folder: Path) -> None:
        """Write the artifact to a folder as an OCI layout, which is the form that crane pushes."""
        (folder / "blobs" / "sha256").mkdir(parents=True)
        (folder / "oci-layout").write_bytes(LAYOUT_VERSION)
        (folder / "index.json").write_bytes(index_of([self.top]))
        for digest, content in {**self.manifests, **self.blobs}.items():
            path = folder / blob_name(digest)
            if isinstance(content, bytes):
                path.write_bytes(content)
            elif content.path.exists():
                # A layer may be missing locally. That is fine if the registry has it, since crane opens only the
                # others.
                link_or_copy(content.path, path)


def image_artifact(images: Sequence[Image]) -> Artifact:
    """Return the artifact to push for a cell's images, with an index if there are several architectures.

    A single image gets no index, so that its tag has the digest that `build` printed.
    """
    ordered = sorted(images, key=lambda image: image.platform)
    described = [image.index_entry for image in ordered]
    manifests = {image.digest: image.manifest_bytes for image in ordered}
    blobs: dict[str, bytes | Blob] = {layer.digest: layer for image in ordered for layer in image.layers}
    blobs |= {image.config_digest: image.config_bytes for image in ordered}
    if len(ordered) == 1:
        return Artifact(described[0], manifests, blobs)
    top = descriptor(INDEX, index := index_of(described))
    return Artifact(top, manifests | {top["digest"]: index}, blobs)


def attachment_artifact(subject: Image, media_type: str, name: str, data: bytes) -> Artifact:
    """Return an OCI referrer that attaches a file to an image, without changing the image's digest."""
    layer = descriptor(media_type, data) | {"annotations": {"org.opencontainers.image.title": name}}
    return _artifact(media_type, [(layer, data)], subject=descriptor(MANIFEST, subject.manifest_bytes))


def documents_artifact(
    artifact_type: str, documents: Sequence[tuple[str, bytes]], annotations: Mapping[str, str]
) -> Artifact:
    """Return a standalone artifact that contains the documents, each given as (media type, bytes)."""
    layers = [(descriptor(media_type, data), data) for media_type, data in documents]
    return _artifact(artifact_type, layers, annotations=annotations)


def with_copy_as_blob(artifact: Artifact) -> Artifact:
    """Return the artifact with a copy of its manifest added as the last layer.

    Docker Hub counts reading a manifest against the pull limit, but not reading a blob.
    """
    copy = artifact.manifests[artifact.digest]
    top = descriptor(MANIFEST, manifest := manifest_from_copy(copy))
    return Artifact(top, {top["digest"]: manifest}, {**artifact.blobs, digest_of(copy): copy})


def manifest_from_copy(copy: bytes) -> bytes:
    """Reconstruct the manifest that `with_copy_as_blob` produced, from the copy in its last layer."""
    document = json.loads(copy)
    return canonical(document | {"layers": [*document["layers"], descriptor("application/json", copy)]})


def _artifact(artifact_type: str, layers: Sequence[tuple[Descriptor, bytes]], **others: object) -> Artifact:
    config = descriptor(_EMPTY, b"{}")
    manifest = canonical(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "artifactType": artifact_type,
            "config": config,
            "layers": [layer for layer, _ in layers],
            **others,
        }
    )
    top = descriptor(MANIFEST, manifest)
    blobs = {config["digest"]: b"{}"} | {layer["digest"]: data for layer, data in layers}
    return Artifact(top, {top["digest"]: manifest}, blobs)
