"""One cell of one release, in one repository."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from envkiln.model.release_record import ReleaseRecord
from envkiln.ship.publish.names import moving_tag, short_digest

_NO_DATE = datetime.min.replace(tzinfo=UTC)


class StoredRecord(NamedTuple):
    tag: str
    digest: str
    """The digest of the OCI manifest in which the registry stores this record of a publish."""
    record: ReleaseRecord


@dataclass(frozen=True, eq=False)
class PastRelease:
    repository: str
    cell: str
    version: str | None
    digest: str
    platforms: Mapping[str, str]
    """The digest of each architecture's manifest."""
    records: tuple[StoredRecord, ...] = ()
    """The record that each `publish` of this release stored in the registry, oldest first.

    Empty if `build --push`, an older envkiln or another tool pushed the image.
    """
    tags: tuple[str, ...] = ()
    """The tags that point to this image now, except the version tags of other releases."""
    is_gone: bool = False
    """Whether the image was deleted from the registry, leaving only its record."""

    @property
    def date(self) -> datetime | None:
        return self.records[-1].record.date if self.records else None

    @property
    def order(self) -> tuple[datetime, str]:
        """Return a sort key that puts the oldest release first."""
        return self.date or _NO_DATE, self.version or ""

    @property
    def children(self) -> list[str]:
        """Return the digests of the manifests in the release's index, or of its only manifest."""
        return [*self.platforms.values(), *(digest for stored in self.records for digest in stored.record.bundled)]

    @property
    def digests(self) -> set[str]:
        return {self.digest, *self.children}

    @property
    def release_tag(self) -> str | None:
        return self.version and f"{moving_tag(self.cell)}-{self.version}"

    @property
    def has_release_tag(self) -> bool:
        """Return whether the release's version tag still points to its image. `publish --force` can move the tag."""
        return self.release_tag in self.tags

    @property
    def is_current(self) -> bool:
        return moving_tag(self.cell) in self.tags

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"

    @property
    def name(self) -> str:
        """Return the name that `rollback --to` accepts for this release: its version, or else a short digest."""
        return self.version if self.version and self.has_release_tag else short_digest(self.digest)

    def __str__(self) -> str:
        return f"{self.repository}:{self.release_tag}" if self.has_release_tag else self.reference

    def as_json(self) -> dict[str, Any]:
        return {
            "cell": self.cell,
            "version": self.version,
            "date": self.date and self.date.isoformat(),
            "digest": self.digest,
            "reference": self.reference,
            "tags": [f"{self.repository}:{tag}" for tag in self.tags],
            "platforms": dict(self.platforms),
            "current": self.is_current,
            "gone": self.is_gone,
        }
