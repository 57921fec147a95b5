"""Deletes releases from a repository.

In the OCI distribution specification, deleting a manifest by digest also deletes its tags. It doesn't delete an index's
manifests or an image's attachments, so those are deleted one by one. The registry's garbage collection removes the
blobs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.image.registry import RegistryClient, StoredManifest, referrers_tag
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.repository import ImageRepository, digests_of_tags
from envkiln.ship.publish.names import layers_tags_of_others
from envkiln.ship.publish.records import store_note


@dataclass(frozen=True)
class Remover:
    repository: ImageRepository
    registry: RegistryClient

    def require_unchanged(self) -> None:
        """Raise if the repository's tags changed since they were read.

        Reading all repositories can take minutes, during which someone may publish, roll back or set a tag.
        """
        name = self.repository.name
        if digests_of_tags(name, self.registry.tags(name), self.registry) != self.repository.tagged:
            raise EnvkilnError(
                f"{name} has changed since it was read, so nothing was deleted there", hint="run this again"
            )

    def remove(self, releases: Sequence[PastRelease]) -> None:
        """Delete the releases. Their records are deleted last, so that a second run can finish an interrupted one."""
        needed = self._needed_without(releases)
        records = [stored for release in releases for stored in release.records]
        attachments = {one for stored in records for one in stored.record.attachments} - needed
        # Some registries won't delete a manifest that an index refers to, so delete the indexes first.
        tops = [release.digest for release in releases]
        children = (digest for release in releases for digest in release.children)
        for digest in dict.fromkeys([*tops, *children]):
            if digest not in needed:
                self._remove_image(digest, attachments)
        old_notes = self._replace_notes(releases)
        # Also delete the layer records of images that were not releases themselves, such as one architecture's.
        of_layers = layers_tags_of_others(self.repository.tagged, needed)
        for tag in [*of_layers, *(stored.tag for stored in records), *old_notes]:
            self.registry.delete(self.repository.name, self.repository.tagged[tag], [tag])

    def _needed_without(self, releases: Sequence[PastRelease]) -> set[str]:
        """Return the digests that must stay because other releases or tags use them. Indexes may share an image."""
        others = (release for release in self.repository.releases if release not in releases)
        recorded = {digest for release in others for digest in release.digests}
        return recorded | self._under(self.repository.unrecorded.values())

    def _under(self, manifests: Iterable[StoredManifest]) -> set[str]:
        found = set()
        for manifest in manifests:
            inner = (self.registry.manifest_by_digest(self.repository.name, one) for one in manifest.inner_indexes)
            found |= {manifest.digest, *manifest.children, *self._under(filter(None, inner))}
        return found

    def _remove_image(self, digest: str, attachments: set[str]) -> None:
        """Delete an image and then its attachments, so that an image which can't be deleted keeps its signatures."""
        name, tags = self.repository.name, [tag for tag, named in self.repository.tagged.items() if named == digest]
        try:
            self.registry.delete(name, digest, tags)
        except InputError:
            raise
        except EnvkilnError:
            # GitLab returns an internal error while the image has attachments, so delete those first and retry.
            self._remove_attachments(digest, attachments)
            self.registry.delete(name, digest, tags)
        else:
            self._remove_attachments(digest, attachments)

    def _remove_attachments(self, subject: str, ours: set[str]) -> None:
        name = self.repository.name
        if listing := self.registry.manifest(f"{name}:{(tag := referrers_tag(subject))}"):
            # If other tools attached something, keep the referrers list and its entries, since they rely on it.
            if not ours.issuperset(listing.children):
                return
            self.registry.delete(name, listing.digest, [tag])
        for digest in listing.children if listing else self._attached_to(subject, ours):
            self.registry.delete(name, digest)

    def _attached_to(self, subject: str, ours: set[str]) -> list[str]:
        records = (one.record for old in self.repository.releases if subject in old.digests for one in old.records)
        digests = sorted(ours.intersection(digest for record in records for digest in record.attachments))
        manifests = filter(None, (self.registry.manifest_by_digest(self.repository.name, one) for one in digests))
        return [one.digest for one in manifests if one.document.get("subject", {}).get("digest") == subject]

    def _replace_notes(self, releases: Sequence[PastRelease]) -> list[str]:
        """Store a `TagNote` for each cell whose rollback order would be lost by deleting these releases.

        Return the tags of the cells' older notes, which can then be deleted.
        """
        cells = dict.fromkeys(release.cell for release in releases)
        for cell in cells:
            if note := self.repository.histories[cell].note_for_removal(releases):
                store_note(note, self.repository.name, self.registry)
        return [tag for tag, note in self.repository.notes.items() if note.cell in cells]
