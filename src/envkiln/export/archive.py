"""An image as one tar file. Layers stay compressed as they are, so this is a copy, and always the same."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from envkiln.archives.entry import Span, Tree, file
from envkiln.archives.tar import tar_chunks
from envkiln.archives.trees import with_parents
from envkiln.atomic import replacing
from envkiln.oci.image import INDEX, MANIFEST, Image, canonical, descriptor
from envkiln.oci.layout import NAME


def docker_archive(image: Image, tags: Sequence[str]) -> Iterator[bytes]:
    """What `docker load` reads. Tags are REPOSITORY:TAG."""
    listed = {
        "Config": _path(_digest(image.config_bytes)),
        "RepoTags": list(tags),
        "Layers": [_path(layer.digest) for layer in image.layers],
    }
    return tar_chunks(with_parents(_blobs(image) | {"manifest.json": file(canonical([listed]))}))


def oci_archive(image: Image, name: str) -> Iterator[bytes]:
    """An OCI layout of the one image. It holds the manifest, and so keeps the image's digest."""
    platform = {key: image.config[key] for key in ("os", "architecture")}
    named = descriptor(MANIFEST, image.manifest_bytes) | {"platform": platform, "annotations": {NAME: name}}
    documents = {
        "oci-layout": canonical({"imageLayoutVersion": "1.0.0"}),
        "index.json": canonical({"schemaVersion": 2, "mediaType": INDEX, "manifests": [named]}),
        _path(image.digest): image.manifest_bytes,
    }
    return tar_chunks(with_parents(_blobs(image) | {path: file(data) for path, data in documents.items()}))


def write_archive(path: Path, chunks: Iterator[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as stream:
        stream.writelines(chunks)


def _blobs(image: Image) -> Tree:
    layers = {_path(layer.digest): file(Span(layer.path, layer.size)) for layer in image.layers}
    return layers | {_path(_digest(image.config_bytes)): file(image.config_bytes)}


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"
