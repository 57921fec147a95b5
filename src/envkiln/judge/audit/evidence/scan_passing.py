"""Scans a layer while a build packs it, so that neither the audit nor the gate need read its blob."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from envkiln.base.archives.entry import Entry
from envkiln.image.oci import Blob
from envkiln.judge.audit.evidence.scan import Scan, absolute, hard_link_to, scan_entry


@dataclass
class PassingScan:
    store: Callable[[Blob, Scan], None]
    holds_only_packages: bool
    scan: Scan = field(default_factory=dict)

    def see(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None:
        path = absolute(path)
        self.scan[path] = scan_entry(path, entry, chunks, is_a_packages=self.holds_only_packages)

    def see_hard_link(self, path: str, first: str) -> None:
        self.scan[absolute(path)] = hard_link_to(first)

    def keep(self, blob: Blob) -> None:
        self.store(blob, self.scan)
