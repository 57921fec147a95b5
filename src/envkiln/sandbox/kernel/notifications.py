"""The kernel's interface by which seccomp hands a system call to another process, which answers it."""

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
"""SIGPIPE and SIGXFSZ, which the command would otherwise ignore too."""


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


def hand_calls_over(program: bytes, connection: _socket.socket, *, may_repeat: bool) -> None:
    """Put this process under a filter, and send the process at the other end what it needs to answer.

    Before Linux 5.19 a signal interrupts a call that is being answered, which is then made again.
    """
    instructions = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    forbid_new_privileges()
    listener = LIBC.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    if listener < 0 and ctypes.get_errno() == errno.EINVAL:
        if not may_repeat:
            raise OSError("seccomp is older than that of Linux 5.19")
        listener = LIBC.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER, described)
    checked(listener)
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    os.close(listener)
    for number in _IGNORED_BY_PYTHON:
        LIBC.signal(number, None)


class Notification(NamedTuple):
    identity: int
    pid: int
    """The waiting thread."""
    number: int
    address: int
    """The instruction that follows the call."""
    arguments: tuple[int, ...]


class CallQueue:
    """Its methods raise `FileNotFoundError` if the caller was killed or interrupted meanwhile."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        LIBC.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(_WAKE_ON_THIS_CORE))

    @classmethod
    def sent_over(cls, connection: _socket.socket) -> "CallQueue | None":
        """Return None if the other process ended first."""
        passed = connection.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        return cls(struct.unpack("i", passed[0][2])[0]) if passed else None

    def receive(self) -> Notification:
        fcntl.ioctl(self._listener, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
        fields = _NOTIFICATION.unpack(buffer)
        return Notification(fields[0], fields[1], fields[2], fields[3], fields[4:])

    def is_waiting(self, call: Notification) -> bool:
        return bool(LIBC.ioctl(self._listener, ctypes.c_ulong(_IS_VALID), struct.pack("Q", call.identity)) == 0)

    def answer(self, call: Notification, result: int | None) -> None:
        """A negative result is an errno. With None, the kernel makes the call itself."""
        fields = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(call.identity, *fields))

    def give(self, call: Notification, file: int, *, closes_on_exec: bool, number: int | None = None) -> int:
        """Give the caller an open file, in place of its own `number` if there is one. Return its descriptor."""
        return self._add(call, file, closes_on_exec, 0 if number is None else _AT_THIS_NUMBER, number or 0)

    def answer_with(self, call: Notification, file: int, *, closes_on_exec: bool) -> None:
        self._add(call, file, closes_on_exec, _AND_ANSWER, 0)

    def _add(self, call: Notification, file: int, closes_on_exec: bool, flags: int, number: int) -> int:
        request = bytearray(_FILE.pack(call.identity, flags, file, number, os.O_CLOEXEC * closes_on_exec))
        return int(fcntl.ioctl(self._listener, _ADD_FILE, request))
