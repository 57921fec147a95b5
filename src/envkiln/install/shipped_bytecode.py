"""Reuses the .pyc files that come with a conda package, when they are as good as freshly compiled ones."""

import struct

from envkiln.base.archives.entry import EPOCH
from envkiln.base.archives.untar import Member

_HEADER = struct.Struct("<4sIII")
"""The .pyc header (PEP 552): the magic number, flags, and either the source's timestamp and size or its hash."""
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
        """Return the package's .pyc for `source`, with its timestamp set to the image's. Return None if it is stale or
        missing.
        """
        compiled = self._compiled.pop(bytecode_path(source, self._series), b"")
        if len(compiled) <= _HEADER.size or source not in self._sources or self._series == "3.6":
            return None
        magic, flags, date, size = _HEADER.unpack_from(compiled)
        if flags == _BY_DATE and (date, size) == self._sources[source]:
            return _HEADER.pack(magic, flags, EPOCH, size) + compiled[_HEADER.size :]
        return compiled if flags == _BY_CHECKED_HASH else None
