"""What a registry keeps so that other machines need not make, download or read an image's layers."""

from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from envkiln.model.release_record import Digest


class _Recorded(BaseModel):
    # A later envkiln may add keys. If it changes the meaning of one, it takes another tag.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class RecordedBlob(_Recorded):
    media_type: str
    digest: Digest
    size: int = Field(ge=0)
    diff_id: Digest


class RecordedLayer(_Recorded):
    blob: RecordedBlob
    key: str | None = None
    """The key of the layer's recipe. It is None for a base image's layer, and for one that a network step affects."""
    notes: dict[str, Any] = {}


class LayerRecord(_Recorded):
    image: Digest
    """The index, if the cell has several platforms. The record is retired with it."""
    date: AwareDatetime
    """It gives each record a digest of its own, so that a new one never meets a damaged copy of itself."""
    layers: tuple[RecordedLayer, ...]
    facts: dict[Digest, tuple[str, ...]]
    """The names in each of the zip files that hold the scans, the audit and the like."""
