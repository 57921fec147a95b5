"""Records the size and CRC of every package's files in a layer, to find conflicts without opening the layer."""

from collections.abc import Iterator, Mapping
from functools import reduce

import deflate

from envkiln.base.archives.entry import Entry, Tree
from envkiln.base.archives.trees import with_parents
from envkiln.layers.cached import Claims


class Checksums:
    """A collector that computes files' checksums while they are written to the layer, so that none is read twice."""

    def __init__(self) -> None:
        self._checksums: dict[object, int] = {}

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
        if entry.kind == "file" and entry.data not in self._checksums:
            # Another package's file replaced this one, so it was never written and has no checksum yet.
            self._checksums[entry.data] = crc32_of(entry)
        return signature_of(entry, self._checksums.get(entry.data, 0))


def crc32_of(entry: Entry) -> int:
    return reduce(lambda checksum, chunk: deflate.crc32(chunk, checksum), entry.chunks(), 0)


def signature_of(entry: Entry, checksum: int) -> str:
    return f"{entry.size} {checksum:x}" if entry.kind == "file" else f"{entry.kind} {entry.target}"
