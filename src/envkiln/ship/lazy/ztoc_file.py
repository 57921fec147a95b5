"""Writes one layer's SOCI table of contents, a FlatBuffer whose schema is `ztoc/fbs/ztoc.fbs` in SOCI's source.

The FlatBuffers library keeps a whole buffer in memory, and the checkpoints of a layer of model weights take hundreds of
MB. So this module puts them last and streams them. The tests read the result with that library.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from envkiln.ship.lazy.spans import WINDOW, Checkpoint

BUILD_TOOL = "envkiln"
_VERSION = b"0.9"
_NUMBER = struct.Struct("<I")
_CHECKPOINTS = struct.Struct("<iq")
"""The header of the checkpoints: their count, and a span size that no reader uses."""
_CHECKPOINT = struct.Struct("<qqB")
_REFERENCE = "r"
"""Our extra `struct` code for a FlatBuffers reference, which is given as a file position and written as an offset."""


class TocEntry(NamedTuple):
    name: bytes
    kind: bytes
    offset: int
    size: int
    target: bytes
    mode: int
    uid: int
    gid: int
    modified: bytes


def _aligned(position: int, to: int) -> int:
    return position + -position % to


class _Table:
    """The layout of a FlatBuffers table. `codes` has a `struct` code for each field in order, or `-` to omit it."""

    def __init__(self, codes: str) -> None:
        self._codes = codes.replace("-", "")
        # Each number is aligned to its size, in a table that starts at a multiple of 8.
        wide = 8 + 8 * self._codes.count("q")
        narrow_places, wide_places = iter([4, *range(wide, 256, 4)]), iter(range(8, wide, 8))
        places = [0 if code == "-" else next(wide_places if code == "q" else narrow_places) for code in codes]
        self._places = [place for place in places if place]
        self.size = _aligned(max(wide, max(places) + 4), 8)
        self.vtable = struct.pack(f"<{len(codes) + 2}H", 4 + 2 * len(codes), self.size, *places)

    def packed(self, at: int, vtable_at: int, *values: int) -> bytearray:
        _NUMBER.pack_into(table := bytearray(self.size), 0, at - vtable_at)
        for code, place, value in zip(self._codes, self._places, values, strict=True):
            is_reference = code == _REFERENCE
            struct.pack_into("<I" if is_reference else f"<{code}", table, place, value - (at + place) * is_reference)
        return table


_ZTOC, _TOC, _COMPRESSION, _ENTRY = _TABLES = _Table("rrqqrr"), _Table("r"), _Table("-irr"), _Table("rrqqrqII--r")


def ztoc_chunks(
    entries: Sequence[TocEntry], checkpoints: Sequence[Checkpoint], digests: Sequence[str], packed: int, plain: int
) -> Iterator[bytes]:
    """Yield the bytes of the table of contents.

    `digests` has one digest for each span. `packed` and `plain` are the layer's compressed and uncompressed sizes.
    """
    # A reference can only point forward, so each part is written before the parts that it refers to.
    *vtables, end = accumulate((len(table.vtable) for table in _TABLES), initial=_NUMBER.size)
    ztoc_at, toc_at, compression_at, list_at = accumulate(
        (table.size for table in _TABLES[:3]), initial=_aligned(end, 8)
    )
    entries_at = _aligned(list_at + 4 + 4 * len(entries), 8)
    digests_at = entries_at + _ENTRY.size * len(entries)
    span_digests, tool = [digest.encode() for digest in digests], BUILD_TOOL.encode()
    texts = (text for one in entries for text in (one.name, one.kind, one.target, one.modified))
    strings = {text: _string(text) for text in (_VERSION, tool, *span_digests, *texts)}
    *places, checkpoints_at = accumulate(map(len, strings.values()), initial=digests_at + 4 + 4 * len(digests))
    place = dict(zip(strings, places, strict=True))

    yield b"".join([_NUMBER.pack(ztoc_at), *(table.vtable for table in _TABLES)]).ljust(ztoc_at, b"\0")
    yield bytes(_ZTOC.packed(ztoc_at, vtables[0], place[_VERSION], place[tool], packed, plain, toc_at, compression_at))
    yield bytes(_TOC.packed(toc_at, vtables[1], list_at))
    yield bytes(_COMPRESSION.packed(compression_at, vtables[2], len(checkpoints) - 1, digests_at, checkpoints_at))
    positions = range(entries_at, digests_at, _ENTRY.size)
    yield _references(list_at, positions).ljust(entries_at - list_at, b"\0")
    for at, (name, kind, offset, size, target, mode, uid, gid, modified) in zip(positions, entries, strict=True):
        fields = place[name], place[kind], offset, size, place[target], mode, uid, gid, place[modified]
        yield bytes(_ENTRY.packed(at, vtables[3], *fields))
    yield _references(digests_at, [place[digest] for digest in span_digests])
    yield from strings.values()
    yield _NUMBER.pack(_CHECKPOINTS.size + len(checkpoints) * (_CHECKPOINT.size + WINDOW))
    yield _CHECKPOINTS.pack(len(checkpoints), packed // len(checkpoints))
    for start, window in checkpoints:
        yield _CHECKPOINT.pack(start.packed, start.plain, start.bits) + b"".join(window.chunks()).rjust(WINDOW, b"\0")


def _references(at: int, targets: Sequence[int]) -> bytes:
    distances = (target - (at + 4 * number) for number, target in enumerate(targets, start=1))
    return struct.pack(f"<{len(targets) + 1}I", len(targets), *distances)


def _string(text: bytes) -> bytes:
    return (_NUMBER.pack(len(text)) + text).ljust(_aligned(len(text) + 5, 4), b"\0")
