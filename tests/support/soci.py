"""Reads a SOCI table of contents with the FlatBuffers library, and a layer through it as SOCI 0.4 does."""

import ctypes
import hashlib
import struct
from bisect import bisect_right
from ctypes import byref

from flatbuffers import number_types, table
from zlib_ng import zlib_ng

from envkiln.ship.lazy.deflate_blocks import _ZngStream

_CHECKPOINT = struct.Struct("<qqB32768s")


class _Fields(table.Table):
    """Fields go by their number in SOCI's schema."""

    def place(self, number):
        return self.Offset(4 + 2 * number)

    def text(self, number):
        return self.String(self.Pos + self.place(number)).decode(errors="surrogateescape")

    def number(self, number, kind=number_types.Int64Flags):
        return self.Get(kind, self.Pos + self.place(number))

    def table(self, number):
        return _Fields(self.Bytes, self.Indirect(self.Pos + self.place(number)))

    def items(self, number):
        start = self.Vector(self.place(number))
        return range(start, start + 4 * self.VectorLen(self.place(number)), 4)


class LazyLayer:
    def __init__(self, ztoc, layer):
        root = _Fields(ztoc, int.from_bytes(ztoc[:4], "little"))
        assert (root.text(0), root.number(2)) == ("0.9", len(layer))
        self._layer, self._plain_size, self._spans, self.fetched = layer, root.number(3), {}, 0
        entries = [_Fields(ztoc, root.Indirect(at)) for at in root.table(4).items(0)]
        self.entries = {entry.text(0): entry for entry in entries}
        compression = root.table(5)
        self._digests = [compression.String(at).decode() for at in compression.items(2)]
        start, size = compression.Vector(compression.place(3)), compression.VectorLen(compression.place(3))
        self.checkpoints = list(_CHECKPOINT.iter_unpack(ztoc[start + 12 : start + size]))
        counts = struct.unpack_from("<i", ztoc, start)[0], compression.number(1, number_types.Int32Flags) + 1
        assert {*counts, len(self._digests)} == {len(self.checkpoints)}

    def described(self, name):
        """Its type, link target, mode, owner and date."""
        entry = self.entries[name]
        owner = (entry.number(number, number_types.Uint32Flags) for number in (6, 7))
        return entry.text(1), entry.text(4), entry.number(5), *owner, entry.text(10)

    def read(self, name, start=0, end=None):
        offset, size = self.entries[name].number(2), self.entries[name].number(3)
        start, end = offset + start, offset + (size if end is None else end)
        first, last = (bisect_right(self.checkpoints, at, key=lambda one: one[1]) - 1 for at in (start, end))
        return b"".join(map(self._span, range(first, last + 1)))[start - self.checkpoints[first][1] :][: end - start]

    def _span(self, number):
        if number not in self._spans:
            packed, plain, bits, window = self.checkpoints[number]
            packed_end, plain_end, *_ = [*self.checkpoints, (len(self._layer), self._plain_size)][number + 1]
            data = self._layer[packed - bool(bits) : packed_end]
            assert self._digests[number] == f"sha256:{hashlib.sha256(data).hexdigest()}"
            self.fetched += len(data)
            self._spans[number] = _inflated(data, bits, window, plain_end - plain)
        return self._spans[number]


def _inflated(data, bits, window, size):
    """It stops at the end of a gzip member, and leaves zeros after that."""
    library, stream, output = ctypes.CDLL(zlib_ng.__file__), _ZngStream(), ctypes.create_string_buffer(size)
    library.zng_inflateInit2(byref(stream), -15)
    if bits:
        library.zng_inflatePrime(byref(stream), bits, data[0] >> (8 - bits))
        data = data[1:]
    library.zng_inflateSetDictionary(byref(stream), window, len(window))
    stream.next_in, stream.avail_in = data, len(data)
    stream.next_out, stream.avail_out = ctypes.addressof(output), size
    assert not size or library.zng_inflate(byref(stream), 0) in (0, 1), stream.msg
    library.zng_inflateEnd(byref(stream))
    return output.raw
