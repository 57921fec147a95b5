"""Looks up the files of a saved image by name, in a folder or in a tar file."""

import posixpath
from collections.abc import Callable
from pathlib import Path

from envkiln.base.archives.entry import BadArchive, Span
from envkiln.base.archives.untar import read_tar
from envkiln.base.errors import InputError, shown

FileFinder = Callable[[str], Span | None]

_COMPRESSED = {b"\x1f\x8b": "gunzip", b"\x28\xb5": "unzstd", b"\xfd7": "unxz", b"BZ": "bunzip2"}


def files_in_folder(folder: Path) -> FileFinder:
    def find(name: str) -> Span | None:
        if ".." in name.split("/") or not (path := folder / name.lstrip("/")).is_file():
            return None
        return Span(path, path.stat().st_size)

    return find


def files_in_archive(path: Path) -> FileFinder:
    """Return a function that finds a file in an uncompressed tar archive, so that it can be read without unpacking."""
    if not path.is_file():
        raise InputError(f"{shown(path)} is not a regular file", hint="save the archive to a file first")
    with path.open("rb") as file:
        if program := _COMPRESSED.get(file.read(2)):
            raise InputError(f"{shown(path)} is a compressed archive", hint=f"run {program} on it first")
    try:
        tree = read_tar(Span(path, path.stat().st_size))
    except BadArchive as error:
        hint = "pass an archive from `docker save` or `skopeo copy`; SIF and squashfs files can't be audited"
        raise InputError(f"{shown(path)} is not a valid tar archive: it {error}", hint=hint) from None

    def find(name: str) -> Span | None:
        entry = tree.get(name := posixpath.normpath(name))
        # Docker stores a repeated layer once, and links to it.
        if entry and entry.kind == "link":
            entry = tree.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), entry.target)))
        return entry.data if entry and isinstance(entry.data, Span) else None

    return find
