"""Reads a zip file's members so that their deflate streams can be used again."""

import os
import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from isal import igzip_lib, isal_zlib

from envkiln.base.archives.entry import BadArchive, Deflated, Span, Stream
from envkiln.base.archives.spool import chunks_of

_LOCAL_HEADER = struct.Struct("<26xHH")
_CHUNK = 1 << 20
_BAD_STREAM: Any = isal_zlib.error


def member_stream(container: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stream:
    """Its size and checksum are checked as it is read. `zipfile` has checked its header when it opened it."""
    # One that deflate did not shrink may be stored in all but name.
    if member.compress_type != zipfile.ZIP_DEFLATED or member.compress_size >= member.file_size:
        return Stream(member.file_size, partial(_extracted, container, member))
    assert container.fp
    descriptor = container.fp.fileno()
    lengths = _LOCAL_HEADER.unpack(os.pread(descriptor, _LOCAL_HEADER.size, member.header_offset))
    span = Span(descriptor, member.compress_size, member.header_offset + _LOCAL_HEADER.size + sum(lengths))
    return Stream(member.file_size, partial(_inflated, span, member), Deflated(span, member.CRC))


def _extracted(container: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with container.open(member) as stream:
        yield from chunks_of(stream)
        if stream.tell() != member.file_size:
            raise _damaged(member, "its size is not the stated one")


def _inflated(span: Span, member: zipfile.ZipInfo) -> Iterator[bytes]:
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP_NO_HDR)
    packed, size = span.chunks(), 0
    while not inflater.eof and size <= member.file_size:
        if (given := next(packed, None) if inflater.needs_input else b"") is None:
            raise _damaged(member, "it is cut short")
        try:
            chunk = inflater.decompress(given, _CHUNK)
        except _BAD_STREAM as error:
            raise _damaged(member, str(error)) from None
        size += len(chunk)
        yield chunk
    if (size, inflater.crc) != (member.file_size, member.CRC):
        raise _damaged(member, "its size or checksum is not the stated one")
    if inflater.unused_data or next(packed, b""):
        raise _damaged(member, "other bytes follow its end")


def _damaged(member: zipfile.ZipInfo, how: str) -> BadArchive:
    return BadArchive(f"has a damaged {member.filename} ({how})")
