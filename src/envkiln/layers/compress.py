"""Compresses a stream on all cores, to bytes that don't depend on how many there are."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path

import deflate
import zstandard

from envkiln.image.oci import LAYER, Blob

BLOCK = 4 << 20
"""Each block is a gzip member or zstd frame of its own; readers take their concatenation as one stream."""

COMPRESSORS: dict[str, Callable[[bytes], bytes | bytearray]] = {
    "gzip": lambda block: deflate.gzip_compress(block, 3),
    "zstd": lambda block: zstandard.ZstdCompressor(level=3).compress(block),
}


def write_blob(path: Path, chunks: Iterable[bytes], compression: str, pool: Executor, ahead: int) -> Blob:
    """`ahead` blocks at most are in memory, waiting to be compressed."""
    plain, packed = hashlib.sha256(), hashlib.sha256()
    pending: deque[Future[bytes | bytearray]] = deque()
    with path.open("wb") as file:

        def write_until(left: int) -> None:
            while len(pending) > left:
                packed.update(data := pending.popleft().result())
                file.write(data)

        for block in blocks(chunks):
            pending.append(pool.submit(COMPRESSORS[compression], block))
            plain.update(block)
            write_until(ahead)
        write_until(0)
        size = file.tell()
    return Blob(path, f"{LAYER}+{compression}", f"sha256:{packed.hexdigest()}", size, f"sha256:{plain.hexdigest()}")


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    parts: list[bytes] = []
    size = 0
    for chunk in chunks:
        while size + len(chunk) >= BLOCK:
            yield b"".join([*parts, chunk[: BLOCK - size]])
            chunk, parts, size = chunk[BLOCK - size :], [], 0
        parts.append(chunk)
        size += len(chunk)
    if size:
        yield b"".join(parts)
