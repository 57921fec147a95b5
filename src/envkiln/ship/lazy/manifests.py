"""Links an image to its SOCI tables of contents, as a version 1 or version 2 SOCI index."""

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
"""Pairs of a layer and its table of contents."""


def attached_index(image: Image, ztocs: Ztocs) -> Artifact:
    """Return a SOCI v1 index. It is attached as a referrer, so the image's digest doesn't change."""
    return _soci_index("v1", ztocs, {"subject": descriptor(MANIFEST, image.manifest_bytes)})


def bundle_with_indexes(images: Sequence[tuple[Image, Ztocs]]) -> Artifact:
    """Return an OCI index with a SOCI v2 index for each image, and a copy of its manifest that points to that index.

    The OCI index also lists each original manifest under an unknown platform, so that no node pulls it and no registry
    garbage-collects it.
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
    # A runtime takes the first entry for its platform, so the runnable manifests come first.
    top = descriptor(INDEX, bundle := index_of([*runnable, *others]))
    return Artifact(top, manifests | {top["digest"]: bundle}, blobs)


def _soci_index(version: str, ztocs: Ztocs, subject: Mapping[str, Any]) -> Artifact:
    """Return the SOCI index manifest that lists the tables of contents.

    The snapshotter serialises the document again in Go, and ignores the index unless the bytes match. So keys are in
    the order of Go's structs, and annotations are sorted.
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
