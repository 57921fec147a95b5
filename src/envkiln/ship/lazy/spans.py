"""Cuts a layer into the spans that a node fetches one by one.

A node fetches a whole span for any byte of it, and each span adds 32 kB to the index, which it fetches first. So spans
follow the edges of what a start reads, and grow with their distance from it.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envkiln.base.archives.entry import Span
from envkiln.base.archives.spool import Spool
from envkiln.ship.lazy.deflate_blocks import BlockStart

WINDOW = 32 << 10
"""How far deflate may refer back."""

_READ_AROUND = 96 << 10
"""The kernel reads about this much on either side of a page that a program touches."""
_LOOK_AHEAD = 3 * _READ_AROUND
"""A block is judged only when the files this far after it are known."""
_SHORTEST_GAP = 2 * WINDOW
"""A shorter stretch that no start reads is cheaper to fetch than to cut out."""
_NEAR_A_READ, _WITHIN_A_READ, _FAR_FROM_READS = 512 << 10, 4 << 20, 16 << 20
_WITH_NOTHING_KNOWN = 1 << 20
"""These are the compressed sizes at which a span ends."""


class Checkpoint(NamedTuple):
    start: BlockStart
    window: Span
    """The bytes before it, which deflate may refer to. It is empty at the start of a gzip member."""


class SpanCutter:
    def __init__(self, spool: Spool, *, knows_reads: bool) -> None:
        self.checkpoints: list[Checkpoint] = []
        self.plain_size = 0
        self._spool, self._knows_reads = spool, knows_reads
        self._read_starts: list[int] = []
        self._read_ends: list[int] = []
        self._is_in_a_read, self._distance_at_the_cut = False, 0

    def note_read(self, start: int, end: int) -> None:
        """A start reads these bytes of the tar stream. They come in order."""
        self._read_starts.append(start - _READ_AROUND)
        self._read_ends.append(end + _READ_AROUND)

    def passing(self, blocks: Iterable[BlockStart | bytes]) -> Iterator[bytes]:
        """Yield the tar stream, and choose the checkpoints in it."""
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
        # Before 0.14, SOCI gives zeros for all that follows a member's end within a span.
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
