"""Uploads package layers early, while the rest of the image is still being built or checked."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.log import log
from envkiln.image.oci import Blob
from envkiln.image.registry import NoAnswer
from envkiln.ship.publish.blob_pusher import BlobPusher
from envkiln.ship.publish.registry_cache import host_of
from envkiln.spec.cell import Cell

_UPLOADS_AT_ONCE = 4


class EarlyUploads:
    """A pool of background uploads. Failures are only logged, since the later push resends what is missing."""

    def __init__(self, pusher: BlobPusher) -> None:
        self._pusher, self._stop, self._pool = pusher, threading.Event(), ThreadPoolExecutor(_UPLOADS_AT_ONCE)
        self._offered: set[tuple[str, str]] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wait for the uploads when the block ends, or cancel them if the block fails."""
        try:
            yield
            self._pool.shutdown()
        finally:
            self._stop.set()
            self._pool.shutdown(cancel_futures=True)

    def send(self, cell: Cell, repository: str, layer: Blob) -> None:
        """Queue a layer's upload, once for each registry. The push later mounts it into the other repositories."""
        if (place := (host_of(repository), layer.digest)) not in self._offered:
            self._offered.add(place)
            self._pool.submit(self._upload, cell, repository, layer)

    def _upload(self, cell: Cell, repository: str, layer: Blob) -> None:
        try:
            self._pusher.send_ahead(cell, repository, layer, self._stop)
        except (NoAnswer, OSError, EnvkilnError, Stopped) as error:
            log.debug("the early upload of %s failed (%s); the push will upload it", layer.digest, type(error).__name__)
