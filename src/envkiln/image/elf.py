"""Parses the parts of an ELF file that the dynamic loader uses.

pyelftools is not used because it needs a seekable file, and would take minutes for the thousands of libraries in an
image.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAGIC = b"\x7fELF"
PROCESSORS = {3: "386", 8: "mips", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64"}
"""The OCI architecture name for each `e_machine` value of a CPU. GPU and BPF code have other values."""

Read = Callable[[int, int], bytes]
"""A function that returns the bytes at an offset and a size, both of which are within the file."""

_EXEC, _DYN = 2, 3
_LOAD, _DYNAMIC, _INTERP, _STACK = 1, 2, 3, 0x6474E551
_NEEDED, _STRTAB, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_VERDEF, _VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_BASE_VERSION, _WEAK_VERSION = 1, 2
_LONGEST_TEXT = 4096
_MOST_RECORDS = 4096
_LAYOUTS = {
    1: {"header": "16xHH8xII6xHHHHH", "segment": "III4xI4xI", "section": "I12xII", "tag": "iI"},
    2: {"header": "16xHH12xQQ6xHHHHH", "segment": "IIQQ8xQ", "section": "I20xQQ", "tag": "qQ"},
}


class BadElf(Exception):
    """An error for a damaged ELF file. The message, such as "has no valid ELF header", follows the file's name."""


@dataclass(frozen=True, slots=True)
class Elf:
    """The dynamic linking information of a program or a shared library."""

    machine: int
    interpreter: str = ""
    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    versions_needed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The symbol versions that the file needs from each library, without the weak ones."""
    versions_defined: tuple[str, ...] = ()
    wants_executable_stack: bool = False


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    flags: int


class ElfReader:
    """A parser for ELF files. For any input, each method either returns or raises `BadElf`."""

    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size = read, size
        start = self._bytes(0, 6)
        if not start.startswith(MAGIC) or start[4] not in (1, 2) or start[5] not in (1, 2):
            raise BadElf("has no valid ELF header")
        self._order, self._layout = "<>"[start[5] - 1], _LAYOUTS[start[4]]
        self.is_64_bit_little_endian = start[4:] == b"\2\1"
        self._kind, self.machine, *tables = self._unpack(self._layout["header"], 0)
        self._segments_at, self._sections_at, self._segment_size, self._segment_count = tables[:4]
        self._section_size, self._section_count, self._names_index = tables[4:]

    @property
    def is_loadable(self) -> bool:
        """Return whether this is a program or shared library, and not an object file, a core dump or GPU code."""
        return self._kind in (_EXEC, _DYN) and self.machine in PROCESSORS

    @property
    def has_its_end(self) -> bool:
        """Return whether the section table, which linkers put at the end of the file, is complete."""
        return bool(
            not self._section_count or self._sections_at + self._section_size * self._section_count <= self._size
        )

    def dynamic_range(self) -> range:
        spans = (
            range(segment.offset, segment.offset + segment.size)
            for segment in self._segments()
            if segment.kind == _DYNAMIC
        )
        return next(spans, range(0))

    def sections(self) -> dict[str, range]:
        """Return each section's byte range, by name.

        The result may be empty, since the loader doesn't need sections.
        """
        if not self._section_count or self._names_index >= self._section_count:
            return {}
        rows = self._table("section", self._sections_at, self._section_size, self._section_count)
        names = rows[self._names_index][1]
        return {self._text(names + name): range(offset, offset + size) for name, offset, size in rows}

    def elf(self) -> Elf:
        segments = self._segments()
        if (
            end := max((segment.offset + segment.size for segment in segments if segment.size), default=0)
        ) > self._size:
            raise BadElf(f"is truncated: it has {self._size} bytes of at least {end}")
        interpreter = next(
            (self._text(segment.offset) for segment in segments if segment.kind == _INTERP and segment.size), ""
        )
        pairs = list(self.tags())
        tags = dict(pairs)
        if _STRTAB not in tags:
            return Elf(self.machine, interpreter)
        strings = _offset_of(tags[_STRTAB], segments)

        def text(index: int) -> str:
            return self._text(strings + index)

        def folders(tag: int) -> tuple[str, ...]:
            return tuple(text(tags[tag]).split(":")) if tag in tags else ()

        return Elf(
            self.machine,
            interpreter,
            text(tags[_SONAME]) if _SONAME in tags else "",
            tuple(text(value) for tag, value in pairs if tag == _NEEDED),
            folders(_RPATH),
            folders(_RUNPATH),
            self._versions_needed(_offset_of(tags[_VERNEED], segments), text) if _VERNEED in tags else {},
            self._versions_defined(_offset_of(tags[_VERDEF], segments), text) if _VERDEF in tags else (),
            # Without a GNU_STACK segment, x86 defaults to an executable stack.
            next((bool(one.flags & 1) for one in segments if one.kind == _STACK), self.machine in (3, 62)),
        )

    def at(self, address: int, size: int) -> bytes:
        """Return the bytes at a virtual address. Fewer than `size` are returned if the file ends first."""
        offset = _offset_of(address, self._segments()) if size else 0
        return self._bytes(offset, min(size, self._size - offset)) if size else b""

    def version_names(self) -> dict[int, str]:
        """Return the names of the symbol versions, by the index that symbols use to refer to them."""
        tags, segments, names = dict(self.tags()), self._segments(), dict[int, int]()
        strings = _offset_of(tags[_STRTAB], segments)
        for at, (first,) in self._chain("8xII", _offset_of(tags[_VERNEED], segments)) if _VERNEED in tags else ():
            names |= {number: name for _, (number, name) in self._chain("6xHII", at + first)}
        for at, (number, first) in (
            self._chain("4xH6xII", _offset_of(tags[_VERDEF], segments)) if _VERDEF in tags else ()
        ):
            (names[number],) = self._unpack("I", at + first)
        return {number & 0x7FFF: self._text(strings + name) for number, name in names.items() if number > 1}

    def _segments(self) -> list[_Segment]:
        rows = self._table("segment", self._segments_at, self._segment_size, self._segment_count)
        if self._layout is _LAYOUTS[1]:
            return [_Segment(*row) for row in rows]
        return [_Segment(kind, offset, address, size, flags) for kind, flags, offset, address, size in rows]

    def tags(self) -> Iterator[tuple[int, int]]:
        span, size = self.dynamic_range(), struct.calcsize("<" + self._layout["tag"])
        for tag, value in self._table("tag", span.start, size, min((span.stop - span.start) // size, _MOST_RECORDS)):
            if not tag:
                return
            yield tag, value

    def _versions_needed(self, offset: int, text: Callable[[int], str]) -> dict[str, tuple[str, ...]]:
        needed, total = {}, 0
        for at, (file, first) in self._chain("4xIII", offset):
            rows = [row for _, row in self._chain("4xH2xII", at + first)]
            needed[text(file)] = tuple(text(name) for flags, name in rows if not flags & _WEAK_VERSION)
            if (total := total + len(rows)) > _MOST_RECORDS:
                raise BadElf("has a version table with no end")
        return needed

    def _versions_defined(self, offset: int, text: Callable[[int], str]) -> tuple[str, ...]:
        rows = self._chain("2xH8xII", offset)
        return tuple(text(*self._unpack("I", at + first)) for at, (flags, first) in rows if not flags & _BASE_VERSION)

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, list[int]]]:
        """Yield the offset and fields of each record in a linked list whose last field is the distance to the next."""
        for _ in range(_MOST_RECORDS):
            *fields, step = self._unpack(layout, offset)
            yield offset, fields
            if not step:
                return
            offset += step
        raise BadElf("has a version table with no end")

    def _table(self, name: str, offset: int, row_size: int, count: int) -> list[tuple[Any, ...]]:
        layout = struct.Struct(self._order + self._layout[name])
        if count and not layout.size <= row_size <= 64:
            raise BadElf(f"has a {name} table with rows of {row_size} bytes")
        data = self._bytes(offset, row_size * count) if count else b""
        return [layout.unpack_from(data, row * row_size) for row in range(count)]

    def _unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(self._order + layout, self._bytes(offset, struct.calcsize(self._order + layout)))

    def _text(self, offset: int) -> str:
        data = self._bytes(offset, max(1, min(_LONGEST_TEXT, self._size - offset)))
        return data.partition(b"\0")[0].decode(errors="backslashreplace")

    def _bytes(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise BadElf(f"is truncated: it has {self._size} bytes of at least {offset + size}")
        return self._read(offset, size)


def _offset_of(address: int, segments: list[_Segment]) -> int:
    for segment in segments:
        if segment.kind == _LOAD and 0 <= address - segment.address < segment.size:
            return segment.offset + address - segment.address
    raise BadElf("has a dynamic section that points outside the file")
