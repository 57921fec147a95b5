"""Records a checksum (a seal) of each new cache entry, so that damage is detected before the entry is used."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envkiln.base.archives.entry import Span
from envkiln.base.hashing import file_sha256, fingerprint

_FOLDERS_OF_FILES = ("unpacked", "roots", "tools")
_WITH_OWN_BYTES = ("unpacked", "tools")
"""The kinds of cache entry whose file contents are checksummed. `roots` only has hard links to `unpacked` files."""


def takes_a_seal(kind: str, key: str) -> bool:
    """Return whether a checksum (a seal) is stored with a cache entry.

    Downloads other than git archives need none, because they are named by their hash. Indexes belong to rattler and uv,
    and logs are only for people to read.
    """
    return key.startswith("git-") if kind == "downloads" else kind not in ("indexes", "logs")


def seal_path(entry: Path) -> Path:
    return entry.with_name(f".{entry.name}.seal")


def seal_of(kind: str, entry: Path) -> str:
    return f"{_outline(kind, entry)} {_contents(kind, entry)}"


def fits_its_seal(kind: str, entry: Path, *, reading_all: bool = False) -> bool:
    """Return whether a cache entry still matches the checksum (the seal) that was stored with it.

    The files in a folder are compared only by size, mode and mtime, unless `reading_all` is true.
    """
    try:
        if not seal_path(entry).exists():
            return kind not in _FOLDERS_OF_FILES and _looks_whole(entry)
        outline, contents = seal_path(entry).read_text().split(" ")
        return outline == _outline(kind, entry) and not (reading_all and contents != _contents(kind, entry))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


def _looks_whole(entry: Path) -> bool:
    """Return whether a cache entry that has no stored checksum is non-empty, and valid if it is JSON.

    The first version of envkiln wrote such entries.
    """
    for path in [entry / "layer.json", entry / "claims.json"] if entry.is_dir() else [entry]:
        with path.open("rb") as file:
            if not (first := file.read(1)):
                return False
        if path.suffix == ".json" or (first in b"[{" and entry.parent.name in ("notes", "audits")):
            json.loads(path.read_bytes())
    return True


def _outline(kind: str, entry: Path) -> str:
    if not entry.is_dir():
        return file_sha256(entry)
    records = {path.name: file_sha256(path) for path in entry.glob("*.json")}
    files = _below(entry) if kind in _FOLDERS_OF_FILES else ()
    return fingerprint(records, sum(zlib.crc32(_described(name, found)) for name, found in files))


def _described(name: str, found: os.DirEntry[str]) -> bytes:
    status = found.stat(follow_symlinks=False)
    stamp = (status.st_size, status.st_mtime_ns) if found.is_file(follow_symlinks=False) else ()
    return os.fsencode(f"{name} {status.st_mode} {stamp}")


def _contents(kind: str, entry: Path) -> str:
    total = 0
    for _, found in _below(entry) if kind in _WITH_OWN_BYTES else ():
        if found.is_file(follow_symlinks=False):
            checksum = 0
            for chunk in Span(Path(found), found.stat().st_size).chunks():
                checksum = zlib.crc32(chunk, checksum)
            total += checksum
    return f"{total:x}"


def _below(top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    pending = [""]
    for folder in pending:
        # An image may have folders that their owner can't list.
        with suppress(PermissionError), os.scandir(f"{top}/{folder}") as listing:
            for found in listing:
                yield (name := folder + found.name), found
                if found.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
