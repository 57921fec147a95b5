"""Types that describe a file system in memory: a tree maps each path to a file, folder or link."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

EPOCH = 1577836800
"""The modification time of every file in every image: 2020-01-01. Many programs would treat zero as "no date"."""
WHITEOUT = ".wh."
OPAQUE = ".wh..wh..opq"
NEVER_COPIED = ("__pycache__", ".git")
"""The names that are always skipped when a user's folder is copied."""
_CHUNK = 1 << 20


class BadArchive(Exception):
    """An error for a damaged or unsafe archive. The message, such as "is truncated", follows the archive's name."""


@contextmanager
def as_bad_archive(*errors: type[Exception]) -> Iterator[None]:
    """Convert the given exceptions of a decoder into `BadArchive`."""
    try:
        yield
    except errors as error:
        raise BadArchive(f"is damaged ({error})") from None


class Span(NamedTuple):
    """A byte range in a file, which is read only when it is needed."""

    file: Path | int
    """The file's path, or an open file descriptor."""
    size: int
    offset: int = 0

    def chunks(self) -> Iterator[bytes]:
        descriptor = self.file if isinstance(self.file, int) else os.open(self.file, os.O_RDONLY)
        try:
            for start in range(0, self.size, _CHUNK):
                wanted = min(_CHUNK, self.size - start)
                if len(chunk := os.pread(descriptor, wanted, self.offset + start)) < wanted:
                    raise BadArchive("is truncated")
                yield chunk
        finally:
            if descriptor is not self.file:
                os.close(descriptor)


@dataclass(slots=True, eq=False)
class Stream:
    """File contents that are decoded on demand. Each read decodes them again."""

    size: int
    chunks: Callable[[], Iterator[bytes]]
    deflated: "Deflated | None" = None


class Deflated(NamedTuple):
    """The location of a stream's compressed bytes in a zip file. Reading the stream to its end verifies them."""

    span: Span
    crc32: int


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Literal["file", "folder", "link"]
    mode: int
    data: bytes | Span | Stream = b""
    """The file's contents. Files that share the same span or stream are hard links to each other."""
    target: str = ""
    uid: int = 0
    gid: int = 0

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.size

    def chunks(self) -> Iterator[bytes]:
        return iter([self.data]) if isinstance(self.data, bytes) else self.data.chunks()

    def read(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else b"".join(self.data.chunks())

    def holding(self, data: bytes | Span | Stream) -> "Entry":
        return Entry(self.kind, self.mode, data, self.target, self.uid, self.gid)


Tree = dict[str, Entry]
"""A file system, as entries by path. Paths have no leading or trailing slash, and parent folders may be missing."""

Put = Callable[[str, Entry], None]
"""A callback that receives a tree one entry at a time. It must read each entry completely before it returns."""

FOLDER = Entry("folder", 0o755)


def file(data: bytes | Span | Stream, *, executable: object = False) -> Entry:
    return Entry("file", 0o755 if executable else 0o644, data)


def link(target: str) -> Entry:
    return Entry("link", 0o777, target=target)


def inside(name: str) -> str:
    """Normalise an archive member's name to a path in a tree, or "" for the root. Raise if it would escape the root."""
    if name.startswith("/") or (".." in name and ".." in name.split("/")) or "\0" in name:
        raise BadArchive(f"has an entry that escapes its folder: {name!r}")
    if not (name.startswith(".") or name.endswith("/") or "/." in name or "//" in name):
        return name
    path = posixpath.normpath(name)
    return "" if path == "." else path


def parents(path: str) -> Iterator[str]:
    """Yield the parent folders of a path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path
