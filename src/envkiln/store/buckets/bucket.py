"""The interface of every bucket. Files are stored atomically, together with their SHA-256."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envkiln.base.atomic import replacing
from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.base.progress import Reporter

PART_SIZE = 32 << 20
"""The size above which a file is transferred in parts, so that a broken connection loses only one part."""
SHA256_KEY = "sha256"
"""The metadata key for an object's SHA-256. The services' own checksums cover only parts, or are too weak."""


class Damaged(EnvkilnError):
    def __init__(self, location: str) -> None:
        hint = "try again; if that fails too, delete the file and upload it again"
        super().__init__(f"{location} does not match the checksum that it was stored with", hint=hint)


class Stored(NamedTuple):
    location: str
    sha256: str
    size: int
    sent: bool
    """Whether the file was uploaded. It is False if the bucket already had it."""


Edit = Callable[[bytes | None], bytes]
"""A function from a small file's bytes (None if it is missing) to its new bytes. It must be idempotent."""


class Bucket(ABC):
    """A place that stores files by name. Names are relative to the bucket's address, and may contain slashes."""

    @abstractmethod
    def location(self, name: str) -> str:
        """Return the full URL or path of a file."""

    @abstractmethod
    def require_usable(self) -> None:
        """Raise if the bucket or the credentials are wrong, so that a command fails before it does long work."""

    @abstractmethod
    def checksum(self, name: str) -> str | None:
        """Return a file's SHA-256, or None if the file doesn't exist, or "" if it was stored without one."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return a small file's bytes, or None if it is missing. A concurrent write never gives a partial result."""

    @abstractmethod
    def update(self, name: str, edit: Edit) -> None:
        """Apply `edit` to a small file, without losing changes that others make concurrently."""

    @abstractmethod
    def _send(self, path: Path, name: str, sha256: str) -> None: ...

    @abstractmethod
    def _receive(self, name: str, path: Path) -> None: ...

    def exists(self, name: str) -> bool:
        return self.checksum(name) is not None

    def upload(self, path: Path, name: str, reporter: Reporter | None = None, *, force: bool = False) -> Stored:
        """Upload a file, unless the bucket already has the same bytes under that name."""
        sha256 = file_sha256(path)
        if sent := force or self.checksum(name) != sha256:
            log.debug("upload %s", self.location(name))
            with (reporter or Reporter()).task(f"store {self.location(name)}"):
                self._send(path, name, sha256)
        return Stored(self.location(name), sha256, path.stat().st_size, sent)

    def download(self, name: str, path: Path, *, sha256: str | None = None) -> bool:
        """Download a file and verify it against `sha256` or its stored hash. Return False if it doesn't exist."""
        if sha256 and not self.exists(name):
            return False
        if (expected := sha256 or self.checksum(name)) is None:
            return False
        log.debug("download %s", self.location(name))
        with replacing(path) as draft:
            self._receive(name, draft)
            if expected and file_sha256(draft) != expected:
                raise Damaged(self.location(name))
        return True
