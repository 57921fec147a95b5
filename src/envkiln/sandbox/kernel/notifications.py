"""Wraps seccomp user notification, the kernel interface that lets one process answer another's system calls."""

import _socket
import ctypes
import errno
import fcntl
import os
import struct
from typing import NamedTuple

LIBC = ctypes.CDLL(None, use_errno=True)
MACHINE = os.uname().machine
_SECCOMP = 317 if MACHINE == "x86_64" else 277
_SET_NO_NEW_PRIVILEGES = 38
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_RECEIVE, _SEND, _IS_VALID, _ADD_FILE, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = _WAKE_ON_THIS_CORE = _AT_THIS_NUMBER = 1
_AND_ANSWER = 2
_NOTIFICATION, _RESPONSE, _FILE = struct.Struct("QI4xi4xQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_IGNORED_BY_PYTHON = (13, 25)
"""SIGPIPE and SIGXFSZ. Python ignores them, and the command would inherit that unless they are reset."""


def checked(result: int) -> int:
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def set_option(option: int, value: int) -> None:
    checked(LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def forbid_new_privileges() -> None:
    set_option(_SET_NO_NEW_PRIVILEGES, 1)


def install_supervised_filter(program: bytes, connection: _socket.socket, *, may_repeat: bool) -> None:
    """Install the seccomp filter `program` on this process, and send its listener descriptor over `connection`.

    Before Linux 5.19 a signal can interrupt a call while the supervisor handles it, so that the call is made twice.
    Raise `OSError` on such a kernel unless `may_repeat` is true.
    """
    instructions = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    forbid_new_privileges()
    listener = LIBC.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    if listener < 0 and ctypes.get_errno() == errno.EINVAL:
        if not may_repeat:
            raise OSError("seccomp is too old (Linux 5.19 is needed)")
        listener = LIBC.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER, described)
    checked(listener)
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    os.close(listener)
    for number in _IGNORED_BY_PYTHON:
        LIBC.signal(number, None)


class Notification(NamedTuple):
    identity: int
    pid: int
    """The id of the thread that is blocked in the system call."""
    number: int
    address: int
    """The address of the instruction after the system call."""
    arguments: tuple[int, ...]


class CallQueue:
    """The queue of system calls that wait for the supervisor's answer.

    Its methods raise `FileNotFoundError` if the calling thread was killed or interrupted in the meantime.
    """

    def __init__(self, listener: int) -> None:
        self._listener = listener
        LIBC.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(_WAKE_ON_THIS_CORE))

    @classmethod
    def sent_over(cls, connection: _socket.socket) -> "CallQueue | None":
        """Receive a queue's descriptor over `connection`. Return None if the sender exited without sending one."""
        passed = connection.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        return cls(struct.unpack("i", passed[0][2])[0]) if passed else None

    def receive(self) -> Notification:
        fcntl.ioctl(self._listener, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
        fields = _NOTIFICATION.unpack(buffer)
        return Notification(fields[0], fields[1], fields[2], fields[3], fields[4:])

    def is_waiting(self, call: Notification) -> bool:
        return bool(LIBC.ioctl(self._listener, ctypes.c_ulong(_IS_VALID), struct.pack("Q", call.identity)) == 0)

    def answer(self, call: Notification, result: int | None) -> None:
        """Finish a blocked system call with `result`. A negative one is an errno, and None lets the kernel run it."""
        fields = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(call.identity, *fields))

    def give(self, call: Notification, file: int, *, closes_on_exec: bool, number: int | None = None) -> int:
        """Copy the descriptor `file` into the calling process, at `number` if given.

        Return its number in that process.
        """
        return self._add(call, file, closes_on_exec, 0 if number is None else _AT_THIS_NUMBER, number or 0)

    def answer_with(self, call: Notification, file: int, *, closes_on_exec: bool) -> None:
        self._add(call, file, closes_on_exec, _AND_ANSWER, 0)

    def _add(self, call: Notification, file: int, closes_on_exec: bool, flags: int, number: int) -> int:
        request = bytearray(_FILE.pack(call.identity, flags, file, number, os.O_CLOEXEC * closes_on_exec))
        return int(fcntl.ioctl(self._listener, _ADD_FILE, request))
