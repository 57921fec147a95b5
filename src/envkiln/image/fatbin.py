"""Finds the GPU code in a CUDA binary, in one pass over its bytes.

NVIDIA does not document the format. A fat binary is a header followed by entries. Each entry has its own header that
says what it contains, so nothing has to be decompressed. The tests compare this parser with `cuobjdump`.
"""

import struct
from collections.abc import Iterable

from envkiln.cuda.kernels import Kernels, sm_number
from envkiln.image import elf

SECTION = ".nv_fatbin"

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")
_PTX, _MACHINE_CODE = 1, 2
_FOR_ONE_GPU, _FOR_ONE_FAMILY = 0x100000, 0x200000
_LARGEST_PLACEHOLDER = 4096
_PLACEHOLDER = -1
"""A made-up entry kind for machine code that contains no function, which nvcc's link step leaves behind."""


class FatbinScanner:
    """A scanner that finds the fat binaries in a file, which is fed to it in chunks of any size."""

    def __init__(self) -> None:
        self._found: dict[int, set[tuple[int, str]]] = {}
        self._targets: set[tuple[int, str]] = set()
        self._pending = b""
        self._fed = 0
        self._next = 0
        """The file offset at which to look for the next header."""
        self._start = self._end = 0
        """The start and end offsets of the fat binary that is being read."""

    @property
    def is_inside(self) -> bool:
        """Return whether the last chunk ended inside a fat binary."""
        return self._fed < self._end

    def feed(self, chunk: bytes) -> None:
        self._fed += len(chunk)
        if self._next >= self._fed:
            return
        data = self._pending + chunk
        base = self._fed - len(data)
        while self._entry(data, base) if self._next < self._end else self._header(data, base):
            pass
        self._pending = data[self._next - base :]

    def kernels(self, within: range | None = None) -> Kernels | None:
        """Return the GPU targets of the complete fat binaries, or only of those that start in the range `within`."""
        whole = dict(self._found)
        if self._fed < self._end:
            whole.pop(self._start, None)
        found = {target for start, targets in whole.items() if within is None or start in within for target in targets}
        code = _sorted({name for kind, name in found if kind in (_MACHINE_CODE, _PLACEHOLDER)})
        ptx = _sorted(name for kind, name in found if kind == _PTX)
        has_functions = not code or any(kind == _MACHINE_CODE for kind, _ in found)
        return Kernels(code, ptx, has_functions) if code or ptx else None

    def _header(self, data: bytes, base: int) -> bool:
        at = data.find(_MAGIC, self._next - base)
        if at < 0 or at + _HEADER.size > len(data):
            self._next = max(self._next, self._fed - _HEADER.size)
            return False
        self._start, self._next = base + at, base + at + _HEADER.size
        self._end = self._next + _HEADER.unpack_from(data, at)[0]
        self._targets = set()
        return True

    def _entry(self, data: bytes, base: int) -> bool:
        if self._next + _ENTRY.size > self._fed:
            return False
        kind, header_size, size, number, flags = _ENTRY.unpack_from(data, self._next - base)
        if not _ENTRY.size <= header_size < 1 << 20 or self._next + header_size + size > self._end:
            # The magic number was a false match, as in a program that parses fat binaries itself.
            self._end = self._next
            return True
        if kind == _MACHINE_CODE and header_size + size <= _LARGEST_PLACEHOLDER:
            if len(payload := data[(at := self._next - base + header_size) : at + size]) < size:
                return False
            # Each function has its own .text section. A compressed payload is assumed to contain functions.
            kind = _PLACEHOLDER if payload.startswith(elf.MAGIC) and b".text." not in payload else kind
        suffix = "a" if flags & _FOR_ONE_GPU else "f" if flags & _FOR_ONE_FAMILY and kind == _PTX else ""
        self._targets.add((kind, f"{number}{suffix}"))
        self._next += header_size + size
        if self._next == self._end:
            self._found[self._start] = self._targets
        return True


def _sorted(targets: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(targets, key=lambda target: (sm_number(target), target)))
