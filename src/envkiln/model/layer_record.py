"""The list of an image's layers that `publish` stores in a registry, so that other machines can reuse them."""

from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from envkiln.model.release_record import Digest


class _Recorded(BaseModel):
    # Ignore unknown keys, since a later envkiln may add some. If it changes a key's meaning, it uses another tag.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class RecordedBlob(_Recorded):
    media_type: str
    digest: Digest
    size: int = Field(ge=0)
    diff_id: Digest


class RecordedLayer(_Recorded):
    blob: RecordedBlob
    key: str | None = None
    """The cache key of the layer's recipe, or None for a base image's layer or a layer that a network step affects."""
    notes: dict[str, Any] = {}


class LayerRecord(_Recorded):
    image: Digest
    """The digest of the image, or of the index if the cell has several architectures.

    When that image is retired from the registry, so is this record.
    """
    date: AwareDatetime
    """The time of writing. It gives each record a unique digest, so a damaged earlier copy is never reused."""
    layers: tuple[RecordedLayer, ...]
    facts: dict[Digest, tuple[str, ...]]
    """The file names in each zip file of cached results (such as scans and the audit), by the zip file's digest."""
