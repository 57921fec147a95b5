"""Splits a layer into spans, which are the pieces that a node fetches on demand.

A node fetches a whole span to read any byte of it, and each span adds 32 kB to the index, which the node fetches first.
So spans begin and end around the bytes that a container reads at startup, and get longer further from those bytes.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envkiln.base.archives.entry import Span
from envkiln.base.archives.spool import Spool
from envkiln.ship.lazy.deflate_blocks import BlockStart

WINDOW = 32 << 10
"""The furthest that deflate can refer back, in bytes."""

_READ_AROUND = 96 << 10
"""The approximate number of bytes that the kernel reads on each side of a page that a program touches."""
_LOOK_AHEAD = 3 * _READ_AROUND
"""The number of bytes to read past a deflate block before deciding whether a SOCI span starts at that block."""
_SHORTEST_GAP = 2 * WINDOW
"""The fewest bytes between two start-up reads that get a SOCI span of their own.

Fetching a shorter gap costs less than indexing it.
"""
_NEAR_A_READ, _WITHIN_A_READ, _FAR_FROM_READS = 512 << 10, 4 << 20, 16 << 20
_WITH_NOTHING_KNOWN = 1 << 20
"""The length of a SOCI span, in compressed bytes, when it is unknown what the container reads at start-up."""


class Checkpoint(NamedTuple):
    start: BlockStart
    window: Span
    """The plain bytes before the checkpoint, which deflate may refer to. Empty at the start of a gzip member."""


class SpanCutter:
    def __init__(self, spool: Spool, *, knows_reads: bool) -> None:
        self.checkpoints: list[Checkpoint] = []
        self.plain_size = 0
        self._spool, self._knows_reads = spool, knows_reads
        self._read_starts: list[int] = []
        self._read_ends: list[int] = []
        self._is_in_a_read, self._distance_at_the_cut = False, 0

    def note_read(self, start: int, end: int) -> None:
        """Record that the container reads this range of the tar stream at startup. Ranges must be given in order."""
        self._read_starts.append(start - _READ_AROUND)
        self._read_ends.append(end + _READ_AROUND)

    def passing(self, blocks: Iterable[BlockStart | bytes]) -> Iterator[bytes]:
        """Yield a layer's uncompressed bytes, and meanwhile choose the deflate blocks at which SOCI's spans start."""
        waiting, recent = deque[tuple[BlockStart, bytes]](), b""
        for item in blocks:
            if isinstance(item, BlockStart):
                waiting.append((item, b"" if item.starts_a_member else recent))
                while len(waiting) > 1 and waiting[1][0].plain < self.plain_size - _LOOK_AHEAD:
                    self._judge(*waiting.popleft(), end=waiting[0][0].plain)
                continue
            recent = item[-WINDOW:] if len(item) >= WINDOW else (recent + item)[-WINDOW:]
            self.plain_size += len(item)
            yield item
        while waiting:
            self._judge(*waiting.popleft(), end=waiting[0][0].plain if waiting else self.plain_size)

    def _judge(self, start: BlockStart, window: bytes, end: int) -> None:
        distance = self._distance_to_a_read(start.plain, end)
        was_in_a_read, self._is_in_a_read = self._is_in_a_read, not distance
        # Before 0.14, SOCI returns zeros after a gzip member ends within a span, so every member starts a new span.
        if not start.starts_a_member:
            last = self.checkpoints[-1].start
            length = start.packed - last.packed
            if was_in_a_read == self._is_in_a_read:
                if length < self._longest_span(min(distance, self._distance_at_the_cut)):
                    return
            elif self._is_in_a_read and length < _SHORTEST_GAP:
                if not last.starts_a_member:
                    self.checkpoints.pop()
                self._distance_at_the_cut = 0
                return
        self._distance_at_the_cut = distance
        self.checkpoints.append(Checkpoint(start, self._spool.add([window])))

    def _longest_span(self, distance: int) -> int:
        if not self._knows_reads:
            return _WITH_NOTHING_KNOWN
        return min(max(distance, _NEAR_A_READ), _FAR_FROM_READS) if distance else _WITHIN_A_READ

    def _distance_to_a_read(self, start: int, end: int) -> int:
        after = bisect_right(self._read_ends, start)
        behind = start - self._read_ends[after - 1] + 1 if after else _FAR_FROM_READS
        ahead = self._read_starts[after] - end + 1 if after < len(self._read_starts) else _FAR_FROM_READS
        return max(0, min(behind, ahead))
