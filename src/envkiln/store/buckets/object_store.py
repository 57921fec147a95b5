"""The base class for buckets without locks, which use conditional writes to update an object safely."""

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
    """The service's identifier for this revision: an ETag or a generation number."""


class ObjectStore(Bucket):
    @abstractmethod
    def _revision(self, name: str) -> ObjectRevision | None: ...

    @abstractmethod
    def _replace(self, name: str, old: ObjectRevision | None, data: bytes, sha256: str) -> None:
        """Write an object only if it is still at revision `old`, and otherwise do nothing."""

    def read(self, name: str) -> bytes | None:
        found = self._revision(name)
        return found.data if found else None

    def update(self, name: str, edit: Edit) -> None:
        # Finish only after reading the result back, since some compatible services ignore a write's condition.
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
