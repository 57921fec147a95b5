"""Decompresses a gzip file and reports where its deflate blocks start, since a reader can only begin at those.

No Python binding with wheels for every host offers zlib's Z_BLOCK, so this calls zlib-ng's C functions directly.
"""

import ctypes
from collections.abc import Iterable, Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_ulong, c_void_p
from typing import NamedTuple

from zlib_ng import zlib_ng

from envkiln.base.archives.entry import BadArchive

_GZIP_WINDOW_BITS = 31
_Z_BLOCK, _Z_OK, _Z_STREAM_END, _Z_BUF_ERROR = 5, 0, 1, -5
_UNUSED_BITS, _IN_LAST_BLOCK, _AT_A_BLOCK = 7, 64, 128
"""The bit masks of zlib's `data_type` field."""
_LARGEST_CHUNK = 1 << 18


class BlockStart(NamedTuple):
    packed: int
    """The offset in the gzip file of the block's first whole byte."""
    bits: int
    """The number of bits of the preceding byte that belong to the block."""
    plain: int
    starts_a_member: bool


class _ZngStream(ctypes.Structure):
    _fields_ = (
        *(("next_in", c_char_p), ("avail_in", c_uint32), ("total_in", c_size_t)),
        *(("next_out", c_void_p), ("avail_out", c_uint32), ("total_out", c_size_t)),
        *(("msg", c_char_p), ("state", c_void_p), ("zalloc", c_void_p), ("zfree", c_void_p), ("opaque", c_void_p)),
        *(("data_type", c_int), ("adler", c_uint32), ("reserved", c_ulong)),
    )


def inflated_blocks(chunks: Iterable[bytes]) -> Iterator[BlockStart | bytes]:
    """Decompress a gzip stream. Yield a `BlockStart` for each deflate block, followed by the block's plain bytes."""
    library, stream = ctypes.CDLL(zlib_ng.__file__), _ZngStream()
    output = ctypes.create_string_buffer(_LARGEST_CHUNK)
    if library.zng_inflateInit2(byref(stream), _GZIP_WINDOW_BITS) != _Z_OK:
        raise MemoryError
    given, plain, is_between_members, has_a_block = 0, 0, False, False
    try:
        for chunk in chunks:
            stream.next_in, stream.avail_in, given = chunk, len(chunk), given + len(chunk)
            # Z_BUF_ERROR means that zlib made no progress, and needs the next chunk.
            status = _Z_OK
            while status != _Z_BUF_ERROR and (stream.avail_in or not is_between_members):
                stream.next_out, stream.avail_out = ctypes.addressof(output), _LARGEST_CHUNK
                if (status := library.zng_inflate(byref(stream), _Z_BLOCK)) not in (_Z_OK, _Z_STREAM_END, _Z_BUF_ERROR):
                    raise BadArchive(f"is damaged ({(stream.msg or b'no gzip').decode()})")
                if size := _LARGEST_CHUNK - stream.avail_out:
                    plain += size
                    yield ctypes.string_at(output, size)
                if is_between_members := status == _Z_STREAM_END:
                    library.zng_inflateReset(byref(stream))
                    has_a_block = False
                elif status == _Z_OK and stream.data_type & (_AT_A_BLOCK | _IN_LAST_BLOCK) == _AT_A_BLOCK:
                    yield BlockStart(given - stream.avail_in, stream.data_type & _UNUSED_BITS, plain, not has_a_block)
                    has_a_block = True
        if not is_between_members:
            raise BadArchive("is cut short")
    finally:
        library.zng_inflateEnd(byref(stream))
