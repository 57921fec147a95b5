"""What each package of a layer has at each path, by which conflicts are found without opening a blob."""

from collections.abc import Iterator, Mapping

import deflate

from envkiln.base.archives.entry import Entry, Span, Tree
from envkiln.base.archives.trees import with_parents
from envkiln.layers.cached import Claims


class Checksums:
    """Takes files' checksums as they pass into the layer, so that none is read twice."""

    def __init__(self) -> None:
        self._checksums: dict[bytes | Span, int] = {}

    def read(self, entry: Entry) -> Iterator[bytes]:
        checksum = 0
        for chunk in entry.chunks():
            checksum = deflate.crc32(chunk, checksum)
            yield chunk
        self._checksums[entry.data] = checksum

    def claims(self, parts: Mapping[str, Tree]) -> Claims:
        return {
            name: {
                path: self._signature(entry) for path, entry in with_parents(part).items() if not path.endswith(".pyc")
            }
            for name, part in parts.items()
        }

    def _signature(self, entry: Entry) -> str:
        if entry.kind != "file":
            return f"{entry.kind} {entry.target}"
        if entry.data not in self._checksums:
            # It lost to another package's file.
            for _ in self.read(entry):
                pass
        return f"{entry.size} {self._checksums[entry.data]:x}"
