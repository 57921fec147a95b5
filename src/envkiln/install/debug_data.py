"""Removes the DWARF sections from a program or shared library, but keeps its symbols for profilers and backtraces.

binutils' `strip` is not used, since it would have to be pinned for each pair of host and target.
"""

import struct
from typing import NamedTuple

_LITTLE_ENDIAN_64 = b"\x7fELF\2\1"
_HEADER = struct.Struct("<16xH14xQQ6xHHHHH")
_SECTIONS_AT = struct.Struct("<Q"), 40
_SEGMENT = struct.Struct("<8xQ16xQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_EXEC, _DYN, _NOBITS, _ALLOC = 2, 3, 8, 2


class _SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def without_debug_data(data: bytes) -> bytes:
    """Return an ELF file's bytes without debug sections. Other or malformed data is returned unchanged."""
    try:
        return _stripped(data) if data.startswith(_LITTLE_ENDIAN_64) else data
    except (struct.error, IndexError, OverflowError):
        return data


def _stripped(data: bytes) -> bytes:
    """Remove the debug sections without moving mapped bytes or renumbering sections, so nothing else needs fixing."""
    kind, segments_at, sections_at, segment_size, segments, section_size, count, names = _HEADER.unpack_from(data)
    if kind not in (_EXEC, _DYN) or section_size != _SECTION.size:
        return data
    sections = [_SectionHeader(*_SECTION.unpack_from(data, sections_at + n * section_size)) for n in range(count)]
    debug = [
        one
        for one in sections
        if one.kind != _NOBITS
        and not one.flags & _ALLOC
        and data.startswith(b".debug_", sections[names].offset + one.name)
    ]
    if not debug or any(one.offset + one.size > len(data) for one in debug):
        return data
    ends = (sum(_SEGMENT.unpack_from(data, segments_at + n * segment_size)) for n in range(segments))
    mapped = max([segments_at + segments * segment_size, *ends])
    result = bytearray(data[:mapped])
    for number, section in enumerate(sections):
        start, end = section.offset, section.offset + section.size
        if section in debug:
            # patchelf puts a segment at the end of the file. Debug data before it can't be cut out, so zero it.
            result[start : min(end, mapped)] = bytes(max(0, min(end, mapped) - start))
            sections[number] = section._replace(kind=_NOBITS, flags=0, offset=min(start, mapped), size=0)
        elif section.kind != _NOBITS and end > mapped:
            sections[number] = section._replace(offset=_append(result, data[start:end], section.alignment))
    table = b"".join(_SECTION.pack(*section) for section in sections)
    _SECTIONS_AT[0].pack_into(result, _SECTIONS_AT[1], _append(result, table, 8))
    return bytes(result)


def _append(to: bytearray, data: bytes, alignment: int) -> int:
    """Append `data` at the given alignment, and return the offset at which it starts."""
    to += bytes(-len(to) % min(max(alignment, 1), 4096))
    to += data
    return len(to) - len(data)
