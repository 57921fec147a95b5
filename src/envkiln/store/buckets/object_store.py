"""Buckets with no locks, where a write can instead require that the object is still the one that was read."""

import hashlib
import random
import time
from abc import abstractmethod
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.store.buckets.bucket import Bucket, Edit

_ATTEMPTS = 30
_PAUSE_SECONDS = (0.1, 0.3)


class ObjectRevision(NamedTuple):
    data: bytes
    token: str
    """What the service knows this revision by: an ETag or a generation."""


class ObjectStore(Bucket):
    @abstractmethod
    def _revision(self, name: str) -> ObjectRevision | None: ...

    @abstractmethod
    def _replace(self, name: str, old: ObjectRevision | None, data: bytes, sha256: str) -> None:
        """Does nothing if the object is no longer `old`."""

    def read(self, name: str) -> bytes | None:
        found = self._revision(name)
        return found.data if found else None

    def update(self, name: str, edit: Edit) -> None:
        # Only a read ends the loop, since some look-alikes of these services ignore a write's condition.
        for _ in range(_ATTEMPTS):
            old = self._revision(name)
            data = edit(old.data if old else None)
            if old and data == old.data:
                return
            log.debug("update %s", self.location(name))
            self._replace(name, old, data, hashlib.sha256(data).hexdigest())
            time.sleep(random.uniform(*_PAUSE_SECONDS))
        hint = "try again when fewer jobs write there; the account must be able to read it as well as write it"
        raise EnvkilnError(f"{self.location(name)} could not be updated in {_ATTEMPTS} attempts", hint=hint)
