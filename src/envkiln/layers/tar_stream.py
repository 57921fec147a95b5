"""Writes packages into one layer as their files come, with the result that stacking their trees would have."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import deflate

from envkiln.base.archives.entry import FOLDER, BadArchive, Entry, Stream, Tree
from envkiln.base.archives.tar import hard_link_header, header_of, padding_after
from envkiln.base.archives.trees import normal
from envkiln.base.errors import Stopped
from envkiln.layers.claims import signature_of
from envkiln.layers.compress import BlobWriter
from envkiln.layers.job import Inspection
from envkiln.layers.state import is_script

_LARGE = 64_000
"""A smaller file is compressed with its neighbours, which saves more than a gzip member of its own costs."""
_A_FOLDER = signature_of(FOLDER, 0)


@dataclass
class TarStream:
    """The first package that has a path keeps it."""

    blob: BlobWriter
    stop: threading.Event
    inspection: Inspection | None
    written: set[str] = field(default_factory=set)
    not_folders: set[str] = field(default_factory=set)
    """They hide what later packages have under them."""
    _linkable: dict[Entry, tuple[str, int]] = field(default_factory=dict)

    def write(self, path: str, entry: Entry, whole: Entry) -> int:
        """Returns its checksum. `whole` is the entry, with its bytes at hand if they are few."""
        self.written.add(path)
        if entry.size and isinstance(entry.data, Stream):
            self._linkable[entry] = path, (checksum := self._write(path, whole))
            return checksum
        return self._write(path, whole)

    def link(self, path: str, entry: Entry) -> int | None:
        """Likewise, as a hard link. None if its file has not been written."""
        if not (first := self._linkable.get(entry)):
            return None
        self.written.add(path)
        self.blob.write(hard_link_header(path, entry, first[0]))
        if self.inspection:
            self.inspection.see_hard_link(path, first[0])
        return first[1]

    def _write(self, path: str, entry: Entry) -> int:
        self.blob.write(header_of(path, entry))
        if isinstance(entry.data, bytes):
            self.blob.write(entry.data)
            chunks: Iterable[bytes] = [entry.data]
        else:
            chunks = self.blob.writing(Stream(entry.size, entry.chunks, getattr(entry.data, "deflated", None)))
        checksum = 0

        def passing() -> Iterator[bytes]:
            nonlocal checksum
            for chunk in chunks:
                if self.stop.is_set():
                    raise Stopped
                checksum = deflate.crc32(chunk, checksum)
                yield chunk

        rest = passing()
        if self.inspection:
            self.inspection.see(path, entry, rest)
        deque(rest, maxlen=0)
        self.blob.write(padding_after(entry))
        return checksum


@dataclass
class PackageStream:
    """One package's part of it."""

    layer: TarStream
    claims: dict[str, str] = field(default_factory=dict)
    scripts: Tree = field(default_factory=dict)
    _hidden: set[str] = field(default_factory=set)

    def put(self, path: str, entry: Entry) -> None:
        entry, folder, layer = normal(path, entry), path.rpartition("/")[0], self.layer
        if folder and folder not in self.claims:
            self.put(folder, FOLDER)
        if folder and self.claims[folder] != _A_FOLDER:
            raise BadArchive(f"has an entry that escapes through {folder!r}, which is no folder: {path!r}")
        if folder in self._hidden or path in layer.not_folders:
            self._hidden.add(path)
        is_lost = path in self._hidden or path in layer.written
        if is_lost or is_script(path) or (checksum := layer.link(path, entry)) is None:
            whole = replace(entry, data=entry.read()) if 0 < entry.size < _LARGE or is_script(path) else entry
            checksum = _checksum(whole) if is_lost else layer.write(path, entry, whole)
            if is_script(path):
                self.scripts[path] = whole
        if self.claims.setdefault(path, signature := signature_of(entry, checksum)) != signature:
            raise BadArchive(f"has two different entries at {path!r}")
        if entry.kind != "folder":
            layer.not_folders.add(path)


def _checksum(entry: Entry) -> int:
    checksum = 0
    for chunk in entry.chunks():
        checksum = deflate.crc32(chunk, checksum)
    return checksum
