"""Reads images from their blobs, whether those are in a layout, an archive or a registry.

A missing blob raises `BadArchive`. A JSON document with the wrong structure raises one of `MALFORMED`.
"""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from envkiln.base.archives.entry import BadArchive, Span
from envkiln.base.errors import EnvkilnError
from envkiln.base.limits import LAYERS_OF_AN_IMAGE, TooLarge
from envkiln.image.finders import FileFinder
from envkiln.image.oci import LAYER, NAME, Blob, Descriptor, Image, blob_name

BlobKind = Literal["manifest", "blob"]
"""The kind of a blob. Registries serve manifests and other blobs at different URLs."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_LARGEST_DOCUMENT = 16 << 20
_DEEPEST_INDEX = 16
_NAME_KEYS = (NAME, "io.containerd.image.name")


class IndexEntry(NamedTuple):
    digest: str
    platform: str


class BlobSource(ABC):
    @abstractmethod
    def locate(self, digest: str, kind: BlobKind) -> Span: ...

    def has(self, digest: str) -> bool:
        return True

    def document(self, digest: str, kind: BlobKind) -> Any:
        document = parsed(span := self.locate(checked_digest(digest), kind))
        algorithm, _, expected = digest.partition(":")
        if hashlib.new(algorithm, b"".join(span.chunks())).hexdigest() != expected:
            raise BadArchive(f"is corrupt: the blob {digest} is damaged")
        return document

    def images_under(self, digest: str) -> Iterator[IndexEntry]:
        """Yield the images that an index lists, or the single image of a manifest."""
        return self._images_under(digest, 0, set())

    def _images_under(self, digest: str, depth: int, seen: set[str]) -> Iterator[IndexEntry]:
        if digest in seen:
            return
        seen.add(digest)
        if depth > _DEEPEST_INDEX:
            raise TooLarge(f"an image's indexes are nested more than {_DEEPEST_INDEX} deep", "copy the image alone")
        document = self.document(digest, "manifest")
        if "config" in document:
            yield IndexEntry(digest, platform_name(self.document(document["config"]["digest"], "blob")))
        # An index may list platforms that were not saved.
        for child in (child for child in document.get("manifests") or () if self.has(child["digest"])):
            if child.get("platform") and not re.search("index|list", child.get("mediaType", "")):
                yield IndexEntry(child["digest"], platform_name(child["platform"]))
            else:
                yield from self._images_under(child["digest"], depth + 1, seen)

    def image(self, digest: str, elsewhere: Callable[[str], Path | None] = lambda _: None) -> Image:
        """Return the image with this manifest digest.

        `elsewhere` returns the future path of a layer that hasn't been downloaded yet, or None if the layer must be
        present.
        """
        manifest = self.document(digest, "manifest")
        config = self.document(manifest["config"]["digest"], "blob")
        pairs = zip(manifest["layers"] or (), diff_ids_of(config), strict=True)
        return Image(config, tuple(self._layer(layer, diff_id, elsewhere) for layer, diff_id in pairs))

    def _layer(self, layer: Descriptor, diff_id: str, elsewhere: Callable[[str], Path | None]) -> Blob:
        path = elsewhere(digest := checked_digest(layer["digest"]))
        span = Span(path, layer["size"]) if path else self.locate(digest, "blob")
        if span.size != layer["size"]:
            raise BadArchive(f"is corrupt: the layer {digest} is damaged ({span.size} bytes of {layer['size']})")
        compression = re.search(r"gzip$|zstd$", layer["mediaType"])
        return blob_at(span, f"{LAYER}+{compression[0]}" if compression else LAYER, digest, diff_id)


class LayoutReader(BlobSource):
    """A reader for an OCI layout in a folder or in a tar file."""

    def __init__(self, find: FileFinder) -> None:
        self._find = find

    def locate(self, digest: str, kind: BlobKind) -> Span:
        return self.file(blob_name(digest))

    def has(self, digest: str) -> bool:
        return self.has_file(blob_name(digest))

    def file(self, name: str) -> Span:
        if not (span := self._find(name)):
            raise BadArchive(f"lacks {name}")
        return span

    def has_file(self, name: str) -> bool:
        return self._find(name) is not None

    def listed(self) -> list[Descriptor]:
        """Return the entries of index.json, or [] if that file doesn't exist."""
        return list(parsed(self.file("index.json"))["manifests"] or ()) if self.has_file("index.json") else []


def diff_ids_of(config: Any) -> list[str]:
    if len(diff_ids := list(config["rootfs"]["diff_ids"] or ())) > LAYERS_OF_AN_IMAGE:
        cause = f"the image has {len(diff_ids):,} layers, and envkiln reads at most {LAYERS_OF_AN_IMAGE:,}"
        raise TooLarge(cause, "no runtime starts such an image; merge its layers")
    return diff_ids


def names_of(listed: Descriptor) -> tuple[str, ...]:
    annotations = listed.get("annotations") or {}
    return tuple(annotations[key] for key in _NAME_KEYS if key in annotations)


def platform_name(described: Mapping[str, Any]) -> str:
    return f"{described.get('os')}/{described.get('architecture')}"


def blob_at(span: Span, media_type: str, digest: str, diff_id: str) -> Blob:
    assert isinstance(span.file, Path)
    return Blob(span.file, media_type, digest, span.size, checked_digest(diff_id), span.offset)


def checked_digest(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise BadArchive(f"refers to a blob as {digest!r}, which is not a digest")
    return digest


def parsed(span: Span) -> Any:
    if span.size > _LARGEST_DOCUMENT:
        raise BadArchive(f"has a manifest that is too large (over {_LARGEST_DOCUMENT >> 20} MiB)")
    return json.loads(b"".join(span.chunks()))


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    hint = "copy or save the image again"
    try:
        yield
    except BadArchive as error:
        raise EnvkilnError(f"{name} {error}", hint=hint) from None
    except MALFORMED as error:
        raise EnvkilnError(f"{name} has a damaged index, manifest or configuration ({error!r})", hint=hint) from None
