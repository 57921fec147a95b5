"""Ties an image's tables of contents to it, in either of the two ways that SOCI has."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from envkiln.image.artifact import Artifact, image_artifact
from envkiln.image.oci import INDEX, MANIFEST, Blob, Descriptor, Image, canonical, descriptor, digest_of, index_of
from envkiln.ship.lazy.ztoc_file import BUILD_TOOL

ZTOC = "application/octet-stream"
_INDEX_TYPE = "application/vnd.amazon.soci.index.{}+json"
_NO_PLATFORM = {"os": "unknown", "architecture": "unknown"}

Ztocs = Sequence[tuple[Blob, Blob]]
"""Layers, each with its table of contents."""


def attached_index(image: Image, ztocs: Ztocs) -> Artifact:
    """Version 1 is a referrer, so the image's digest stays as it is."""
    return _soci_index("v1", ztocs, {"subject": descriptor(MANIFEST, image.manifest_bytes)})


def bundle_with_indexes(images: Sequence[tuple[Image, Ztocs]]) -> Artifact:
    """Version 2 is named by an annotation in a copy of the image's manifest, and an OCI index holds both.

    That index also holds each image as it was built, for no platform. So no node takes it, and no registry collects it.
    """
    built = image_artifact([image for image, _ in images])
    manifests = {image.digest: image.manifest_bytes for image, _ in images}
    blobs = dict(built.blobs)
    runnable: list[Descriptor] = []
    others: list[Descriptor] = []
    for image, ztocs in sorted(images, key=lambda pair: pair[0].platform):
        if not ztocs:
            runnable.append(image.index_entry)
            continue
        index = _soci_index("v2", ztocs, {})
        to_the_index = {"annotations": {"com.amazon.soci.index-digest": index.digest}}
        copy = canonical(json.loads(image.manifest_bytes) | to_the_index)
        to_the_image = {"annotations": {"com.amazon.soci.image-manifest-digest": digest_of(copy)}}
        platform = {"platform": image.index_entry["platform"]}
        runnable.append(descriptor(MANIFEST, copy) | platform | to_the_index)
        others.append({**index.top, "artifactType": _INDEX_TYPE.format("v2"), **platform, **to_the_image})
        others.append(image.index_entry | {"platform": _NO_PLATFORM})
        manifests |= {digest_of(copy): copy, **index.manifests}
        blobs |= index.blobs
    # Of the entries for one platform, a runtime takes the first.
    top = descriptor(INDEX, bundle := index_of([*runnable, *others]))
    return Artifact(top, manifests | {top["digest"]: bundle}, blobs)


def _soci_index(version: str, ztocs: Ztocs, subject: Mapping[str, Any]) -> Artifact:
    """The snapshotter writes the document again as Go would, and ignores the index unless the bytes are the same.

    So the keys are in the order of Go's structures, and those of annotations are sorted.
    """
    config = descriptor(_INDEX_TYPE.format(version), b"{}")
    layers = [
        {
            "mediaType": ZTOC,
            "digest": ztoc.digest,
            "size": ztoc.size,
            "annotations": {
                "com.amazon.soci.image-layer-digest": layer.digest,
                "com.amazon.soci.image-layer-mediaType": layer.media_type,
            },
        }
        for layer, ztoc in ztocs
    ]
    document = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers, **subject}
    document["annotations"] = {"com.amazon.soci.build-tool-identifier": BUILD_TOOL}
    top = descriptor(MANIFEST, manifest := json.dumps(document, separators=(",", ":")).encode())
    return Artifact(top, {top["digest"]: manifest}, {config["digest"]: b"{}"} | {one.digest: one for _, one in ztocs})
