"""Writes packages into one layer as their files arrive, with the same result as stacking their complete trees."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import deflate

from envkiln.base.archives.entry import FOLDER, BadArchive, Entry, Stream, Tree
from envkiln.base.archives.tar import hard_link_header, header_of, padding_after
from envkiln.base.archives.trees import normal
from envkiln.base.errors import Stopped
from envkiln.layers.claims import crc32_of, signature_of
from envkiln.layers.compress import BlobWriter
from envkiln.layers.job import Inspection
from envkiln.layers.outline import is_in_an_outline
from envkiln.layers.state import is_script

LARGE_FILE = 64_000
"""The size from which a file may get its own gzip member. Smaller files compress better with their neighbours."""
_A_FOLDER = signature_of(FOLDER, 0)


@dataclass
class TarStream:
    """A layer's tar stream. If several packages have the same path, the first one written keeps it."""

    blob: BlobWriter
    stop: threading.Event
    inspection: Inspection | None
    written: set[str] = field(default_factory=set)
    not_folders: set[str] = field(default_factory=set)
    """The paths of files and symlinks so far. Anything that later packages have under these paths is skipped."""
    outline: Tree = field(default_factory=dict)
    _linkable: dict[object, tuple[str, int]] = field(default_factory=dict)

    def write(self, path: str, entry: Entry) -> int:
        """Write one entry to the layer, and return the CRC-32 of its content."""
        self.written.add(path)
        if is_in_an_outline(path, entry):
            self.outline[path] = entry
        if not isinstance(data := entry.data, Stream) or not data.size:
            return self._write_whole(path, entry)
        if data not in self._linkable:
            checksum = (
                self._write_whole(path, entry) if data.size < LARGE_FILE else self._write_large(path, entry, data)
            )
            self._linkable[data] = path, checksum
            return checksum
        first, checksum = self._linkable[data]
        self.blob.write(hard_link_header(path, entry, first))
        if self.inspection:
            self.inspection.see_hard_link(path, first)
        return checksum

    def _write_whole(self, path: str, entry: Entry) -> int:
        self._raise_if_stopped()
        self.blob.write(b"".join([header_of(path, entry), data := entry.read(), padding_after(entry)]))
        if self.inspection:
            self.inspection.see(path, entry, iter([data]))
        return deflate.crc32(data)

    def _write_large(self, path: str, entry: Entry, data: Stream) -> int:
        checksum = data.deflated.crc32 if data.deflated else 0

        def passing() -> Iterator[bytes]:
            nonlocal checksum
            for chunk in self.blob.writing(data):
                self._raise_if_stopped()
                checksum = checksum if data.deflated else deflate.crc32(chunk, checksum)
                yield chunk

        self.blob.write(header_of(path, entry))
        rest = passing()
        if self.inspection:
            self.inspection.see(path, entry, rest)
        deque(rest, maxlen=0)
        self.blob.write(padding_after(entry))
        return checksum

    def _raise_if_stopped(self) -> None:
        if self.stop.is_set():
            raise Stopped


@dataclass
class PackageStream:
    """A writer for one package's files within a `TarStream`."""

    layer: TarStream
    claims: dict[str, str] = field(default_factory=dict)
    scripts: Tree = field(default_factory=dict)
    _hidden: set[str] = field(default_factory=set)

    def put(self, path: str, entry: Entry) -> None:
        entry, folder, layer = normal(path, entry), path.rpartition("/")[0], self.layer
        if folder and folder not in self.claims:
            self.put(folder, FOLDER)
        if folder and self.claims[folder] != _A_FOLDER:
            raise BadArchive(f"has an entry that escapes through {folder!r}, which is not a folder: {path!r}")
        if folder in self._hidden or path in layer.not_folders:
            self._hidden.add(path)
        if is_script(path):
            entry = self.scripts[path] = entry.holding(entry.read())
        checksum = crc32_of(entry) if path in self._hidden or path in layer.written else layer.write(path, entry)
        if self.claims.setdefault(path, signature := signature_of(entry, checksum)) != signature:
            raise BadArchive(f"has two different entries at {path!r}")
        if entry.kind != "folder":
            layer.not_folders.add(path)
