"""What every bucket can do. A file appears there whole or not at all, with its SHA-256."""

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
"""Larger files travel in parts, so that a broken connection costs one part."""
SHA256_KEY = "sha256"
"""In an object's metadata. The services' own checksums are of parts, or too weak to name content."""


class Damaged(EnvkilnError):
    def __init__(self, location: str) -> None:
        hint = "try again; if it stays so, delete it and upload it anew"
        super().__init__(f"{location} does not match the checksum that it was stored with", hint=hint)


class Stored(NamedTuple):
    location: str
    sha256: str
    size: int
    sent: bool
    """False if it was there already."""


Edit = Callable[[bytes | None], bytes]
"""From a small file's bytes, or None if it is missing, to what they should be. A second call must change nothing."""


class Bucket(ABC):
    """Names are relative to the address that was opened, and may hold slashes."""

    @abstractmethod
    def location(self, name: str) -> str:
        """The file's full address."""

    @abstractmethod
    def require_usable(self) -> None:
        """Fails now, rather than after long work, if the bucket or the credentials are wrong."""

    @abstractmethod
    def checksum(self, name: str) -> str | None:
        """The file's SHA-256: None if there is no such file, and empty if it was stored without one."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """A small file, whole even while others replace it. None if it is missing."""

    @abstractmethod
    def update(self, name: str, edit: Edit) -> None:
        """Edit a small file, and lose nothing that others write to it at the same time."""

    @abstractmethod
    def _send(self, path: Path, name: str, sha256: str) -> None: ...

    @abstractmethod
    def _receive(self, name: str, path: Path) -> None: ...

    def exists(self, name: str) -> bool:
        return self.checksum(name) is not None

    def upload(self, path: Path, name: str, reporter: Reporter | None = None, *, force: bool = False) -> Stored:
        """Store a file, unless the same bytes are there already."""
        sha256 = file_sha256(path)
        if sent := force or self.checksum(name) != sha256:
            log.debug("upload %s", self.location(name))
            with (reporter or Reporter()).task(f"store {self.location(name)}"):
                self._send(path, name, sha256)
        return Stored(self.location(name), sha256, path.stat().st_size, sent)

    def download(self, name: str, path: Path, *, sha256: str | None = None) -> bool:
        """False if there is no such file. Its bytes must have `sha256`, or else the hash that it was stored with."""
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
