"""A decompressed stream that is read front to back, and stored nowhere."""

from collections.abc import Callable, Iterator

from envkiln.base.archives.entry import BadArchive


class Tape:
    def __init__(self, play: Callable[[], Iterator[bytes]]) -> None:
        self._play, self._chunks = play, play()
        self._chunk, self._start = b"", 0

    def read(self, offset: int, size: int) -> bytes:
        """Less only at the end."""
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
            raise BadArchive("is cut short")

    def play_out(self) -> None:
        """A compressed stream's checksum is at its end."""
        for _ in self._chunks:
            pass

    def _pieces(self, offset: int, size: int) -> Iterator[bytes]:
        end = offset + size
        while offset < end:
            if offset < self._start:
                # Dear and rare. A second tape leaves this one where it is.
                yield from Tape(self._play)._pieces(offset, end - offset)
                return
            if piece := self._chunk[offset - self._start : end - self._start]:
                offset += len(piece)
                yield piece
            elif (chunk := next(self._chunks, None)) is None:
                return
            else:
                self._chunk, self._start = chunk, self._start + len(self._chunk)
