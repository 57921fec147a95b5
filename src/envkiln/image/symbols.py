"""Reads the dynamic symbols that a 64-bit, little-endian ELF file imports and exports.

A library may export half a million symbols, so those are stored as checksums. A collision can hide a missing symbol,
but never causes a false report.
"""

import struct
from array import array
from dataclasses import dataclass
from zlib import crc32

from envkiln.image.elf import BadElf, ElfReader

_PLTRELSZ, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ, _STRSZ, _JMPREL = 2, 4, 5, 6, 7, 8, 10, 23
_BIND_NOW, _FLAGS, _FLAGS_1, _GNU_HASH, _VERSYM = 24, 30, 0x6FFFFFFB, 0x6FFFFEF5, 0x6FFFFFF0
_LOCAL, _WEAK, _HIDDEN = 0, 2, 0x8000
_SYMBOL = struct.Struct("<IBxH16x")
_LARGEST_TABLE = 256 << 20


@dataclass(frozen=True, slots=True)
class Symbols:
    at_load: str = ""
    """The non-weak symbols that must resolve when the file is loaded, one per line, as NAME or NAME@VERSION.
    """
    at_first_call: str = ""
    """The functions that a program resolves only on first call, in the same form. Python resolves these on import."""
    offered: bytes = b""
    """The exported symbols, as a packed array of the checksums that `keys_for` computes."""

    @property
    def needed(self) -> list[str]:
        return [*self.at_load.splitlines(), *self.at_first_call.splitlines()]

    @property
    def keys(self) -> memoryview:
        return memoryview(self.offered).cast("I")


def keys_for(needed: str) -> tuple[int, int]:
    """Return the checksums of NAME and NAME@VERSION for an imported symbol. An export with either one satisfies it."""
    name, _, version = needed.encode(errors="surrogateescape").partition(b"@")
    return (plain := crc32(name)), crc32(b"@" + version, plain)


def read_symbols(reader: ElfReader) -> Symbols | None:
    tags = dict(reader.tags())
    if not reader.is_64_bit_little_endian or not {_SYMTAB, _STRTAB, _STRSZ} <= tags.keys():
        return None
    eager, lazy = (_relocated_symbols(reader, tags, *table) for table in ((_RELA, _RELASZ), (_JMPREL, _PLTRELSZ)))
    if _BIND_NOW in tags or tags.get(_FLAGS, 0) & 8 or tags.get(_FLAGS_1, 0) & 1:
        eager |= lazy
    count = max(_symbol_count(reader, tags), max(eager | lazy, default=0) + 1)
    table, names = _table(reader, tags[_SYMTAB], count * _SYMBOL.size), _table(reader, tags[_STRTAB], tags[_STRSZ])
    numbers = array("H", _table(reader, tags[_VERSYM], count * 2) if _VERSYM in tags else bytes(count * 2))
    versions = {number: f"@{name}".encode() for number, name in reader.version_names().items()}
    at_load: list[bytes] = []
    at_first_call: list[bytes] = []
    offered = array("I")
    for index, (start, info, section) in enumerate(_SYMBOL.iter_unpack(table)):
        if (binding := info >> 4) == _LOCAL:
            continue
        name, version = names[start : names.find(0, start)], versions.get(numbers[index] & ~_HIDDEN)
        if section:
            plain = crc32(name)
            offered.append(crc32(version, plain) if version else plain)
            # A reference without a version binds to the default version, or else to the oldest.
            if version and (not numbers[index] & _HIDDEN or numbers[index] == _HIDDEN | 2):
                offered.append(crc32(b"@", plain))
        elif binding != _WEAK and (index in eager or index in lazy):
            (at_load if index in eager else at_first_call).append(name + (version or b""))
    needed, called = (b"\n".join(found).decode(errors="replace") for found in (at_load, at_first_call))
    return Symbols(needed, called, offered.tobytes())


def _relocated_symbols(reader: ElfReader, tags: dict[int, int], address: int, size: int) -> set[int]:
    """Return the indexes of the symbols in a relocation table. The loader looks up only those symbols."""
    rows = _table(reader, tags[address], tags.get(size, 0) // 24 * 24) if address in tags else b""
    return set(array("I", rows)[3::6])


def _symbol_count(reader: ElfReader, tags: dict[int, int]) -> int:
    """Return the number of dynamic symbols, which is recorded only in the hash table."""
    if _HASH in tags:
        return array("I", _table(reader, tags[_HASH], 8))[1]
    if _GNU_HASH not in tags:
        return 0
    buckets, first, filters, _ = array("I", _table(reader, tags[_GNU_HASH], 16))
    start = tags[_GNU_HASH] + 16 + filters * 8
    if (last := max(array("I", _table(reader, start, buckets * 4)), default=0)) < first:
        return 0
    chain = reader.at(start + (buckets + last - first) * 4, 4096)[::4]
    return last + 1 + next((place for place, byte in enumerate(chain) if byte & 1), 0)


def _table(reader: ElfReader, address: int, size: int) -> bytes:
    if size > _LARGEST_TABLE or len(data := reader.at(address, size)) < size:
        raise BadElf("has a symbol table that points outside the file")
    return data
