"""An image as one tar file. Layers stay compressed as they are, so this is a copy, and always the same."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from envkiln.base.archives.entry import Tree, file
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import with_parents
from envkiln.base.atomic import replacing
from envkiln.image.oci import LAYOUT_VERSION, NAME, Image, blob_name, canonical, index_of


def docker_archive(image: Image, tags: Sequence[str]) -> Iterator[bytes]:
    """What `docker load` reads. Tags are REPOSITORY:TAG."""
    listed = {
        "Config": blob_name(image.config_digest),
        "RepoTags": list(tags),
        "Layers": [blob_name(layer.digest) for layer in image.layers],
    }
    return tar_chunks(with_parents(_blobs(image) | {"manifest.json": file(canonical([listed]))}))


def oci_archive(image: Image, name: str) -> Iterator[bytes]:
    """An OCI layout of the one image. It holds the manifest, and so keeps the image's digest."""
    documents = {
        "oci-layout": LAYOUT_VERSION,
        "index.json": index_of([image.index_entry | {"annotations": {NAME: name}}]),
        blob_name(image.digest): image.manifest_bytes,
    }
    return tar_chunks(with_parents(_blobs(image) | {path: file(data) for path, data in documents.items()}))


def write_archive(path: Path, chunks: Iterator[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as stream:
        stream.writelines(chunks)


def _blobs(image: Image) -> Tree:
    layers = {blob_name(layer.digest): file(layer.span) for layer in image.layers}
    return layers | {blob_name(image.config_digest): file(image.config_bytes)}
