"""The memory layouts of the kernel's `struct stat` and `struct statx`."""

import ctypes
from typing import NamedTuple

from envkiln.sandbox.kernel.notifications import LIBC, MACHINE, checked
from envkiln.sandbox.owners.caller import AT_EMPTY_PATH, Caller
from envkiln.sandbox.owners.calls import FOR_EVERYONE

_NEWFSTATAT, _STATX = (getattr(FOR_EVERYONE[name], MACHINE) for name in ("newfstatat", "statx"))


class Structure(NamedTuple):
    size: int
    owner: int
    """The byte offset of the uid. The gid comes directly after it."""
    inode: int

    def of(self, file: int, caller: Caller) -> ctypes.Array[ctypes.c_char]:
        buffer = ctypes.create_string_buffer(self.size)
        if self is STATX:
            checked(LIBC.syscall(_STATX, file, b"", AT_EMPTY_PATH, ctypes.c_uint(caller.arguments[3]), buffer))
        else:
            checked(LIBC.syscall(_NEWFSTATAT, file, b"", buffer, AT_EMPTY_PATH))
        return buffer


STAT = Structure(144, 28, 8) if MACHINE == "x86_64" else Structure(128, 24, 8)
STATX = Structure(256, 20, 32)
