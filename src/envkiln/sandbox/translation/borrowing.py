"""Uses ptrace to make a waiting thread run system calls that no other process can make on its behalf.

The thread is traced only for that moment, so a profiler in the sandbox can still attach to it.
"""

import ctypes
import errno
import os
import struct
from contextlib import suppress

from envkiln.sandbox.kernel.notifications import LIBC, MACHINE, CallQueue, Notification, checked, failure
from envkiln.sandbox.translation.calls import number_of

_DETACH, _UNTIL_A_CALL, _GET_REGISTERS, _SET_REGISTERS = 17, 24, 0x4204, 0x4205
_SEIZE, _INTERRUPT, _GET_MASK, _SET_MASK = 0x4206, 0x4207, 0x420A, 0x420B
_OPTIONS = 0x100011
"""The ptrace options TRACESYSGOOD (tell calls from signals), TRACEEXEC (stop at exec) and EXITKILL (die with us)."""
_AT_A_CALL, _IN_A_NEW_PROGRAM = 0x85, 4
_ONLY_OUR_TRACEES = 0x60000000
_GENERAL_REGISTERS = 1
_ALL_BITS = (1 << 64) - 1
# The positions in the register set, and the length of the system call instruction.
if MACHINE == "x86_64":
    _COUNT, _NUMBER, _RESULT, _ADDRESS, _ARGUMENTS, _CALL_LENGTH = 27, 10, 10, 16, (14, 13, 12, 7, 9, 8), 2
else:
    _COUNT, _NUMBER, _RESULT, _ADDRESS, _ARGUMENTS, _CALL_LENGTH = 34, 8, 0, 32, (0, 1, 2, 3, 4, 5), 4
_CALL_TO_RESTART = 15
"""The position of `orig_rax` (x86 only). Unless it is reset, the kernel might restart the interrupted call."""


class ThreadGone(Exception):
    """The exception raised when a sandboxed thread exits or calls exec, so that its system call needs no result."""


class BorrowedThread:
    """A context manager that uses ptrace to take over a thread that is blocked in a system call.

    The thread can then be made to run other calls. On exit, its original call returns `result`.
    """

    def __init__(self, queue: CallQueue, waiting: Notification) -> None:
        self._queue, self._waiting, self._pid = queue, waiting, waiting.pid
        self._is_alive, self._is_replaced, self._signal = True, False, 0
        self._mask = ctypes.create_string_buffer(8)
        self._saved: list[int] = []
        self.result = 0

    def __enter__(self) -> "BorrowedThread":
        self._trace(_SEIZE, 0, _OPTIONS)
        try:
            self._trace(_INTERRUPT)
            # The thread may just have been killed. If so, the wait below reports that.
            with suppress(FileNotFoundError):
                self._queue.answer(self._waiting, -errno.EINTR)
            self._wait()
            self._saved = self._registers()
            self._trace(_GET_MASK, 8, ctypes.addressof(self._mask))
            everything = ctypes.c_uint64(_ALL_BITS)
            self._trace(_SET_MASK, 8, ctypes.addressof(everything))
        except ProcessLookupError:
            self._reap()
            raise ThreadGone from None
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        result = -(error.errno or errno.EIO) if isinstance(error, OSError) else self.result
        try:
            if self._is_alive:
                if not self._is_replaced:
                    self._set({_RESULT: result, _ADDRESS: self._waiting.address})
                self._trace(_SET_MASK, 8, ctypes.addressof(self._mask))
                self._trace(_DETACH)
                if self._signal:
                    os.kill(self._pid, self._signal)
        except ProcessLookupError:
            self._reap()
        return isinstance(error, OSError | ThreadGone)

    def call(self, name: str, *arguments: int) -> int:
        values = dict(zip(_ARGUMENTS, arguments, strict=False))
        self._set(values | {_NUMBER: number_of(name, MACHINE), _ADDRESS: self._waiting.address - _CALL_LENGTH})
        # A traced thread stops twice for each call: on entering the kernel and on leaving it.
        stops = 0
        while stops < 2:
            self._trace(_UNTIL_A_CALL)
            stops += self._wait()
        if (result := ctypes.c_long(self._registers()[_RESULT]).value) < 0:
            raise failure(-result)
        return result

    def _wait(self) -> bool:
        """Wait for the thread to stop, and return whether it stopped at a system call.

        A thread that calls exec takes over its process's id, so this waits for any tracee.
        """
        self._pid, status = os.waitpid(-1, _ONLY_OUR_TRACEES)
        self._is_alive, self._is_replaced = os.WIFSTOPPED(status), status >> 16 == _IN_A_NEW_PROGRAM
        if self._is_replaced or not self._is_alive:
            raise ThreadGone
        if not status >> 16 and os.WSTOPSIG(status) != _AT_A_CALL:
            self._signal = os.WSTOPSIG(status)
        return os.WSTOPSIG(status) == _AT_A_CALL

    def _reap(self) -> None:
        """Wait for the thread to die. While ptrace is attached, its parent learns of the exit only after that."""
        with suppress(ChildProcessError):
            while os.WIFSTOPPED(os.waitpid(-1, _ONLY_OUR_TRACEES)[1]):
                pass

    def _registers(self) -> list[int]:
        self._transfer(_GET_REGISTERS, registers := (ctypes.c_uint64 * _COUNT)())
        return list(registers)

    def _set(self, changes: dict[int, int]) -> None:
        changes |= {_CALL_TO_RESTART: -1} if MACHINE == "x86_64" else {}
        values = (changes.get(position, value) & _ALL_BITS for position, value in enumerate(self._saved))
        self._transfer(_SET_REGISTERS, (ctypes.c_uint64 * _COUNT)(*values))

    def _transfer(self, request: int, registers: ctypes.Array[ctypes.c_uint64]) -> None:
        vector = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(registers), ctypes.sizeof(registers)))
        self._trace(request, _GENERAL_REGISTERS, ctypes.addressof(vector))

    def _trace(self, request: int, address: int = 0, data: int = 0) -> None:
        checked(LIBC.ptrace(request, self._pid, ctypes.c_ulong(address), ctypes.c_ulong(data)))
