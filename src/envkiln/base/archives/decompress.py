"""Decompresses gzip, zstd, xz and bzip2 streams."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Generator
from contextlib import AbstractContextManager
from typing import IO, Any

import zstandard
from isal import igzip, isal_zlib

from envkiln.base.archives.entry import BadArchive, as_bad_archive
from envkiln.base.archives.spool import chunks_of

_DECODER_ERRORS: tuple[Any, ...] = (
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
    """Yield a stream's decompressed bytes. The end of `name`, a file name or a media type, selects the compression."""
    try:
        with reading(), _reader(stream, name) as reader:
            yield from chunks_of(reader)
    except OSError as error:
        # bz2 reports corrupt data as an OSError too. Unlike a real I/O error, that one has no errno.
        if error.errno:
            raise
        raise BadArchive(f"is damaged ({error})") from None


def compression_of(start: bytes) -> str:
    """Detect the compression from a file's first bytes, and return its suffix, or "" if there is none."""
    return next((suffix for magic, suffix in _MAGIC.items() if start.startswith(magic)), "")


def reading() -> AbstractContextManager[None]:
    return as_bad_archive(*_DECODER_ERRORS)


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
