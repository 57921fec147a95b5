"""What one push carries: a manifest or an index, and everything that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.atomic import link_or_copy
from envkiln.oci.image import CONFIG, INDEX, MANIFEST, Blob, Image, canonical, descriptor

_EMPTY = "application/vnd.oci.empty.v1+json"


@dataclass(frozen=True)
class Parcel:
    top: Mapping[str, Any]
    """The descriptor of the manifest or index."""
    manifests: Mapping[str, bytes]
    blobs: Mapping[str, bytes | Blob]
    """Both by digest."""

    @property
    def digest(self) -> str:
        return str(self.top["digest"])

    @property
    def blob_sizes(self) -> dict[str, int]:
        return {key: len(blob) if isinstance(blob, bytes) else blob.size for key, blob in self.blobs.items()}

    def lay_out(self, folder: Path) -> None:
        """As an OCI layout of its own, which is what crane pushes."""
        (folder / "blobs" / "sha256").mkdir(parents=True)
        (folder / "oci-layout").write_bytes(canonical({"imageLayoutVersion": "1.0.0"}))
        (folder / "index.json").write_bytes(_index([self.top]))
        for digest, content in {**self.manifests, **self.blobs}.items():
            path = folder / "blobs" / digest.replace(":", "/")
            if isinstance(content, bytes):
                path.write_bytes(content)
            elif content.path.exists():
                # crane opens only those that the registry lacks.
                link_or_copy(content.path, path)


def image_parcel(images: Sequence[Image]) -> Parcel:
    """One platform goes as it is, so that its tag has the digest that `build` printed. Several get an index."""
    ordered = sorted(images, key=lambda image: image.platform)
    described = [
        descriptor(MANIFEST, image.manifest_bytes)
        | {"platform": {key: image.config[key] for key in ("os", "architecture")}}
        for image in ordered
    ]
    manifests = {image.digest: image.manifest_bytes for image in ordered}
    blobs: dict[str, bytes | Blob] = {layer.digest: layer for image in ordered for layer in image.layers}
    blobs |= {descriptor(CONFIG, image.config_bytes)["digest"]: image.config_bytes for image in ordered}
    if len(ordered) == 1:
        return Parcel(described[0], manifests, blobs)
    top = descriptor(INDEX, index := _index(described))
    return Parcel(top, manifests | {top["digest"]: index}, blobs)


def attachment_parcel(subject: Image, media_type: str, name: str, data: bytes) -> Parcel:
    """An OCI referrer: it points at the image, so the image's digest stays as it is."""
    config = descriptor(_EMPTY, b"{}")
    layer = descriptor(media_type, data) | {"annotations": {"org.opencontainers.image.title": name}}
    manifest = canonical(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "artifactType": media_type,
            "config": config,
            "layers": [layer],
            "subject": descriptor(MANIFEST, subject.manifest_bytes),
        }
    )
    top = descriptor(MANIFEST, manifest)
    return Parcel(top, {top["digest"]: manifest}, {config["digest"]: b"{}", str(layer["digest"]): data})


def _index(manifests: Sequence[Mapping[str, Any]]) -> bytes:
    return canonical({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})
