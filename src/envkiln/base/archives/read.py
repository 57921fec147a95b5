"""Reads tar and zip archives into trees, keeping the file contents in a temporary file (a spool)."""

import re
import stat
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from envkiln.base.archives.decompress import compression_of, decompressed, reading
from envkiln.base.archives.entry import FOLDER, BadArchive, Tree, file, inside
from envkiln.base.archives.spool import Spool, chunks_of
from envkiln.base.archives.untar import is_tar_header, read_tar
from envkiln.base.archives.unzip import require_few_members

_NAME_OF_AN_ARCHIVE = re.compile(r"\.(zip|tar(\.\w+)?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE)
_NAME_OF_A_FORMAT = re.compile(r"\.[a-z]\w*$", re.IGNORECASE)


def read_archive(path: Path, name: str, spool: Spool) -> Tree:
    """Read a tar or zip archive into a dictionary of files by path.

    `name`, a file name or a media type, selects the format. `spool` is a temporary file for the decompressed contents.
    """
    if name.endswith(".zip"):
        return _read_zip(path, spool)
    with path.open("rb") as stream:
        return read_tar(spool.add(decompressed(stream, name)))


def is_named_as_an_archive(name: str) -> bool:
    return bool(_NAME_OF_AN_ARCHIVE.search(name))


def archive_suffix(path: Path, name: str) -> str | None:
    """Detect a download's archive format, and return the suffix that `read_archive` needs, or None for a plain file.

    Formats that are zip files internally, such as `.pt` and `.npz`, count as plain files.
    """
    with path.open("rb") as stream:
        start, is_named_so = stream.read(8), is_named_as_an_archive(name)
    for suffix in (f".tar{compression_of(start)}", name.removesuffix(".zip")):
        with suppress(BadArchive), path.open("rb") as stream, closing(decompressed(stream, suffix)) as chunks:
            if is_tar_header(next(chunks, b"")):
                return suffix
    may_be_zip = name.endswith(".zip") or (start.startswith(b"PK") and not _NAME_OF_A_FORMAT.search(name))
    if (is_named_so and start.startswith(b"PK")) or (may_be_zip and zipfile.is_zipfile(path)):
        return ".zip"
    # A compressed file with an archive's name is a damaged archive. Reading it will report what is wrong.
    return f".tar{compression_of(start)}" if is_named_so and compression_of(start) else None


def _read_zip(path: Path, spool: Spool) -> Tree:
    tree: Tree = {}
    require_few_members(path)
    with reading(), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                executable = member.external_attr >> 16 & stat.S_IXUSR
                entry = FOLDER if member.is_dir() else file(spool.add(chunks_of(stream)), executable=executable)
            tree[inside(member.filename)] = entry
    tree.pop("", None)
    return tree
