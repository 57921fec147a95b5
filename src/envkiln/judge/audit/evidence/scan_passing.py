"""Scans a layer while a build packs it, with the result that reading its blob would give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from envkiln.base.archives.entry import Entry
from envkiln.base.archives.spool import blocks
from envkiln.image.binary import CHUNK
from envkiln.image.oci import Blob
from envkiln.judge.audit.evidence.scan import Scan, scan_file
from envkiln.judge.audit.evidence.scanned_file import ScannedFile


@dataclass
class PassingScan:
    store: Callable[[Blob, Scan], None]
    scan: Scan = field(default_factory=dict)

    def see(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None:
        def again(offset: int) -> Iterator[bytes]:
            return islice(blocks(entry.chunks(), CHUNK), offset // CHUNK, None)

        path = f"/{_text(path)}"
        if entry.kind == "file":
            self.scan[path] = scan_file(path, entry.size, entry.mode, blocks(chunks, CHUNK), again)
        else:
            self.scan[path] = ScannedFile(entry.kind, target=_text(entry.target))

    def see_hard_link(self, path: str, first: str) -> None:
        self.scan[f"/{_text(path)}"] = ScannedFile("hard link", target=f"/{_text(first)}")

    def keep(self, blob: Blob) -> None:
        self.store(blob, self.scan)


def _text(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
