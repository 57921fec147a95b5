"""Reads Debian packages, which are `ar` archives as described in deb(5)."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import xz

from envkiln.base.archives.decompress import decompressed, reading
from envkiln.base.archives.entry import BadArchive, Span, Tree, as_bad_archive
from envkiln.base.archives.spool import SpanFile, Spool
from envkiln.base.archives.untar import pick_from_tar, read_tar

_MAGIC = b"!<arch>\n"
_HEADER = 60


def inflate_deb(archive: Path, to: Path) -> Tree:
    """Write a copy of a Debian package with its data decompressed to `to`, and return the package's files.

    dpkg decompresses only one package at a time. envkiln needs the file lists anyway, and can decompress in parallel.
    """
    with archive.open("rb") as source, to.open("wb") as copy:
        header, data = _data_of(source)
        copy.writelines(Span(archive, data.offset - _HEADER).chunks())
        copy.seek(data.offset)
        copy.writelines(decompressed(io.BufferedReader(SpanFile(data)), _name_in(header)))
        size = copy.tell() - data.offset
        copy.seek(data.offset - _HEADER)
        copy.write(b"%-16s%s%-10d%s" % (b"data.tar", header[16:48], size, header[58:]))
    return read_tar(Span(to, size, data.offset))


def pick_from_deb(archive: Path, is_wanted: Callable[[str], bool], spool: Spool) -> Tree:
    """Return the wanted files of a Debian package. With xz, blocks that have no wanted data are not decompressed."""
    with archive.open("rb") as source:
        header, data = _data_of(source)
        if not (name := _name_in(header)).endswith(".xz"):
            tree = read_tar(spool.add(decompressed(io.BufferedReader(SpanFile(data)), name)))
            return {path: entry for path, entry in tree.items() if is_wanted(path)}
        with reading(), as_bad_archive(xz.XZError), xz.XZFile(io.BufferedReader(SpanFile(data))) as tar:

            def read(offset: int, size: int) -> bytes:
                tar.seek(offset)
                return tar.read(size)

            return pick_from_tar(read, is_wanted, spool)


def _data_of(package: BinaryIO) -> tuple[bytes, Span]:
    """Return the `ar` header and the byte range of a Debian package's data.tar member."""
    if package.read(len(_MAGIC)) != _MAGIC:
        raise BadArchive("is not a Debian package")
    while len(header := package.read(_HEADER)) == _HEADER:
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return header, Span(package.fileno(), size, package.tell())
        package.seek(size + size % 2, io.SEEK_CUR)
    raise BadArchive("has no data")


def _name_in(header: bytes) -> str:
    return header[:16].decode().rstrip(" /")
