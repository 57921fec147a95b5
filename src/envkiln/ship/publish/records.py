"""Stores and reads the small documents that envkiln keeps beside images: records of publishes, and notes on tags."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from envkiln.image.artifact import Artifact, documents_artifact, manifest_from_copy, with_copy_as_blob
from envkiln.image.oci import digest_of
from envkiln.image.reader import MALFORMED
from envkiln.image.registry import ImmutableTag, RegistryClient
from envkiln.model.release_record import ANNOTATION, ARTIFACT_TYPE, ReleaseRecord, TagNote
from envkiln.ship.publish.names import RECORD_TAG, copy_named_by, hold_tag, note_tag, record_tag, subject_of

Stored = TypeVar("Stored", ReleaseRecord, TagNote)


def store_record(
    record: ReleaseRecord, documents: Sequence[tuple[str, bytes]], repository: str, registry: RegistryClient
) -> None:
    """Push a release record and its documents, which are (media type, content) pairs, and tag the record."""
    plain = _artifact(record, documents)
    _store(with_copy_as_blob(plain), repository, record_tag(record.digest, plain.digest), registry)


def store_note(note: TagNote, repository: str, registry: RegistryClient) -> None:
    # Some registries refuse a manifest that has no layer.
    artifact = _artifact(note, [(ARTIFACT_TYPE, b"{}")])
    _store(artifact, repository, note_tag(artifact.digest), registry)


def read_stored(kind: type[Stored], repository: str, tag: str, digest: str, registry: RegistryClient) -> Stored | None:
    """Read a release record or a rollback note, as `kind` says, from `tag` in the registry.

    Return None if it is damaged or of another kind.
    """
    manifest = _from_copy(repository, tag, digest, registry) or registry.content(repository, digest, "manifest")
    with suppress(*MALFORMED):
        return kind.model_validate_json(json.loads(manifest or b"")["annotations"][ANNOTATION])
    return None


def records_of(image: str, repository: str, registry: RegistryClient) -> list[ReleaseRecord | None]:
    """Return the records that `publish` stored in the registry for one image, with None for each that can't be read."""
    tags = [tag for tag in registry.tags(repository) if RECORD_TAG.fullmatch(tag) and subject_of(tag) == image]
    digests = {tag: registry.digest(f"{repository}:{tag}") for tag in tags}
    return [read_stored(ReleaseRecord, repository, tag, digest, registry) for tag, digest in digests.items() if digest]


def keep_by_tag(image: str, repository: str, registry: RegistryClient) -> None:
    """Give an image a permanent tag, so that the registry keeps the image after its other tags have moved."""
    if not registry.digest(f"{repository}:{hold_tag(image)}"):
        # If tags are immutable, this error means that another job has just set the same tag.
        with suppress(ImmutableTag):
            registry.tag(repository, image, hold_tag(image))


def _artifact(content: ReleaseRecord | TagNote, documents: Sequence[tuple[str, bytes]]) -> Artifact:
    return documents_artifact(ARTIFACT_TYPE, documents, {ANNOTATION: content.model_dump_json(exclude_defaults=True)})


def _store(artifact: Artifact, repository: str, tag: str, registry: RegistryClient) -> None:
    registry.push(artifact, repository, lambda _: None)
    registry.tag(repository, artifact.digest, tag)


def _from_copy(repository: str, tag: str, digest: str, registry: RegistryClient) -> bytes | None:
    with suppress(*MALFORMED):
        if (named := copy_named_by(tag)) and (copy := registry.content(repository, named, "blob")):
            return manifest if digest_of(manifest := manifest_from_copy(copy)) == digest else None
    return None
