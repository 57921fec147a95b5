"""Reads a decompressed stream by offset without storing it. Reading forwards is cheap, and going back starts over."""

from collections.abc import Callable, Iterator

from envkiln.base.archives.entry import BadArchive


class Tape:
    def __init__(self, play: Callable[[], Iterator[bytes]]) -> None:
        self._play, self._chunks = play, play()
        self._chunk, self._start = b"", 0

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`, or fewer if the stream ends first."""
        if 0 <= (at := offset - self._start) <= len(self._chunk) - size:
            return self._chunk[at : at + size]
        return b"".join(self._pieces(offset, size))

    def chunks(self, offset: int, size: int) -> Iterator[bytes]:
        if 0 <= (at := offset - self._start) <= len(self._chunk) - size:
            yield self._chunk[at : at + size]
            return
        for piece in self._pieces(offset, size):
            size -= len(piece)
            yield piece
        if size:
            raise BadArchive("is truncated")

    def drain(self) -> None:
        """Read the rest of the stream, so that the decompressor verifies the checksum at its end."""
        for _ in self._chunks:
            pass

    def _pieces(self, offset: int, size: int) -> Iterator[bytes]:
        end = offset + size
        while offset < end:
            if offset < self._start:
                # Going back means decompressing from the start, which is expensive but rare. Use a second tape, so that
                # this one keeps its position.
                yield from Tape(self._play)._pieces(offset, end - offset)
                return
            if piece := self._chunk[offset - self._start : end - self._start]:
                offset += len(piece)
                yield piece
            elif (chunk := next(self._chunks, None)) is None:
                return
            else:
                self._chunk, self._start = chunk, self._start + len(self._chunk)
