"""Turns compressed streams into plain bytes."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Generator
from contextlib import AbstractContextManager
from typing import IO, Any

import zstandard
from isal import igzip, isal_zlib

from envkiln.base.archives.entry import BadArchive, as_damage
from envkiln.base.archives.spool import chunks_of

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    igzip.BadGzipFile,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
)
_MAGIC = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ": ".xz", b"BZh": ".bz2"}


def decompressed(stream: IO[bytes], name: str) -> Generator[bytes, None, None]:
    """`name` is a file name or a media type; its ending says how the stream is compressed."""
    try:
        with reading(), _reader(stream, name) as reader:
            yield from chunks_of(reader)
    except OSError as error:
        # bz2 has no error of its own. Unlike an error of the disk, its OSError has no number.
        if error.errno:
            raise
        raise BadArchive(f"is damaged ({error})") from None


def compression_of(start: bytes) -> str:
    """Return the suffix of the compression that a file's first bytes show, or nothing."""
    return next((suffix for magic, suffix in _MAGIC.items() if start.startswith(magic)), "")


def reading() -> AbstractContextManager[None]:
    return as_damage(*_DAMAGE)


def _reader(stream: IO[bytes], name: str) -> Any:
    if name.endswith(("gz", "gzip")):
        return igzip.open(stream)  # type: ignore[no-untyped-call]
    if name.endswith(("zst", "zstd")):
        return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    if name.endswith("xz"):
        return lzma.open(stream)
    if name.endswith("bz2"):
        return bz2.open(stream)
    return stream
