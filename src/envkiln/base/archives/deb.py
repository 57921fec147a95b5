"""Opens Debian packages, which are `ar` archives as deb(5) describes."""

import io
from pathlib import Path

from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.entry import BadArchive, Span, Tree
from envkiln.base.archives.untar import read_tar

_MAGIC = b"!<arch>\n"
_HEADER = 60


def inflate_deb(archive: Path, to: Path) -> Tree:
    """Copy a package with its data decompressed, and return its files.

    dpkg decompresses one package at a time. We need their listings anyway, and can do all at once.
    """
    with archive.open("rb") as source, to.open("wb") as copy:
        if source.read(len(_MAGIC)) != _MAGIC:
            raise BadArchive("is not a Debian package")
        copy.write(_MAGIC)
        while len(header := source.read(_HEADER)) == _HEADER and not header.startswith(b"data.tar"):
            size = int(header[48:58])
            copy.write(header + source.read(size + size % 2))
        if len(header) < _HEADER:
            raise BadArchive("has no data")
        start = copy.seek(_HEADER, io.SEEK_CUR)
        data = io.BytesIO(source.read(int(header[48:58])))
        copy.writelines(decompressed(data, header[:16].decode().rstrip(" /")))
        size = copy.tell() - start
        copy.seek(start - _HEADER)
        copy.write(b"%-16s%s%-10d%s" % (b"data.tar", header[16:48], size, header[58:]))
    return read_tar(Span(to, size, start))
