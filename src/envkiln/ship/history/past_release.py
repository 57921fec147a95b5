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
    """Of the record's own manifest."""
    record: ReleaseRecord


@dataclass(frozen=True, eq=False)
class PastRelease:
    repository: str
    cell: str
    version: str | None
    digest: str
    platforms: Mapping[str, str]
    """The digest of each platform's manifest."""
    records: tuple[StoredRecord, ...] = ()
    """Oldest first. Empty for an image that `build --push` or an earlier envkiln pushed, or that someone copied."""
    tags: tuple[str, ...] = ()
    """Those that name its image now, but for the tags of other releases."""
    is_gone: bool = False
    """Someone has deleted the image, and left the record."""

    @property
    def date(self) -> datetime | None:
        return self.records[-1].record.date if self.records else None

    @property
    def order(self) -> tuple[datetime, str]:
        """Sorts the oldest first."""
        return self.date or _NO_DATE, self.version or ""

    @property
    def children(self) -> list[str]:
        """The manifests that its index names, or its only one."""
        return [*self.platforms.values(), *(digest for stored in self.records for digest in stored.record.bundled)]

    @property
    def digests(self) -> set[str]:
        return {self.digest, *self.children}

    @property
    def release_tag(self) -> str | None:
        return self.version and f"{moving_tag(self.cell)}-{self.version}"

    @property
    def has_release_tag(self) -> bool:
        """`publish --force` may have given it to another image."""
        return self.release_tag in self.tags

    @property
    def is_current(self) -> bool:
        return moving_tag(self.cell) in self.tags

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"

    @property
    def name(self) -> str:
        """What `rollback --to` takes."""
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
