"""What a registry keeps of each publish of a cell. It names no host, so it stays true in a copy of the repository."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

ARTIFACT_TYPE = "application/json"
"""GitLab refuses a type that is not on its list, so a record is known by its tag and its annotation."""
ANNOTATION = "envkiln.release"
"""The key under which a record's OCI manifest holds it."""

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


class _Recorded(BaseModel):
    # A later envkiln may add keys. If it changes the meaning of one, it takes another annotation.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class RecordedPlatform(_Recorded):
    platform: str
    digest: Digest
    sbom: Digest
    """Of the blob."""


class ReleaseRecord(_Recorded):
    cell: str
    version: str | None = None
    date: AwareDatetime
    """The same for all cells of one publish."""
    digest: Digest
    """Of the index, if the cell has several platforms."""
    platforms: tuple[RecordedPlatform, ...]
    manifest: Digest
    """Of the blob that holds the cell's entries of the release manifest."""
    moved_tag: bool = False
    replaced: Digest | None = None
    """What the moving tag named before, if this publish moved it."""
    parents: tuple[Digest, ...] = ()
    """The published images that it was built on."""
    attachments: tuple[Digest, ...] = ()
    """The manifests of the SBOMs, provenance, signatures and SOCI indexes of version 1 that this publish added."""
    bundled: tuple[Digest, ...] = ()
    """The manifests that a SOCI index of version 2 adds beside those of `platforms`."""
    passed: str | None = None
    """A key of the image and of its tests, if `envkiln ci` saw them pass."""


class TagNote(_Recorded):
    """Says where a moving tag stands among the publishes, when the tag and their records alone would mislead.

    A publish is named by the start of its record's digest."""

    cell: str
    date: AwareDatetime
    current: str | None = None
    before: dict[str, str | None] = {}
    """Where a rollback of each publish leads."""
    stood_at: dict[str, str] = {}
    """For each publish that did not move the tag, the one that had brought it to the same image."""
