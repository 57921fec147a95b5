"""The .pyc files that a conda package brings, where they are as good as those that we would compile."""

import struct

from envkiln.base.archives.entry import EPOCH
from envkiln.base.archives.untar import Member

_HEADER = struct.Struct("<4sIII")
"""PEP 552: the magic number, flags, and then the source's date and size or its hash."""
_BY_DATE, _BY_CHECKED_HASH = 0, 3


def bytecode_path(source: str, series: str) -> str:
    folder, _, name = source.removesuffix(".py").rpartition("/")
    return f"{folder}/__pycache__/{name}.cpython-{series.replace('.', '')}.pyc"


class ShippedBytecode:
    def __init__(self, series: str) -> None:
        self._series, self._ending = series, bytecode_path("", series).rpartition("/")[2]
        self._compiled: dict[str, bytes] = {}
        self._sources: dict[str, tuple[int | None, int]] = {}

    def see(self, member: Member) -> None:
        if not member.path.startswith(("lib/python", "site-packages/")):
            return
        if member.entry.kind == "file" and member.path.endswith(self._ending):
            self._compiled[member.path] = member.entry.read()
        elif member.path.endswith(".py"):
            self._sources[member.path] = member.seconds, member.entry.size

    def take(self, source: str) -> bytes | None:
        """With our files' date. None unless Python would have used it for the source as the package has it."""
        compiled = self._compiled.pop(bytecode_path(source, self._series), b"")
        if len(compiled) <= _HEADER.size or source not in self._sources or self._series == "3.6":
            return None
        magic, flags, date, size = _HEADER.unpack_from(compiled)
        if flags == _BY_DATE and (date, size) == self._sources[source]:
            return _HEADER.pack(magic, flags, EPOCH, size) + compiled[_HEADER.size :]
        return compiled if flags == _BY_CHECKED_HASH else None
