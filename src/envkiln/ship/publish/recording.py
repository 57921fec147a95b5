"""Leaves a record of each publish in the cell's repository. `ship/history` reads them.

Each record has a tag of its own that never moves. So jobs may publish at once, and tags may be immutable.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from envkiln.image.artifact import Artifact, documents_artifact
from envkiln.image.oci import digest_of
from envkiln.image.registry import RegistryClient
from envkiln.model.release import Release, release_text
from envkiln.model.release_record import ANNOTATION, ARTIFACT_TYPE, RecordedPlatform, ReleaseRecord
from envkiln.ship.publish import sbom
from envkiln.ship.publish.names import moving_tag, record_tag
from envkiln.ship.publish.upload import Upload


@dataclass(frozen=True)
class StateBefore:
    """Of a repository, before an upload is signed and tagged."""

    upload: Upload
    moving_digest: str | None
    attachments: frozenset[str]

    @property
    def tag_moves(self) -> bool:
        return self.upload.sets_moving_tag and self.moving_digest != self.upload.publication.digest


@dataclass(frozen=True)
class Recorder:
    registry: RegistryClient
    version: str | None
    date: datetime
    is_signing: bool

    def look(self, upload: Upload) -> StateBefore:
        moving = self.registry.digest(f"{upload.repository}:{moving_tag(upload.publication.name)}")
        return StateBefore(upload, moving, self._listed_attachments(upload))

    def record(self, before: StateBefore) -> None:
        """A publish that changed nothing gets no second record."""
        publication, repository = before.upload.publication, before.upload.repository
        signatures = self._listed_attachments(before.upload) - before.attachments
        tags = (record_tag(publication.name, self.version, publication.digest, number) for number in count(1))
        while self.registry.digest(f"{repository}:{(tag := next(tags))}"):
            if not before.tag_moves and not signatures:
                return
        artifact = self._artifact(before, sorted(signatures))
        self.registry.push(artifact, repository, lambda _: None)
        self.registry.tag(repository, artifact.digest, tag)

    def _listed_attachments(self, upload: Upload) -> frozenset[str]:
        """cosign doesn't say what it pushed, so its signatures are known as what this list gained."""
        if not self.is_signing:
            return frozenset()
        subjects = {upload.publication.digest, *(platform.image.digest for platform in upload.publication.platforms)}
        return frozenset(
            digest for subject in subjects for digest in self.registry.listed_referrers(upload.repository, subject)
        )

    def _artifact(self, before: StateBefore, signatures: Sequence[str]) -> Artifact:
        publication = before.upload.publication
        entries = tuple(documented.release_entry for documented in publication.platforms)
        manifest = release_text(Release(version=self.version, images=entries)).encode()
        record = ReleaseRecord(
            cell=publication.name,
            version=self.version,
            date=self.date,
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
        )
        # The repository has the SBOMs already. Named here, they can be found without the referrers API.
        sboms = [(sbom.MEDIA_TYPE, documented.sbom_bytes) for documented in publication.platforms]
        annotations = {ANNOTATION: record.model_dump_json(exclude_defaults=True)}
        return documents_artifact(ARTIFACT_TYPE, [(ARTIFACT_TYPE, manifest), *sboms], annotations)
