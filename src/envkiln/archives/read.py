"""Reads tar and zip archives into trees whose contents lie in a spool."""

import stat
import tarfile
import zipfile
from pathlib import Path

from envkiln.archives.decompress import decompressed, reading
from envkiln.archives.entry import FOLDER, BadArchive, Entry, Span, Tree, file, inside
from envkiln.archives.spool import Spool, chunks_of


def read_archive(path: Path, name: str, spool: Spool, threads: int = 1) -> Tree:
    """`name` is a file name or a media type."""
    if name.endswith(".zip"):
        return _read_zip(path, spool)
    with path.open("rb") as stream:
        return read_tar(spool.add(decompressed(stream, name, threads)))


def read_tar(span: Span) -> Tree:
    """Devices and pipes are left out."""
    tree: Tree = {}
    with open(span.file, "rb", closefd=not isinstance(span.file, int)) as stream:
        stream.seek(span.offset)
        try:
            with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive:
                for member in archive:
                    if (path := inside(member.name)) and (entry := _entry(member, span, tree)):
                        tree[path] = entry
        except tarfile.TarError as error:
            raise BadArchive(f"is damaged ({error})") from None
    return tree


def _entry(member: tarfile.TarInfo, archive: Span, earlier: Tree) -> Entry | None:
    mode, uid, gid = member.mode & 0o7777, member.uid, member.gid
    if member.issparse():
        raise BadArchive(f"has a sparse file, which is not supported: {member.name!r}")
    if member.isreg():
        return Entry("file", mode, Span(archive.file, member.size, member.offset_data), "", uid, gid)
    if member.isdir():
        return Entry("folder", mode, b"", "", uid, gid)
    if member.issym():
        return Entry("link", 0o777, b"", member.linkname, uid, gid)
    if member.islnk():
        if (original := earlier.get(inside(member.linkname))) is None:
            raise BadArchive(f"has a hard link to a file outside it: {member.linkname!r}")
        return original
    return None


def _read_zip(path: Path, spool: Spool) -> Tree:
    tree: Tree = {}
    with reading(), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                executable = member.external_attr >> 16 & stat.S_IXUSR
                entry = FOLDER if member.is_dir() else file(spool.add(chunks_of(stream)), executable=executable)
            tree[inside(member.filename)] = entry
    tree.pop("", None)
    return tree
