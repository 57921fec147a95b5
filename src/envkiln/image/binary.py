"""Reads an ELF file of any size from a stream, using a bounded amount of memory."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from isal import isal_zlib

from envkiln.cuda.kernels import Kernels
from envkiln.cuda.libraries import GpuBinary
from envkiln.image.elf import BadElf, Elf, ElfReader
from envkiln.image.embedded import Embedded, in_binary
from envkiln.image.fatbin import SECTION, FatbinScanner
from envkiln.image.symbols import Symbols, read_symbols

CHUNK = 1 << 20
"""The size of every chunk except the last."""
Chunks = Callable[[int], Iterator[bytes]]
"""A function that yields a file's chunks from an offset on.

The first call is for offset 0. Later calls are expensive, because each decompresses the layer again.
"""

_HEAD, _TAIL = 96, 32
"""The number of chunks kept in memory from the start and from the end of a file.

Linkers put the loader's tables first and the section table last, and patchelf moves tables to the end.
"""
_USES_NUMPY = b"module compiled against ABI version 0x%x"
_KNOWS_NUMPY_2 = b"numpy._core._multiarray_umath"
"""A string that shows that an extension module was compiled with NumPy 2's C headers.

`_USES_NUMPY` appears with every version. Rust's bindings work with both NumPy 1 and 2, and don't match that string
because their message lacks the `%x`.
"""
_STARTS_MODULE = b"PyInit_"
_TEXTS = (_USES_NUMPY, _KNOWS_NUMPY_2, _STARTS_MODULE)
_NVIDIA_SONAME = re.compile(rb"[^\w ](lib(?:cu|nv|nccl|npp)\w{0,40}\.so(?:\.\d+)+)\0")
"""A pattern for an NVIDIA soname as a whole string or the end of a path. After a space it is only part of a message."""


@dataclass(frozen=True, slots=True)
class Binary:
    elf: Elf
    checksum: int
    kernels: Kernels | None = None
    is_for_numpy_1: bool = False
    is_python_module: bool = False
    has_its_end: bool = True
    """Whether the file is complete. If not, it was truncated after the parts that the loader reads."""
    symbols: Symbols | None = None
    """The dynamic symbols, or None if they can't be read."""
    embedded: tuple[Embedded, ...] = ()
    nvidia_names: tuple[str, ...] = ()
    """The NVIDIA-like sonames among the binary's strings, except its own and those that it links to."""

    def as_a_gpu_binary(self, name: str) -> GpuBinary:
        return GpuBinary(name, self.elf.needed, self.nvidia_names, bool(self.kernels), bool(self.elf.runpath))


def read_binary(chunks: Chunks, size: int, *, with_symbols: bool = True) -> Binary | None:
    """Analyse an ELF program or shared library.

    Return None for other ELF files, and raise `BadElf` if it is damaged.
    """
    kept, fatbins = _ChunkCache(chunks), FatbinScanner()
    dynamic, checksum, texts, seam = range(0), 0, set(), b""
    names: set[str] = set()
    for index, chunk in enumerate(chunks(0)):
        kept.chunks[index] = chunk
        if not index:
            if not (reader := ElfReader(kept.read, size)).is_loadable:
                return None
            dynamic = _dynamic_chunks(chunk)
        if (old := index - _TAIL) >= _HEAD and old not in dynamic:
            kept.chunks.pop(old, None)
        checksum = isal_zlib.crc32(chunk, checksum)
        was_inside = fatbins.is_inside
        fatbins.feed(chunk)
        if not (was_inside and fatbins.is_inside):
            seam += chunk[:64]
            names.update(_nvidia_sonames(seam), _nvidia_sonames(chunk))
            texts |= {text for text in _TEXTS if text in chunk or text in seam}
        seam = chunk[-64:]
    elf, kernels = reader.elf(), fatbins.kernels()
    # Count only fat binaries in .nv_fatbin. Those in other sections are data that the library loads by its own rules.
    with suppress(BadElf):
        if kernels and (sections := reader.sections()):
            kernels = fatbins.kernels(sections.get(SECTION, range(0)))
    is_for_numpy_1 = _USES_NUMPY in texts and _KNOWS_NUMPY_2 not in texts
    symbols = None
    with suppress(BadElf):
        symbols = read_symbols(reader) if with_symbols else None
    is_module, embedded = _STARTS_MODULE in texts, in_binary(kept.read, size)
    named = tuple(sorted(names - {elf.soname, *elf.needed}))
    return Binary(elf, checksum, kernels, is_for_numpy_1, is_module, reader.has_its_end, symbols, embedded, named)


def _nvidia_sonames(data: bytes) -> Iterator[str]:
    """Yield the NVIDIA sonames in the data.

    The slow pattern is only tried near each ".so." that a fast search finds.
    """
    at = data.find(b".so.")
    while at >= 0:
        start = data.rfind(b"lib", max(at - 48, 0), at)
        if start > 0 and (found := _NVIDIA_SONAME.match(data, start - 1)):
            yield found[1].decode()
        at = data.find(b".so.", at + 4)


def _dynamic_chunks(first: bytes) -> range:
    with suppress(BadElf):
        span = ElfReader(lambda offset, size: first[offset : offset + size], len(first)).dynamic_range()
        return range(span.start // CHUNK, span.start // CHUNK + 2)
    return range(0)


class _ChunkCache:
    """A cache of some chunks of a file. A read outside them fetches the chunks from the source again."""

    _MOST_REREADS = 8

    def __init__(self, source: Chunks) -> None:
        self.chunks: dict[int, bytes] = {}
        self._source = source
        self._rereads = 0

    def read(self, offset: int, size: int) -> bytes:
        parts = []
        for index in range(offset // CHUNK, (offset + size - 1) // CHUNK + 1):
            if index not in self.chunks:
                self._reread(index)
            parts.append(self.chunks[index][max(0, offset - index * CHUNK) : offset + size - index * CHUNK])
        return b"".join(parts)

    def _reread(self, first: int) -> None:
        if self._rereads == self._MOST_REREADS:
            raise BadElf("has ELF tables that are too scattered to read")
        self._rereads += 1
        self.chunks.update(zip(range(first, first + _TAIL), self._source(first * CHUNK), strict=False))
