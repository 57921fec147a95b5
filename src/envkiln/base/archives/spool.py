"""Keeps decompressed data in a temporary file, so that entries can be read in any order with little memory."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from envkiln.base.archives.entry import Span

_CHUNK = 1 << 20


class Spool(ExitStack):
    """An append-only temporary file. `add` returns the byte range that it wrote, valid until the file is closed."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.file = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

    def add(self, chunks: Iterable[bytes]) -> Span:
        start = self.file.seek(0, 2)
        self.file.writelines(chunks)
        self.file.flush()
        return Span(self.file.fileno(), self.file.tell() - start, start)


def chunks_of(stream: IO[bytes]) -> Iterable[bytes]:
    return iter(lambda: stream.read(_CHUNK), b"")


class ChunkFile(io.RawIOBase):
    """A readable file object over an iterator of chunks, for libraries that need a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


class SpanFile(io.RawIOBase):
    """A seekable file object over a byte range of another file, for libraries that need a file object."""

    def __init__(self, span: Span) -> None:
        self._span, self._at = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._span.size}[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._span.size - self._at))
        buffer[:size] = b"".join(Span(self._span.file, size, self._span.offset + self._at).chunks())
        self._at += size
        return size


def blocks(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Regroup chunks into blocks of `size` bytes. Only the last block may be shorter."""
    parts: list[bytes] = []
    room = size
    for chunk in chunks:
        while len(chunk) >= room:
            yield b"".join([*parts, chunk[:room]])
            chunk, parts, room = chunk[room:], [], size
        if chunk:
            parts.append(chunk)
            room -= len(chunk)
    if parts:
        yield b"".join(parts)
