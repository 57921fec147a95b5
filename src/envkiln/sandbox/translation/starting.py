"""Handles `execve` and `chdir`, the two system calls that no other process can make for a sandboxed thread."""

import errno
import os
import struct

from envkiln.sandbox.kernel.notifications import failure
from envkiln.sandbox.owners.caller import Name
from envkiln.sandbox.translation.borrowing import BorrowedThread
from envkiln.sandbox.translation.guest import ANSWERED, Guest
from envkiln.sandbox.translation.programs import Program, Programs

_MOST_INTERPRETERS = 5
_READ_AND_WRITE, _PRIVATE_MEMORY = 3, 0x22
_POINTER = struct.Struct("Q")


class StartingCalls:
    def __init__(self, programs: Programs, password: int) -> None:
        self._programs, self._password = programs, password

    def enter(self, guest: Guest) -> int:
        if (place := guest.place()).is_nameless:
            raise failure(errno.ENOENT)
        # The "/." makes a folder that can't be entered fail here, where the supervisor can still grant root's access.
        folder = guest.hold(place._replace(host=place.host + b"/."), os.O_RDONLY)
        theirs = guest.queue.give(guest.waiting, folder, closes_on_exec=True)
        with BorrowedThread(guest.queue, guest.waiting) as thread:
            try:
                thread.call("fchdir", theirs)
            finally:
                thread.call("close", theirs)
        return ANSWERED

    def execute(self, guest: Guest) -> int:
        name, operand = guest.name(), guest.call.operands[0]
        title = os.path.basename(name.path) or b"program"
        program, in_front = self._program(guest, name, title)
        folder = guest.keep(os.open(program.folder, os.O_RDONLY))
        theirs, memory = guest.queue.give(guest.waiting, folder, closes_on_exec=True), guest.memory
        arguments, title_at = guest.value(), guest.arguments[operand.path or 0] + len(name.path) - len(title)
        kept = self._pointers(guest, arguments)[bool(in_front) :] if in_front or not name.path else None
        with BorrowedThread(guest.queue, guest.waiting) as thread:
            try:
                if kept is not None:
                    # The caller's stack may be too small for the new arguments, so map fresh memory for them.
                    size = len(_laid_out(0, title, in_front, kept)[0])
                    arguments = thread.call("mmap", 0, size, _READ_AND_WRITE, _PRIVATE_MEMORY, -1, 0)
                    data, title_at = _laid_out(arguments, title, in_front, kept)
                    os.pwrite(memory, data, arguments)
                thread.call("execveat", theirs, title_at, arguments, guest.value(1), 0, self._password)
            except OSError:
                thread.call("close", theirs)
                raise
        return ANSWERED

    def _program(self, guest: Guest, name: Name, title: bytes) -> tuple[Program, list[bytes]]:
        """Return the binary to execute, and the arguments that replace argv[0] for a script or an emulated program."""
        place, typed = guest.place(name), name.path
        if guest.call.operands[0].folder is not None and not typed.startswith(b"/"):
            typed = place.path if not place.is_nameless else b"/dev/fd/%d" % guest.arguments[0]
        in_front: list[bytes] = []
        for _ in range(_MOST_INTERPRETERS):
            found = self._programs.prepared(place, title)
            if not isinstance(found, Program):
                in_front, typed = [*found.words, typed, *in_front[1:]], found.words[0]
                place = guest.place(Name(guest.working_folder(), typed))
            elif found.is_emulated:
                first, *rest = in_front or [
                    guest.text(own[0]) if (own := self._pointers(guest, guest.value())) else b""
                ]
                return found, [b"qemu", b"-0", first, place.path, *rest]
            else:
                return found, in_front
        raise failure(errno.ELOOP)

    @staticmethod
    def _pointers(guest: Guest, address: int) -> list[int]:
        found: list[int] = []
        while address and 0 not in found:
            if len(data := guest.read(address + 8 * len(found), 4096)) < 8:
                raise failure(errno.EFAULT)
            found += (pointer for (pointer,) in _POINTER.iter_unpack(data[: len(data) // 8 * 8]))
        return found[: found.index(0)] if found else []


def _laid_out(address: int, title: bytes, words: list[bytes], kept: list[int]) -> tuple[bytes, int]:
    """Return the bytes of an argv array to write at `address` in a process, and the address of `title` within them.

    The array points to the new arguments `words`, then has the existing pointers `kept`. The strings follow it, ending
    with `title`, the name under which the program is executed.
    """
    pointers, next_free = [], address + 8 * (len(words) + len(kept) + 1)
    for word in words:
        pointers.append(next_free)
        next_free += len(word) + 1
    return b"".join(map(_POINTER.pack, [*pointers, *kept, 0])) + b"\0".join([*words, title, b""]), next_free
