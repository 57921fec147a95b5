"""Pushes an image's blobs to a repository, mounting them from other repositories where possible."""

import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Advance
from envkiln.base.threads import side_by_side
from envkiln.image.artifact import Artifact
from envkiln.image.oci import Blob
from envkiln.image.registry import NoAnswer
from envkiln.ship.publish.registry_cache import REQUESTS_AT_ONCE, RegistryCache, host_of
from envkiln.spec.cell import Cell

_DOWNLOADS_AT_ONCE = 4


@dataclass(frozen=True)
class BlobPusher:
    layers: RegistryCache
    _pushed: dict[tuple[str, str], str] = field(default_factory=dict)
    """The repository to which this run pushed each layer, by (host, digest).

    Other repositories can mount the layer from there, though no record in the registry says so yet.
    """
    _sent_ahead: set[tuple[str, str]] = field(default_factory=set)
    """The (repository, digest) of each layer that was uploaded early, and that no push has reported as sent yet."""

    def send_ahead(self, cell: Cell, repository: str, layer: Blob, stop: threading.Event) -> None:
        """Upload a layer before the rest of its image is ready.

        Skip it if this repository has the layer, or can mount it from another repository.
        """
        blobs = self.layers.blobs(repository)
        if blobs.size_of(layer.digest) is None and not self.layers.holders(cell, [layer.digest], repository):
            blobs.send(layer.digest, layer, stop)
            self._pushed[host_of(repository), layer.digest] = repository
            self._sent_ahead.add((repository, layer.digest))

    def push(self, artifact: Artifact, cells: Sequence[Cell], repository: str, advance: Advance) -> list[str]:
        """Push the artifact, and return the digests of the blobs that had to be uploaded."""
        sizes, host = artifact.blob_sizes, host_of(repository)
        held = dict(
            zip(sizes, side_by_side(partial(self._size, repository), list(sizes), REQUESTS_AT_ONCE), strict=True)
        )
        lacking = {digest: artifact.blobs[digest] for digest in sizes if held[digest] is None}
        sources = self.sources(artifact, cells, repository, lacking)
        mounted = side_by_side(partial(self._mount, repository), list(sources.items()), REQUESTS_AT_ONCE)
        needed = [one for one in lacking.values() if isinstance(one, Blob) and one.digest not in mounted]
        side_by_side(Blob.here, needed, _DOWNLOADS_AT_ONCE)
        sent = self.layers.registry.push(artifact, repository, advance)
        # crane checks no blobs if the repository has the manifest, and a registry may keep its own damaged copy instead
        # of an upload. So check those blobs again.
        doubtful = [one for one in sizes if held[one] != sizes[one] or (host, one) in self.layers.damaged]
        resent = side_by_side(partial(self._resend, repository, artifact), doubtful, REQUESTS_AT_ONCE)
        sent += (digest for digest, was_sent in zip(doubtful, resent, strict=True) if was_sent and digest not in sent)
        self.count_as_pushed(artifact, repository)
        sent += (digest for digest in sizes if (repository, digest) in self._sent_ahead and digest not in sent)
        self._sent_ahead.difference_update((repository, digest) for digest in sizes)
        return sent

    def sources(
        self, artifact: Artifact, cells: Sequence[Cell], repository: str, lacking: Collection[str]
    ) -> dict[str, str]:
        """Map each layer digest in `lacking` to another repository of the same registry that has the layer, if any.

        The registry can then mount the layer from there, which saves an upload.
        """
        host, found = host_of(repository), dict[str, str]()
        layers = [digest for digest in lacking if isinstance(artifact.blobs[digest], Blob)]
        for cell in cells:
            found |= self.layers.holders(cell, [digest for digest in layers if digest not in found], repository)
        return {digest: self._pushed[host, digest] for digest in layers if (host, digest) in self._pushed} | found

    def count_as_pushed(self, artifact: Artifact, repository: str) -> None:
        self._pushed.update({(host_of(repository), digest): repository for digest in artifact.blobs})

    def _size(self, repository: str, digest: str) -> int | None:
        with suppress(NoAnswer):
            return self.layers.blobs(repository).size_of(digest)
        return None

    def _mount(self, repository: str, offer: tuple[str, str]) -> str | None:
        with suppress(NoAnswer):
            return offer[0] if self.layers.blobs(repository).mount(*offer) else None
        return None

    def _resend(self, repository: str, artifact: Artifact, digest: str) -> bool:
        """Upload a blob again if it is damaged or still missing, and return whether an upload was needed."""
        blobs, content = self.layers.blobs(repository), artifact.blobs[digest]
        try:
            is_damaged = (host_of(repository), digest) in self.layers.damaged
            if not is_damaged and blobs.size_of(digest) == artifact.blob_sizes[digest]:
                return False
        except NoAnswer:
            # The check failed, but crane found nothing wrong, so assume that the blob is fine.
            return False
        try:
            blobs.send(digest, content.here() if isinstance(content, Blob) else content)
            with self.layers.registry.cache.scratch() as scratch:
                if blobs.save(digest, scratch / "blob"):
                    self.layers.damaged.discard((host_of(repository), digest))
                    return True
        except NoAnswer as error:
            cause = f"{repository} has lost or damaged the blob {digest}, and uploading it again failed ({error})"
            raise EnvkilnError(cause, hint="try again; no tag was changed") from None
        cause = f"{host_of(repository)} keeps a damaged copy of the blob {digest}, so nobody could pull the image"
        raise EnvkilnError(cause, hint="have that blob deleted from the registry's storage, and try again")
