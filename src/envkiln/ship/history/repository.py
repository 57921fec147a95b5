"""Reads the releases of one repository from its tags."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.image.registry import RegistryClient, StoredManifest, referrers_tag
from envkiln.model.release_record import ReleaseRecord, TagNote
from envkiln.ship.history.documents import entries_in_image
from envkiln.ship.history.past_release import PastRelease, StoredRecord
from envkiln.ship.history.tag_history import TagHistory
from envkiln.ship.publish.names import HOLD_TAG, LAYERS_TAG, NOTE_TAG, RECORD_TAG, moving_tag, subject_of
from envkiln.ship.publish.records import Stored, read_stored

REQUESTS_AT_ONCE = 8


@dataclass(frozen=True)
class ImageRepository:
    name: str
    tagged: Mapping[str, str]
    """The digest of every tag, including tags that envkiln didn't set. Referrers tags are left out."""
    releases: Sequence[PastRelease]
    """The releases, grouped by cell with the newest first."""
    notes: Mapping[str, TagNote]
    """The corrections to the rollback order that earlier rollbacks and retirements stored, by the tag of each."""
    unrecorded: Mapping[str, StoredManifest]
    """The manifests that no release record describes, by tag."""

    @cached_property
    def histories(self) -> dict[str, TagHistory]:
        """Return the history of each cell's moving tag, by cell name."""
        return {
            cell: TagHistory(
                [release for release in self.releases if release.cell == cell],
                self.tagged.get(moving_tag(cell)),
                [note for note in self.notes.values() if note.cell == cell],
            )
            for cell in dict.fromkeys(release.cell for release in self.releases)
        }


def read_repository(name: str, registry: RegistryClient, reporter: Reporter) -> ImageRepository:
    """Read a repository's releases. Recorded releases' manifests are not fetched: Docker Hub counts each as a pull."""
    tagged = digests_of_tags(name, tags := registry.tags(name), registry)

    def read_all(kind: type[Stored], wanted: Sequence[str], remark: str) -> dict[str, Stored]:
        found = side_by_side(lambda tag: read_stored(kind, name, tag, tagged[tag], registry), wanted, REQUESTS_AT_ONCE)
        for tag in (tag for tag, one in zip(wanted, found, strict=True) if not one):
            reporter.warn(f"{name}:{tag} is not a record that this version of envkiln can read{remark}")
        return {tag: one for tag, one in zip(wanted, found, strict=True) if one}

    records = read_all(
        ReleaseRecord, [*filter(RECORD_TAG.fullmatch, tagged)], "; its image is treated as having no record"
    )
    notes = read_all(TagNote, [*filter(NOTE_TAG.fullmatch, tagged)], "")
    ours = {*records, *notes, *filter(LAYERS_TAG.fullmatch, tagged)}
    images = {tag: digest for tag, digest in tagged.items() if tag not in ours}
    releases = _recorded(name, [StoredRecord(tag, tagged[tag], one) for tag, one in records.items()], images, registry)
    unrecorded = _unrecorded(name, releases, images, registry)
    releases += _tagged_without_record(name, releases, images, registry)
    known = {digest for release in releases for digest in release.digests}
    # An image whose own tag has moved can still be found through the tags of its attachments or its record.
    subjects = set(filter(None, (subject_of(tag) for tag in tags if not NOTE_TAG.fullmatch(tag))))
    untagged = (digest for digest in sorted(subjects - known) if registry.digest(f"{name}@{digest}"))
    releases += filter(None, (_identified(name, digest, registry) for digest in untagged))
    releases = [_with_tags(release, releases, images) for release in releases]
    releases.sort(key=lambda release: release.order, reverse=True)
    return ImageRepository(name, tagged, sorted(releases, key=lambda release: release.cell), notes, unrecorded)


def digests_of_tags(name: str, tags: Sequence[str], registry: RegistryClient) -> dict[str, str]:
    asked = [tag for tag in tags if tag != referrers_tag(subject_of(tag) or "")]
    answers = side_by_side(registry.digest, [f"{name}:{tag}" for tag in asked], REQUESTS_AT_ONCE)
    return {tag: digest for tag, digest in zip(asked, answers, strict=True) if digest}


def _unrecorded(
    name: str, recorded: Sequence[PastRelease], tagged: Mapping[str, str], registry: RegistryClient
) -> dict[str, StoredManifest]:
    digests = sorted(set(tagged.values()).difference(release.digest for release in recorded))
    found = side_by_side(lambda digest: registry.manifest_by_digest(name, digest), digests, REQUESTS_AT_ONCE)
    manifests = {manifest.digest: manifest for manifest in found if manifest}
    return {tag: manifests[digest] for tag, digest in tagged.items() if digest in manifests}


def _recorded(
    name: str, records: Sequence[StoredRecord], tagged: Mapping[str, str], registry: RegistryClient
) -> list[PastRelease]:
    """Group the records that `publish` stored in a repository into releases.

    All publishes of one image with one version are the same release.
    """
    groups = defaultdict(list)
    for stored in sorted(records, key=lambda stored: stored.record.date):
        groups[stored.record.cell, stored.record.version, stored.record.digest].append(stored)
    untagged = sorted({digest for *_, digest in groups} - set(tagged.values()))
    found = side_by_side(registry.digest, [f"{name}@{digest}" for digest in untagged], REQUESTS_AT_ONCE)
    gone = set(untagged).difference(found)
    return [
        PastRelease(
            name,
            cell,
            version,
            digest,
            platforms={one.platform: one.digest for one in group[-1].record.platforms},
            records=tuple(group),
            is_gone=digest in gone,
        )
        for (cell, version, digest), group in groups.items()
    ]


def _tagged_without_record(
    name: str, recorded: Sequence[PastRelease], tagged: Mapping[str, str], registry: RegistryClient
) -> Iterator[PastRelease]:
    """Yield a release for each tagged image or version tag that has no record from `publish`.

    The version is taken from the tag.
    """
    tags_of = defaultdict(list)
    for tag, digest in tagged.items():
        tags_of[digest].append(tag)
    for digest, tags in tags_of.items():
        known = [release for release in recorded if release.digest == digest]
        if not (image := known[0] if known else _identified(name, digest, registry)):
            continue
        start = f"{moving_tag(image.cell)}-"
        versions = {tag.removeprefix(start) for tag in tags if tag.startswith(start)}
        for version in sorted(versions.difference(release.version for release in known)):
            yield replace(image, version=version, records=())
        if not known and not versions:
            yield image


def _identified(name: str, digest: str, registry: RegistryClient) -> PastRelease | None:
    if not (entries := entries_in_image(name, digest, registry)):
        return None
    return PastRelease(name, entries[0].cell, None, digest, {entry.platform: entry.digest for entry in entries})


def _with_tags(release: PastRelease, releases: Sequence[PastRelease], tagged: Mapping[str, str]) -> PastRelease:
    taken = {other.release_tag for other in releases if other.digest == release.digest} - {release.release_tag}
    named = (tag for tag, digest in tagged.items() if digest == release.digest)
    tags = [tag for tag in named if tag not in taken and not HOLD_TAG.fullmatch(tag)]
    return replace(release, tags=tuple(sorted(tags, key=lambda tag: (tag != release.release_tag, tag))))
