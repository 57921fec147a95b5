"""Stores a record of each publish in the cell's repository, for `ship/history` to read.

Each record has its own tag, which never moves. So jobs can publish concurrently, and tags can be immutable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from envkiln.base.errors import EnvkilnError
from envkiln.image.oci import digest_of
from envkiln.image.registry import RegistryClient
from envkiln.model.release import Release, release_text
from envkiln.model.release_record import ARTIFACT_TYPE, RecordedPlatform, ReleaseRecord
from envkiln.ship.publish import sbom
from envkiln.ship.publish.names import moving_tag
from envkiln.ship.publish.records import records_of, store_record
from envkiln.ship.publish.upload import Upload


class NotTheTestedImage(EnvkilnError):
    """The image differs from the one that was tested, because a layer was rebuilt and came out differently."""


@dataclass(frozen=True)
class StateBefore:
    """The state of a repository before an upload is signed and tagged."""

    upload: Upload
    moving_digest: str | None
    attachments: frozenset[str]
    dates: Sequence[datetime]
    """The dates on which the image that the moving tag points to was published."""

    @property
    def tag_moves(self) -> bool:
        return self.upload.sets_moving_tag and self.moving_digest != self.upload.publication.digest


@dataclass(frozen=True)
class Recorder:
    registry: RegistryClient
    version: str | None
    is_signing: bool
    passed: Mapping[str, str] = field(default_factory=dict)
    """The hash of test inputs (`pass_key`) with which each cell passed its tests, by cell name."""

    def look(self, upload: Upload) -> StateBefore:
        name = upload.publication.name
        if name in self.passed and not all(one.is_tested for one in upload.publication.platforms):
            raise NotTheTestedImage(f"{name} is no longer the image that passed its tests", hint="run this again")
        moving = self.registry.digest(f"{upload.repository}:{moving_tag(upload.publication.name)}")
        records = records_of(moving, upload.repository, self.registry) if moving else ()
        return StateBefore(upload, moving, self._listed_attachments(upload), [one.date for one in records if one])

    def record(self, states: Sequence[StateBefore]) -> None:
        """Store a record of this publish in each cell's repository, all with the same date.

        The date is later than those of the releases being replaced, even if this host's clock is behind.
        """
        earlier = (date + timedelta(microseconds=1) for before in states for date in before.dates)
        date = max([datetime.now(UTC), *earlier])
        for before in states:
            self._record(before, date)

    def _record(self, before: StateBefore, date: datetime) -> None:
        """Store a record of this publish in one cell's repository, unless nothing changed and it has one already."""
        publication, repository = before.upload.publication, before.upload.repository
        signatures = self._listed_attachments(before.upload) - before.attachments
        if not before.tag_moves and not signatures:
            earlier = filter(None, records_of(publication.digest, repository, self.registry))
            indexes = {artifact.digest for artifact in publication.attached_indexes}
            same = (one for one in earlier if (one.cell, one.version) == (publication.name, self.version))
            alike = (one for one in same if indexes.issubset(one.attachments))
            if any(self.passed.get(publication.name) in (None, record.passed) for record in alike):
                return
        self._store(before, date, sorted(signatures))

    def _listed_attachments(self, upload: Upload) -> frozenset[str]:
        """Return the digests of the image's attachments, or an empty set when not signing.

        cosign doesn't report what it pushed, so its signatures are found by comparing this set before and after.
        """
        if not self.is_signing:
            return frozenset()
        subjects = upload.publication.artifacts[0].manifests
        return frozenset(
            digest for subject in subjects for digest in self.registry.listed_referrers(upload.repository, subject)
        )

    def _store(self, before: StateBefore, date: datetime, signatures: Sequence[str]) -> None:
        publication = before.upload.publication
        entries = tuple(documented.release_entry for documented in publication.platforms)
        manifest = release_text(Release(version=self.version, images=entries)).encode()
        record = ReleaseRecord(
            cell=publication.name,
            version=self.version,
            date=date,
            digest=publication.digest,
            platforms=tuple(
                RecordedPlatform(platform=one.image.platform, digest=one.image.digest, sbom=digest_of(one.sbom_bytes))
                for one in publication.platforms
            ),
            manifest=digest_of(manifest),
            moved_tag=before.tag_moves,
            replaced=before.moving_digest if before.tag_moves else None,
            parents=tuple(digest for entry in entries for digest in entry.parents),
            attachments=(*(artifact.digest for artifact in publication.artifacts[1:]), *signatures),
            bundled=tuple(publication.bundled),
            passed=self.passed.get(publication.name),
        )
        # The SBOMs are already uploaded. Listing them in the record lets readers find them without the referrers API.
        sboms = [(sbom.MEDIA_TYPE, documented.sbom_bytes) for documented in publication.platforms]
        store_record(record, [(ARTIFACT_TYPE, manifest), *sboms], before.upload.repository, self.registry)
