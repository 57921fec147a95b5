"""The record that a registry keeps of each publish of a cell. It names no host, so it stays valid in a mirror."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

ARTIFACT_TYPE = "application/json"
"""The record's artifact type. GitLab rejects custom types, so a record is recognised by its tag and annotation."""
ANNOTATION = "envkiln.release"
"""The annotation of an OCI manifest under which the record is stored."""

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


class _Recorded(BaseModel):
    # Ignore unknown keys, since a later envkiln may add some. If it changes a key's meaning, it uses another
    # annotation.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class RecordedPlatform(_Recorded):
    platform: str
    digest: Digest
    sbom: Digest
    """The digest of the blob that contains the SBOM."""


class ReleaseRecord(_Recorded):
    cell: str
    version: str | None = None
    date: AwareDatetime
    """The time of the publish. All cells that were published together have the same time."""
    digest: Digest
    """The digest of the image, or of the index if the cell has several architectures."""
    platforms: tuple[RecordedPlatform, ...]
    manifest: Digest
    """The digest of the blob that contains the cell's entries from the release manifest."""
    moved_tag: bool = False
    replaced: Digest | None = None
    """The digest that the moving tag pointed to before this publish, if the publish moved it."""
    parents: tuple[Digest, ...] = ()
    """The digests of the published images that this image was built on."""
    attachments: tuple[Digest, ...] = ()
    """The digests of the manifests that this publish attached: SBOMs, provenance, signatures and SOCI v1 indexes."""
    bundled: tuple[Digest, ...] = ()
    """The digests of the manifests that a SOCI v2 index adds to the ones in `platforms`."""
    passed: str | None = None
    """A hash of the image and its tests, set if the tests passed in `envkiln ci`."""


class TagNote(_Recorded):
    """A note in the registry that says which publish a moving tag points to, for example after a rollback.

    It is written when the tag and the release records alone would mislead. A publish is identified by the start of its
    record's digest.
    """

    cell: str
    date: AwareDatetime
    current: str | None = None
    before: dict[str, str | None] = {}
    """A map from each publish to the publish that a rollback from it returns to."""
    stood_at: dict[str, str] = {}
    """A map from each publish that didn't move the tag to the earlier publish that had pointed it at the same image."""
