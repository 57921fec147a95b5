"""Writes an image as one tar file. Layers are copied without recompression, so the output is always the same."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from envkiln.base.archives.entry import BadArchive, Entry, file
from envkiln.base.archives.hashing import checked
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import with_parents
from envkiln.base.atomic import replacing
from envkiln.base.errors import EnvkilnError, shown
from envkiln.image.oci import LAYOUT_VERSION, NAME, Blob, Image, blob_name, canonical, index_of


def docker_archive(image: Image, tags: Sequence[str]) -> Iterator[bytes]:
    """Yield the bytes of an archive that `docker load` can read. Each tag is REPOSITORY:TAG."""
    listed = {
        "Config": blob_name(image.config_digest),
        "RepoTags": list(tags),
        "Layers": [blob_name(layer.digest) for layer in image.layers],
    }
    return _archive(image, {"manifest.json": canonical([listed])})


def oci_archive(image: Image, name: str) -> Iterator[bytes]:
    """Yield the bytes of a tarred OCI layout of the image. It includes the manifest, so the digest is preserved."""
    documents = {
        "oci-layout": LAYOUT_VERSION,
        "index.json": index_of([image.index_entry | {"annotations": {NAME: name}}]),
        blob_name(image.digest): image.manifest_bytes,
    }
    return _archive(image, documents)


def write_archive(path: Path, chunks: Iterator[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as stream:
        stream.writelines(chunks)


def verified_chunks(layer: Blob) -> Iterator[bytes]:
    """Yield a layer's bytes, and raise after the last chunk if they don't match its digest.

    Don't trust them earlier.
    """
    try:
        yield from checked(layer.span.chunks(), layer.digest, "is damaged: its bytes don't match its digest")
    except BadArchive as error:
        raise damaged_layer(layer, str(error)) from None


def require_intact(layer: Blob) -> None:
    for _ in verified_chunks(layer):
        pass


def damaged_layer(layer: Blob, problem: str) -> EnvkilnError:
    """Return the error for a damaged layer, and touch the layer's file so that the next build verifies it again."""
    with suppress(OSError):
        os.utime(layer.path)
    return EnvkilnError(f"the layer {shown(layer.path)} {problem}", hint="run `envkiln build` again to repair it")


def _archive(image: Image, documents: Mapping[str, bytes]) -> Iterator[bytes]:
    """Yield the tar stream of an image.

    The index comes after the blobs, so a damaged layer leaves no loadable image.
    """
    layers = {file(layer.span): layer for layer in image.layers}
    tree = {blob_name(layer.digest): entry for entry, layer in layers.items()}
    tree |= {path: file(data) for path, data in documents.items()}
    tree[blob_name(image.config_digest)] = file(image.config_bytes)

    def read(entry: Entry) -> Iterator[bytes]:
        return verified_chunks(layers[entry]) if entry in layers else entry.chunks()

    return tar_chunks(with_parents(tree), read)
