"""Uploads layers that hold only packages while the rest is still being built or judged."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.log import log
from envkiln.image.oci import Blob
from envkiln.image.registry import NoAnswer
from envkiln.ship.publish.registry_cache import host_of
from envkiln.ship.publish.stocking import Stocker
from envkiln.spec.cell import Cell

_UPLOADS_AT_ONCE = 4


class HeadStart:
    """The push that follows sends whatever is missing, and explains any failure."""

    def __init__(self, stocker: Stocker) -> None:
        self._stocker, self._stop, self._pool = stocker, threading.Event(), ThreadPoolExecutor(_UPLOADS_AT_ONCE)
        self._offered: set[tuple[str, str]] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wait for the uploads at the end, or break them off after a failure."""
        try:
            yield
            self._pool.shutdown()
        finally:
            self._stop.set()
            self._pool.shutdown(cancel_futures=True)

    def send(self, cell: Cell, repository: str, layer: Blob) -> None:
        """A layer goes to each registry once, since the push mounts it into that one's other repositories."""
        if (place := (host_of(repository), layer.digest)) not in self._offered:
            self._offered.add(place)
            self._pool.submit(self._upload, cell, repository, layer)

    def _upload(self, cell: Cell, repository: str, layer: Blob) -> None:
        try:
            self._stocker.send_ahead(cell, repository, layer, self._stop)
        except (NoAnswer, OSError, EnvkilnError, Stopped) as error:
            log.debug("%s will travel with its image (%s)", layer.digest, type(error).__name__)
