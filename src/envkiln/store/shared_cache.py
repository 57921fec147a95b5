"""A cache that several machines share, in a folder or a bucket. A failure there is only a warning and a cache miss."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.progress import Reporter
from envkiln.store.buckets import open_bucket
from envkiln.store.buckets.bucket import Bucket, Damaged
from envkiln.store.buckets.folder import Folder
from envkiln.store.cache import Cache


class SharedCache:
    """A cache that several machines share, with blobs stored by hash and small JSON records stored by name.

    A record describes blobs, such as a layer, and is written after them.
    """

    def __init__(self, address: str, cache: Cache, reporter: Reporter, *, read_only: bool = False) -> None:
        self._address = address
        self._cache = cache
        self._reporter = reporter
        self._is_readable = True
        self.is_writable = not read_only
        self._damaged: set[str] = set()
        self._present: set[str] = set()

    def record(self, name: str) -> Any:
        if not self._is_readable or name in self._damaged:
            return None
        with self._reading(name), self._cache.scratch() as scratch:
            if self._bucket.download(name, path := scratch / "record"):
                seal, _, text = path.read_bytes().partition(b"\n")
                if seal != _seal(name, text):
                    raise Damaged(self._bucket.location(name))
                self._present.add(name)
                return json.loads(text)
        return None

    def fetch_blob(self, name: str, digest: str, to: Path) -> bool:
        """Download a blob that the record `name` refers to. Return False if it is unavailable."""
        with self._reading(name):
            if self._bucket.download(_blob_name(digest), to, sha256=digest.partition(":")[2]):
                return True
            self._present.discard(name)
        return False

    def wants(self, name: str, digest: str) -> bool:
        """Return whether to upload the record `name` and its blob: the cache is writable and lacks a good copy."""
        if self.is_writable and name not in self._present:
            with self._reading(name):
                return name in self._damaged or not all(map(self._bucket.exists, (name, _blob_name(digest))))
        return False

    def keep(self, name: str, record: object, blobs: dict[str, Path] | None = None) -> None:
        text, is_damaged = json.dumps(record).encode(), name in self._damaged
        try:
            with self._cache.scratch() as scratch:
                (scratch / "record").write_bytes(_seal(name, text) + b"\n" + text)
                for digest, path in (blobs or {}).items():
                    self._bucket.upload(path, _blob_name(digest), force=is_damaged)
                self._bucket.upload(scratch / "record", name, force=is_damaged)
            self._damaged.discard(name)
            self._present.add(name)
        except (EnvkilnError, OSError) as error:
            if self.is_writable:
                self.is_writable = False
                self._reporter.warn(f"no longer writing to the shared cache: {_cause(error)}")

    @cached_property
    def _bucket(self) -> Bucket:
        bucket = open_bucket(self._address)
        if isinstance(bucket, Folder) and not (self.is_writable or bucket.path.is_dir()):
            raise EnvkilnError(f"there is no folder {self._address}", hint="check its name")
        return bucket

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self._damaged.add(name)
            self._present.discard(name)
            self._reporter.warn(f"in the shared cache, {error.cause}; ignoring that entry")
        except InputError:
            raise
        except (EnvkilnError, OSError) as error:
            # Stop using the shared cache, since each further request would wait for the same timeouts.
            if self._is_readable:
                self._is_readable = self.is_writable = False
                self._reporter.warn(f"continuing without the shared cache: {_cause(error)}")


def shared_cache_of(cache: Cache, reporter: Reporter) -> SharedCache | None:
    address, read_only = cache.remotes.shared_cache, cache.remotes.shared_cache_read_only
    return SharedCache(address, cache, reporter, read_only=read_only) if address else None


def _seal(name: str, text: bytes) -> bytes:
    """Return a record's checksum. It covers the name too, so that a record stored under another name is rejected."""
    return hashlib.sha256(name.encode() + b"\0" + text).hexdigest().encode()


def _blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _cause(error: Exception) -> str:
    return error.cause if isinstance(error, EnvkilnError) else str(error)
