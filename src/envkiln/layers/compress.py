"""Compresses a stream on all cores. The output doesn't depend on the number of cores."""

import hashlib
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import deflate
import zstandard

from envkiln.base.archives.entry import Stream
from envkiln.image.oci import LAYER, Blob

BLOCK = 4 << 20

_SAMPLE = 64 << 10
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_GZIP_TRAILER = struct.Struct("<II")


@dataclass(frozen=True)
class Codec:
    name: str
    level: int
    block: int = BLOCK
    """The block size. Each block is a separate gzip member or zstd frame, which readers join into one stream."""
    stored_above: float | None = None
    """The compression ratio (compressed size / original size) above which gzip stores a block uncompressed."""
    finds_distant_repeats: bool = False
    """Whether zstd searches the whole block for repeats, instead of only the last 2 MiB."""
    smallest_kept_stream: int = 0
    """The file size from which a gzip layer copies a wheel member's compressed bytes instead of compressing again."""

    @property
    def key_parts(self) -> list[object]:
        """The settings to add to a layer's key. Empty for the defaults, which keeps the keys of editions 1 and 2."""
        settings = self.block, self.finds_distant_repeats, self.smallest_kept_stream
        return [] if settings == (BLOCK, False, 0) else [settings]

    def keeps(self, stream: Stream) -> bool:
        return self.name == "gzip" and stream.size >= self.smallest_kept_stream

    def compressed(self, block: bytes) -> bytes | bytearray:
        if self.name == "gzip":
            return deflate.gzip_compress(block, 0 if self._hardly_shrinks(block) else self.level)
        if not self.finds_distant_repeats:
            return zstandard.ZstdCompressor(level=self.level).compress(block)
        parameters = zstandard.ZstdCompressionParameters.from_level(
            self.level, source_size=len(block), window_log=(self.block - 1).bit_length(), enable_ldm=True
        )
        return zstandard.ZstdCompressor(compression_params=parameters).compress(block)

    def _hardly_shrinks(self, block: bytes) -> bool:
        """Return whether a full block is not worth compressing, judging by a sample from its middle."""
        if not self.stored_above or len(block) < self.block:
            return False
        sample = block[self.block // 2 : self.block // 2 + _SAMPLE]
        return len(deflate.deflate_compress(sample, self.level)) / _SAMPLE > self.stored_above


def write_blob(path: Path, chunks: Iterable[bytes], compression: str, level: int, pool: Executor, ahead: int) -> Blob:
    with path.open("wb") as file:
        writer = BlobWriter(file, Codec(compression, level), pool, ahead)
        for chunk in chunks:
            writer.write(chunk)
        return writer.finish()


class BlobWriter:
    """A writer that compresses a layer's blocks in parallel, with at most `ahead` blocks waiting in memory."""

    def __init__(self, file: BinaryIO, codec: Codec, pool: Executor, ahead: int) -> None:
        self._file, self._codec, self._pool, self._ahead = file, codec, pool, ahead
        self._plain, self._packed = hashlib.sha256(), hashlib.sha256()
        self._pending: deque[Future[bytes | bytearray]] = deque()
        self._parts: list[bytes] = []
        self._room = codec.block

    def write(self, chunk: bytes) -> None:
        while len(chunk) >= self._room:
            self._parts.append(chunk[: self._room])
            chunk = chunk[self._room :]
            self._pending.append(self._pool.submit(self._codec.compressed, self._block()))
            self._write_until(self._ahead)
        self._parts.append(chunk)
        self._room -= len(chunk)

    def writing(self, stream: Stream) -> Iterator[bytes]:
        """Yield a file's chunks while writing them to the layer, reusing its zip-compressed bytes if allowed."""
        if not (stream.deflated and self._codec.keeps(stream)):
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
        return Blob(Path(self._file.name), f"{LAYER}+{self._codec.name}", digest, self._file.tell(), diff_id)

    def _block(self) -> bytes:
        self._plain.update(block := b"".join(self._parts))
        self._parts, self._room = [], self._codec.block
        return block

    def _flush(self) -> None:
        # Compress on this thread. In the pool, the few bytes between two large files would wait behind full blocks.
        last = self._codec.compressed(block) if (block := self._block()) else b""
        self._write_until(0)
        self._emit(last)

    def _write_until(self, left: int) -> None:
        while len(self._pending) > left:
            self._emit(self._pending.popleft().result())

    def _emit(self, data: bytes | bytearray) -> None:
        self._packed.update(data)
        self._file.write(data)
