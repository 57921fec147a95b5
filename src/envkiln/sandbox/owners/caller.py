"""Gives access to a sandboxed process whose system call was intercepted: its arguments, memory and files."""

import ctypes
import errno
import os
import stat
import struct
from typing import NamedTuple

from envkiln.sandbox.kernel.notifications import LIBC, CallQueue, Notification, failure
from envkiln.sandbox.owners.calls import Call, Operand

AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW = 0x1000, -100, 0x100
_OPENAT2, _RESOLVE_BENEATH, _RESOLVE_IN_ROOT = 437, 0x08, 0x10
_LONGEST_PATH = 4096


class Name(NamedTuple):
    start: int
    """A descriptor for the folder that `path` is relative to, or for the file itself if `path` is empty."""
    path: bytes
    follows: bool = True


class Caller:
    def __init__(self, queue: CallQueue, waiting: Notification, call: Call) -> None:
        self.queue, self.waiting, self.call = queue, waiting, call
        self.pid, self.arguments = waiting.pid, waiting.arguments
        self._open: list[int] = []
        self._memory: int | None = None

    def close(self) -> None:
        for descriptor in self._open:
            os.close(descriptor)

    @property
    def memory(self) -> int:
        if self._memory is None:
            self._memory = self._own("mem", os.O_RDWR)
        return self._memory

    def read(self, address: int, size: int) -> bytes:
        """Read `size` bytes of the sandboxed process's memory, or fewer if its mapped memory ends first."""
        try:
            return os.pread(self.memory, size, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None

    def write(self, address: int, data: bytes) -> None:
        memory = self.memory
        # After a signal the caller may have moved on and reused that memory, so write only if it is still waiting.
        if data and self.queue.is_waiting(self.waiting):
            try:
                os.pwrite(memory, data, address)
            except (OSError, OverflowError):
                raise failure(errno.EFAULT) from None

    def name(self, operand: Operand | None = None) -> Name:
        folder, path_at, flags, follows = operand or self.call.operands[0]
        address = 0 if path_at is None else self.arguments[path_at]
        path = self.read(address, _LONGEST_PATH).partition(b"\0")[0] if address else b""
        given = 0 if flags is None else self.arguments[flags]
        if address and not path and not given & AT_EMPTY_PATH:
            raise failure(errno.ENOENT)
        descriptor = AT_FDCWD if folder is None else ctypes.c_int(self.arguments[folder]).value
        start = "root" if path.startswith(b"/") else "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"
        return Name(self._own(start), path, follows and not given & AT_SYMLINK_NOFOLLOW)

    def find(self, name: Name) -> int | None:
        """Return an O_PATH descriptor for the file that a sandboxed system call names, or None if that fails.

        Symlinks can't lead out of the sandbox.
        """
        if not name.path:
            return name.start
        is_absolute = name.path.startswith(b"/")
        flags = os.O_PATH | (0 if name.follows else os.O_NOFOLLOW)
        how = struct.pack("QQQ", flags, 0, _RESOLVE_IN_ROOT if is_absolute else _RESOLVE_BENEATH)
        while (found := LIBC.syscall(_OPENAT2, name.start, name.path, how, ctypes.c_size_t(len(how)))) < 0:
            if ctypes.get_errno() == errno.EXDEV and not is_absolute:
                return self.find_from_the_root(self.path_of(name.start) + b"/" + name.path, follows=name.follows)
            # openat2 returns EAGAIN if anything on the host was renamed during the lookup, so try again.
            if ctypes.get_errno() != errno.EAGAIN:
                return None
        self._open.append(found)
        return int(found)

    def find_from_the_root(self, path: bytes, *, follows: bool = True) -> int | None:
        return self.find(Name(self._own("root"), path, follows)) if path.startswith(b"/") else None

    def folder_of(self, name: Name) -> int | None:
        return self.find(Name(name.start, os.path.dirname(name.path.rstrip(b"/") or b"/")))

    def path_of(self, file: int) -> bytes:
        """Return an open file's path, as the sandbox sees it."""
        return os.readlink(b"/proc/self/fd/%d" % file)

    def is_in_the_image(self, file: int) -> bool:
        """Return whether `file` belongs to the image rather than to a mount.

        In an overlay only folders share one device number, so a file is judged by its parent folder.
        """
        is_a_folder = stat.S_ISDIR(os.fstat(file).st_mode)
        folder = file if is_a_folder else self.find_from_the_root(os.path.dirname(self.path_of(file)))
        return folder is not None and os.fstat(folder).st_dev == os.stat(f"/proc/{self.pid}/root").st_dev

    def _own(self, entry: str, flags: int = os.O_PATH) -> int:
        self._open.append(os.open(f"/proc/{self.pid}/{entry}", flags))
        return self._open[-1]
