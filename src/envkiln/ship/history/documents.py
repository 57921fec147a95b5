"""Reads the release manifest entries and the SBOMs of published images from a registry.

The only layer ever downloaded is the top one, and only for an image that `publish` stored no release record for.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from envkiln.base.archives.entry import BadArchive
from envkiln.image.build_labels import build_labels_of
from envkiln.image.labels import cell_name
from envkiln.image.oci import CONFIG, Image
from envkiln.image.own_records import own_records
from envkiln.image.pull import RemoteImage, remote_image
from envkiln.image.reader import MALFORMED, explaining_damage
from envkiln.image.registry import RegistryClient, referrers_tag
from envkiln.image.run_settings import run_settings
from envkiln.model.lock import Lock
from envkiln.model.lock_file import require_readable
from envkiln.model.paths import RECORDS
from envkiln.model.release import ReleasedImage, ReleasedLayer, parse_release
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.publish import sbom
from envkiln.spec.language.model import ABSENT


def entries_of(release: PastRelease, registry: RegistryClient) -> list[ReleasedImage]:
    """Return the release manifest entry for each architecture of the release, with its current tags."""
    if release.records:
        blob = remote_image(release.repository, registry).locate(release.records[-1].record.manifest, "blob")
        entries = list(parse_release(b"".join(blob.chunks()), Path(release.reference)).images)
    else:
        entries = entries_in_image(release.repository, release.digest, registry)
    places = {"references": (release.reference,), "tags": tuple(f"{release.repository}:{t}" for t in release.tags)}
    return [entry.model_copy(update=places) for entry in entries]


def entries_in_image(repository: str, digest: str, registry: RegistryClient) -> list[ReleasedImage]:
    """Return release manifest entries made from the spec and lock in the image's top layer.

    The list is empty for an image that envkiln did not build.
    """
    remote = remote_image(repository, registry)
    with suppress(BadArchive, *MALFORMED):
        children = [child["digest"] for child in remote.document(digest, "manifest").get("manifests", ())]
        return list(filter(None, (_entry(remote, one) for one in children or [digest])))
    return []


def sbom_of(release: PastRelease, platform: str, registry: RegistryClient) -> dict[str, Any] | None:
    """Return the SBOM of one architecture's image from the registry, or None if it has none.

    Find the SBOM through the record that `publish` stored, or without a record through the OCI referrers tag.
    """
    remote = remote_image(release.repository, registry)
    with explaining_damage(release.reference):
        if release.records:
            blobs = {one.platform: one.sbom for one in release.records[-1].record.platforms}
            return dict(remote.document(blobs[platform], "blob"))
        listing = registry.manifest(f"{release.repository}:{referrers_tag(release.platforms[platform])}")
        for digest in listing.children if listing else ():
            if (manifest := remote.document(digest, "manifest")).get("artifactType") == sbom.MEDIA_TYPE:
                document = dict(remote.document(manifest["layers"][0]["digest"], "blob"))
                if sbom.is_ours(document):
                    return document
    return None


def _entry(remote: RemoteImage, digest: str) -> ReleasedImage | None:
    config = remote.document(digest, "manifest").get("config", {})
    if config.get("mediaType") != CONFIG or not _has_our_labels(remote.document(config["digest"], "blob")):
        return None
    # An image that was built FROM ours inherits our labels, but has a different top layer.
    if not (records := own_records(image := remote.outline(digest), remote.fetched)):
        return None
    spec, lock = (json.loads(records[f"{RECORDS}/{name}.json"]) for name in ("spec", "lock"))
    require_readable(lock, Path(f"{remote.reference}@{digest}"))
    return ReleasedImage(
        cell=spec["cell"],
        platform=image.platform,
        cuda=None if spec["cuda"] == ABSENT else spec["cuda"],
        digest=digest,
        layers=tuple(ReleasedLayer(digest=layer.digest, size=layer.size) for layer in image.layers),
        lock=Lock.model_validate(lock),
        build_labels=build_labels_of(image),
        run=run_settings(image),
    )


def _has_our_labels(config: dict[str, Any]) -> bool:
    return bool(cell_name(Image(config, ())))
