"""Becomes bubblewrap under a seccomp filter, and leaves a child that answers the calls which the filter hands over."""

import _socket
import ctypes
import errno
import fcntl
import os
import struct
import sys
from collections.abc import Sequence

from envkiln.sandbox.owners.answers import Answer, Answers, Denied, Supervised
from envkiln.sandbox.owners.caller import LIBC, Caller, checked
from envkiln.sandbox.owners.calls import FOR_EVERYONE, calls_for

_MACHINE = os.uname().machine
_SECCOMP = 317 if _MACHINE == "x86_64" else 277
_SET_PARENT_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES, _SIGKILL = 1, 38, 9
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_RECEIVE, _SEND, _IS_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_NOTIFICATION, _RESPONSE = struct.Struct("QI4xi12x6Q"), struct.Struct("QqiI")
_DEFAULT_ACTIONS = (13, 25)
"""Python ignores SIGPIPE and SIGXFSZ, and the command would inherit that."""


def main(words: Sequence[str]) -> None:
    program, root, uid, gids, date, links, *command = words
    ours, theirs = _socket.socketpair()
    if not os.fork():
        ours.close()
        sandbox = Supervised(root, int(uid), tuple(map(int, gids.split(","))), int(date), links)
        _serve(_listener_from(theirs), sandbox)
    listener = _install(bytes.fromhex(program))
    ours.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    for number in _DEFAULT_ACTIONS:
        LIBC.signal(number, None)
    os.execve(command[0], command, {})


def _install(program: bytes) -> int:
    instructions = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    checked(LIBC.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    # From Linux 5.19, a signal doesn't interrupt a call that is being answered.
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        if (listener := LIBC.syscall(_SECCOMP, _SET_FILTER, flags, described)) >= 0:
            return int(listener)
    cause = f"seccomp can't hand system calls to envkiln here ({os.strerror(ctypes.get_errno())})"
    sys.exit(f"bwrap: {cause}, so files would show the wrong owners; run envkiln outside what already supervises it")


def _listener_from(connection: _socket.socket) -> int:
    LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(_SIGKILL))
    # Ctrl-C is for the command, which still needs answers while it cleans up.
    os.setsid()
    if not (passed := connection.recvmsg(1, _socket.CMSG_SPACE(4))[1]):
        os._exit(0)
    os.closerange(0, 2)
    return int(struct.unpack("i", passed[0][2])[0])


def _serve(listener: int, sandbox: Supervised) -> None:
    def is_waiting() -> bool:
        return bool(LIBC.ioctl(listener, ctypes.c_ulong(_IS_VALID), struct.pack("Q", identity)) == 0)

    LIBC.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(_WAKE_ON_THIS_CORE))
    calls, answers, programs_started = calls_for(_MACHINE, sandbox.uid), Answers(sandbox, is_waiting), 0
    while True:
        try:
            fcntl.ioctl(listener, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
            identity, pid, number, *arguments = _NOTIFICATION.unpack(notification)
            programs_started += calls[number] is FOR_EVERYONE["execve"]
            # The first program is bubblewrap, which must be free to set the sandbox up.
            answer = _answer(answers, Caller(pid, calls[number], arguments)) if programs_started > 1 else None
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(identity, 0, -(answer or 0), _CONTINUE * (answer is None)))
        except (FileNotFoundError, InterruptedError):
            continue  # The caller was killed or interrupted.


def _answer(answers: Answers, caller: Caller) -> Answer:
    try:
        answer: Answer = getattr(answers, caller.call.action)(caller)
    except Denied:
        return errno.EACCES
    except (OSError, OverflowError):
        # The kernel has the right error for a bad address or descriptor. It refuses a chown, so none is lost.
        return None
    finally:
        caller.close()
    return answer
