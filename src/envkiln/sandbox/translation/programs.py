"""Makes patched copies of the image's programs, because the kernel looks for the ELF loader in the host's root.

Each copy points to a copy of the image's loader. Only the file's header is redirected to the new path, so the running
program still sees the original one.
"""

import errno
import os
import stat
import struct
from typing import NamedTuple

from envkiln.sandbox.kernel.notifications import MACHINE, failure
from envkiln.sandbox.translation.overlay import copy_content
from envkiln.sandbox.translation.view import FilePlace, RootView

_ELF_64 = b"\x7fELF\x02\x01"
_HEADER, _SEGMENT = struct.Struct("<18xH12xQ16xH6x"), struct.Struct("<IIQQQQQQ")
_NAMES_THE_LOADER = 3
_THIS_MACHINE = 62 if MACHINE == "x86_64" else 183
_LONGEST_FIRST_LINE = 256


class Script(NamedTuple):
    words: list[bytes]
    """The interpreter from the `#!` line, followed by its one argument if there is any."""


class Program(NamedTuple):
    folder: bytes
    is_emulated: bool


class Programs:
    def __init__(self, folder: bytes, emulator: bytes, view: RootView) -> None:
        self._folder, self._emulator, self._view = folder, emulator, view
        self._copies: dict[tuple[object, ...], bytes] = {}

    def prepared(self, place: FilePlace, name: bytes) -> Script | Program:
        """Prepare a file of the sandbox for `execve`: return a script's `#!` line, or a runnable copy of a binary.

        The copy is given as a folder in which it is linked as `name`, which becomes the name of the process.
        """
        status = place.status()
        if not (stat.S_ISREG(status.st_mode) and status.st_mode & 0o111):
            raise failure(errno.EACCES)
        with open(place.host, "rb") as stream:
            if (start := stream.read(_LONGEST_FIRST_LINE)).startswith(b"#!"):
                if not (words := start[2:].partition(b"\n")[0].replace(b"\t", b" ").strip(b" ")):
                    raise failure(errno.ENOEXEC)
                interpreter, _, argument = words.partition(b" ")
                return Script([interpreter, argument.lstrip(b" ")] if argument else [interpreter])
            if not start.startswith(_ELF_64) or len(start) < _HEADER.size:
                raise failure(errno.ENOEXEC)
            if is_emulated := _HEADER.unpack_from(start)[0] != _THIS_MACHINE:
                if not self._emulator:
                    raise failure(errno.ENOEXEC)
                copy = self._copy(FilePlace(b"/qemu", self._emulator, None))
            elif segment := loader_segment(stream.fileno()):
                copy = self._copy(place, self._copy(self._view.resolve(b"/" + segment[0])), segment[1])
            else:
                copy = self._copy(place)
        if not os.path.lexists(link := os.path.dirname(copy) + b"/" + name):
            os.symlink(copy, link)
        return Program(os.path.dirname(copy), is_emulated)

    def _copy(self, place: FilePlace, loader: bytes = b"", segment: int = 0) -> bytes:
        if not stat.S_ISREG((status := place.status()).st_mode):
            raise failure(errno.EACCES)
        # Other builds hard-link the image's files, which changes their ctime. So ignore ctime for those files.
        changed = 0 if place.host.startswith(self._view.overlay.lower + b"/") else status.st_ctime_ns
        key = (place.path, status.st_ino, status.st_size, status.st_mtime_ns, changed, loader)
        if key not in self._copies:
            os.makedirs(folder := b"%s/%d" % (self._folder, len(self._copies)), 0o700, exist_ok=True)
            copy_content(place.host, copy := folder + b"/.program")
            if loader:
                with open(copy, "r+b", buffering=0) as stream:
                    fields = list(_SEGMENT.unpack(os.pread(stream.fileno(), _SEGMENT.size, segment)))
                    fields[2], fields[5] = stream.seek(0, os.SEEK_END), stream.write(loader + b"\0")
                    os.pwrite(stream.fileno(), _SEGMENT.pack(*fields), segment)
            os.chmod(copy, 0o500)
            if not place.is_nameless:
                self._view.alias(copy, place.path)
            self._copies[key] = copy
        return self._copies[key]


def loader_segment(file: int) -> tuple[bytes, int] | None:
    """Return the path of an ELF program's loader and the offset of its PT_INTERP header, or None if it
    has no loader.
    """
    _, table, count = _HEADER.unpack(os.pread(file, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))
    segments = os.pread(file, _SEGMENT.size * count, table)
    if len(segments) != _SEGMENT.size * count:
        raise failure(errno.ENOEXEC)
    for number, (kind, _, offset, _, _, size, _, _) in enumerate(_SEGMENT.iter_unpack(segments)):
        if kind == _NAMES_THE_LOADER:
            return os.pread(file, min(size, 4096), offset).partition(b"\0")[0], table + number * _SEGMENT.size
    return None
