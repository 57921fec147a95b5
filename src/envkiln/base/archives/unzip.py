"""Reads the members of a zip file, so that a gzip layer can reuse their compressed bytes."""

import os
import re
import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from zlib_ng import zlib_ng

from envkiln.base.archives.entry import BadArchive, Deflated, Span, Stream
from envkiln.base.archives.spool import chunks_of
from envkiln.base.limits import ENTRIES_OF_AN_ARCHIVE, too_many_entries

_LOCAL_HEADER = struct.Struct("<26xHH")
_LARGEST_CHUNK = 4 << 20
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07.{16}PK\x05\x06", re.DOTALL)
_LONGEST_END = 56 + 20 + 22 + 65_535


def require_few_members(archive: Path) -> None:
    """Raise `TooLarge` if a zip file declares too many members, before `zipfile` loads the whole list into memory.

    Only the zip64 end record can declare more than 65,535 members. It precedes the ordinary end record and its comment.
    """
    with archive.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - _LONGEST_END, 0))
        end = stream.read()
    if (record := _ZIP64_END.search(end)) and int.from_bytes(record[1], "little") > ENTRIES_OF_AN_ARCHIVE:
        raise too_many_entries()


def member_stream(container: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stream:
    """Return a zip member as a stream that verifies its size and checksum as it is read.

    The member's header is not checked here, because `zipfile` checks it on opening the member.
    """
    # If deflate didn't shrink a member, its stream may only be stored blocks, so it isn't reused.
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
            raise _damaged(member, "its size doesn't match its header")


def _inflated(span: Span, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield a member's decompressed bytes, and raise `BadArchive` if its deflate stream is invalid.

    ISA-L would be faster than zlib-ng, but it accepts incomplete Huffman codes, which runtimes would reject in a layer.
    """
    inflater, packed, size, checksum = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS), span.chunks(), 0, 0
    while not inflater.eof and size <= member.file_size:
        given = inflater.unconsumed_tail or next(packed, b"")
        try:
            chunk = inflater.decompress(given, _LARGEST_CHUNK)
        except zlib_ng.error as error:  # type: ignore[misc]
            raise _damaged(member, str(error)) from None
        if not (given or chunk or inflater.eof):
            raise _damaged(member, "it is truncated")
        size, checksum = size + len(chunk), zlib_ng.crc32(chunk, checksum)
        yield chunk
    if (size, checksum) != (member.file_size, member.CRC):
        raise _damaged(member, "its size or checksum doesn't match its header")
    if inflater.unused_data or next(packed, b""):
        raise _damaged(member, "it has extra bytes after its end")


def _damaged(member: zipfile.ZipInfo, how: str) -> BadArchive:
    return BadArchive(f"has a damaged {member.filename} ({how})")
