"""Compresses a stream on all cores, to bytes that don't depend on how many there are."""

import hashlib
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from typing import BinaryIO

import deflate
import zstandard

from envkiln.base.archives.entry import Stream
from envkiln.image.oci import LAYER, Blob

BLOCK = 4 << 20
"""Each block is a gzip member or zstd frame of its own; readers take their concatenation as one stream."""

_SAMPLE = 64 << 10
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_GZIP_TRAILER = struct.Struct("<II")


def compressed(compression: str, level: int, block: bytes, stored_above: float | None = None) -> bytes | bytearray:
    """gzip leaves a block uncompressed if compressing it would keep more than the share `stored_above` of its size."""
    if compression == "gzip":
        is_stored = stored_above and len(block) == BLOCK and _compressed_share(block, level) > stored_above
        return deflate.gzip_compress(block, 0 if is_stored else level)
    return zstandard.ZstdCompressor(level=level).compress(block)


def _compressed_share(block: bytes, level: int) -> float:
    """Return the share of its size that a sample from the middle of a whole block keeps."""
    return len(deflate.deflate_compress(block[BLOCK // 2 : BLOCK // 2 + _SAMPLE], level)) / _SAMPLE


def write_blob(path: Path, chunks: Iterable[bytes], compression: str, level: int, pool: Executor, ahead: int) -> Blob:
    with path.open("wb") as file:
        writer = BlobWriter(file, compression, level, pool, ahead)
        for chunk in chunks:
            writer.write(chunk)
        return writer.finish()


class BlobWriter:
    """`ahead` blocks at most are in memory, waiting to be compressed."""

    def __init__(
        self,
        file: BinaryIO,
        compression: str,
        level: int,
        pool: Executor,
        ahead: int,
        stored_above: float | None = None,
    ) -> None:
        self._compress = partial(compressed, compression, level, stored_above=stored_above)
        self._file, self._compression, self._pool, self._ahead = file, compression, pool, ahead
        self._plain, self._packed = hashlib.sha256(), hashlib.sha256()
        self._pending: deque[Future[bytes | bytearray]] = deque()
        self._parts: list[bytes] = []
        self._room = BLOCK

    def write(self, chunk: bytes) -> None:
        while len(chunk) >= self._room:
            self._parts.append(chunk[: self._room])
            chunk = chunk[self._room :]
            self._pending.append(self._pool.submit(self._compress, self._block()))
            self._write_until(self._ahead)
        self._parts.append(chunk)
        self._room -= len(chunk)

    def writing(self, stream: Stream) -> Iterator[bytes]:
        """Its chunks, which are written as they are taken. Deflated ones become a gzip member as they are."""
        if not (stream.deflated and self._compression == "gzip"):
            for chunk in stream.chunks():
                self.write(chunk)
                yield chunk
            return
        self._flush()
        for chunk in stream.chunks():
            self._plain.update(chunk)
            yield chunk
        self._emit(_GZIP_HEADER)
        for chunk in stream.deflated.span.chunks():
            self._emit(chunk)
        self._emit(_GZIP_TRAILER.pack(stream.deflated.crc32, stream.size % (1 << 32)))

    def finish(self) -> Blob:
        self._flush()
        digest, diff_id = (f"sha256:{one.hexdigest()}" for one in (self._packed, self._plain))
        return Blob(Path(self._file.name), f"{LAYER}+{self._compression}", digest, self._file.tell(), diff_id)

    def _block(self) -> bytes:
        self._plain.update(block := b"".join(self._parts))
        self._parts, self._room = [], BLOCK
        return block

    def _flush(self) -> None:
        # On this thread, since the few bytes between two large files would wait behind whole blocks.
        last = self._compress(block) if (block := self._block()) else b""
        self._write_until(0)
        self._emit(last)

    def _write_until(self, left: int) -> None:
        while len(self._pending) > left:
            self._emit(self._pending.popleft().result())

    def _emit(self, data: bytes | bytearray) -> None:
        self._packed.update(data)
        self._file.write(data)
