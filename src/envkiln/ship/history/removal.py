"""Deletes releases from a repository.

The OCI distribution specification deletes a manifest by its digest, and with it all of its tags. It leaves an index's
manifests and an image's attachments, so those are deleted one by one. Blobs are the registry's to collect.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from envkiln.image.registry import RegistryClient, StoredManifest, referrers_tag
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.repository import ImageRepository


@dataclass(frozen=True)
class Remover:
    repository: ImageRepository
    registry: RegistryClient

    def remove(self, releases: Sequence[PastRelease]) -> None:
        """Records go last, so that the next run finishes one that was cut short."""
        needed = self._needed_without(releases)
        # An index goes before its manifests, which some registries won't delete while it names them.
        tops = [release.digest for release in releases]
        images = dict.fromkeys([*tops, *(digest for release in releases for digest in release.platforms.values())])
        doomed = [digest for digest in images if digest not in needed]
        for digest in doomed:
            tags = [tag for tag, manifest in self.repository.tagged.items() if manifest.digest == digest]
            self.registry.delete(self.repository.name, digest, tags)
        records = [stored for release in releases for stored in release.records]
        self._remove_attachments(doomed, {one for stored in records for one in stored.record.attachments} - needed)
        for stored in records:
            self.registry.delete(self.repository.name, stored.digest, [stored.tag])

    def _needed_without(self, releases: Sequence[PastRelease]) -> set[str]:
        """All that the other releases and tags lead to. Two indexes may share a platform's image."""
        retired_tags = {release.release_tag for release in releases if release.has_release_tag}
        kept = [manifest for tag, manifest in self.repository.tagged.items() if tag not in retired_tags]
        others = (release for release in self.repository.releases if release not in releases)
        return {digest for release in others for digest in release.digests} | self._under(kept)

    def _under(self, manifests: Iterable[StoredManifest]) -> set[str]:
        found = set()
        for manifest in manifests:
            inner = (self.registry.manifest(f"{self.repository.name}@{digest}") for digest in manifest.inner_indexes)
            found |= {manifest.digest, *manifest.children, *self._under(filter(None, inner))}
        return found

    def _remove_attachments(self, subjects: Collection[str], ours: set[str]) -> None:
        name = self.repository.name
        manifests = list(filter(None, (self.registry.manifest(f"{name}@{digest}") for digest in sorted(ours))))
        for subject in subjects:
            if listing := self.registry.manifest(f"{name}:{(tag := referrers_tag(subject))}"):
                # The list is how others find what they attached, so it stays, with all that it names.
                if not ours.issuperset(listing.children):
                    continue
                self.registry.delete(name, listing.digest, [tag])
            for manifest in manifests:
                if manifest.document.get("subject", {}).get("digest") == subject:
                    self.registry.delete(name, manifest.digest)
