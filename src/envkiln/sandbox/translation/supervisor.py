"""Starts a command under the seccomp filter, and makes sure that none of its processes outlive it.

There are three processes. The supervisor answers system calls. Its child, the keeper, acts like PID 1 in a namespace:
it adopts orphans and kills them all at the end. The keeper's child executes the command.
"""

import _signal
import _socket
import _thread
import ctypes
import errno
import fcntl
import marshal
import os
import struct
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

from envkiln.sandbox.kernel.landlock import READ, WRITE, confine
from envkiln.sandbox.kernel.notifications import (
    LIBC,
    MACHINE,
    CallQueue,
    checked,
    install_supervised_filter,
    set_option,
)
from envkiln.sandbox.kernel.processes import descendants
from envkiln.sandbox.translation.calls import number_of
from envkiln.sandbox.translation.overlay import Overlay
from envkiln.sandbox.translation.pipes import INTERRUPTION
from envkiln.sandbox.translation.server import Server
from envkiln.sandbox.translation.settings import Supervision
from envkiln.sandbox.translation.view import RootView

_SET_PARENT_DEATH_SIGNAL, _ADOPT_ORPHANS = 1, 36
_CAPABILITIES_VERSION = 0x20080522
_FROM_A_TERMINAL = (_signal.SIGINT, _signal.SIGQUIT, _signal.SIGHUP)
_DEEPEST_RECURSION = 10_000
"""A recursion limit that is high enough for the most deeply nested folder that a path can name."""
_DEFAULT_PATH = b"/bin:/usr/bin"


def main(words: list[str]) -> None:
    with open(int(words[0]), "rb") as stream:
        settings = Supervision(*marshal.load(stream))
    _or_fail(lambda: _supervise(settings))


def _or_fail(work: Callable[[], None]) -> NoReturn:
    try:
        work()
    except Exception as error:
        os.write(2, os.fsencode(f"sandbox: {error if isinstance(error, OSError) else repr(error)}\n"))
    os._exit(1)


def _supervise(settings: Supervision) -> None:
    set_option(_SET_PARENT_DEATH_SIGNAL, _signal.SIGKILL)
    for number in _FROM_A_TERMINAL:
        _signal.signal(number, _signal.SIG_IGN)
    os.set_inheritable(settings.info, False)
    os.mkdir(programs := settings.private + b"/programs")
    # Drop all capabilities, so that root behaves like any other user and the command can't have more rights.
    checked(LIBC.syscall(number_of("capset", MACHINE), struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24)))
    if settings.is_confined:
        confine(_own_rights(settings))
    ours, theirs = _socket.socketpair()
    if not (keeper := os.fork()):
        ours.close()
        _or_fail(lambda: _run_keeper(settings, programs, theirs))
    theirs.close()
    _signal.signal(_signal.SIGTERM, lambda *_: LIBC.kill(keeper, _signal.SIGTERM))
    _signal.signal(INTERRUPTION, lambda *_: None)
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    os.umask(0)
    overlay, answering = Overlay(settings.root, settings.changes), _thread.allocate_lock()
    if queue := CallQueue.sent_over(ours):
        server = Server(settings, RootView(overlay, keeper, int(ours.recv(32))), programs)
        for source, target, is_writable in settings.mounts:
            server.mount(source, target, is_writable=is_writable)
        if os.isatty(1):
            server.mount(os.readlink(b"/proc/self/fd/1"), b"/dev/console", is_writable=True)
        # Serve from a second thread. Only the main thread has children, so the server's waitpid sees only the threads
        # that it traces.
        _thread.start_new_thread(_or_fail, (lambda: _serve(server, queue, answering),))
    status = os.waitpid(keeper, 0)[1]
    answering.acquire()
    if settings.keeps_changes:
        overlay.finish()
    os._exit(_shell_exit_status(status))


def _own_rights(settings: Supervision) -> Iterator[tuple[bytes, int]]:
    yield from ((path, READ) for path in (settings.root, settings.emulator) if path)
    yield from ((path, WRITE) for path in (settings.changes, settings.private, b"/proc", b"/dev/pts"))
    yield from ((source, WRITE if is_writable else READ) for source, _, is_writable in settings.mounts)
    if settings.links:
        os.close(os.open(settings.links, os.O_CREAT, 0o600))
        yield os.fsencode(settings.links), WRITE
    # A script that writes to /dev/stderr reopens the stream, so allow access to the standard streams.
    for stream in range(3):
        if os.path.exists(link := b"/proc/self/fd/%d" % stream) and not os.path.isdir(link):
            yield link, WRITE if fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_ACCMODE else READ


def _serve(server: Server, queue: CallQueue, answering: _thread.LockType) -> None:
    while True:
        try:
            waiting = queue.receive()
            with answering:
                server.answer(queue, waiting)
        except (FileNotFoundError, InterruptedError):
            continue  # The caller was killed or interrupted.


def _run_keeper(settings: Supervision, programs: bytes, connection: _socket.socket) -> None:
    def end_all(status: int) -> NoReturn:
        while left := descendants(os.getpid()):
            for pid in left:
                LIBC.kill(pid, _signal.SIGKILL)
            LIBC.wait(None)
        os._exit(status)

    supervisor = os.getppid()
    _signal.signal(_signal.SIGTERM, lambda *_: end_all(1))
    set_option(_ADOPT_ORPHANS, 1)
    set_option(_SET_PARENT_DEATH_SIGNAL, _signal.SIGTERM)
    if os.getppid() != supervisor:
        return
    if not (command := os.fork()):
        _or_fail(lambda: _exec_command(settings, programs, connection))
    connection.close()
    os.write(settings.info, b'"child-pid": %d\n' % command)
    while (ended := os.wait())[0] != command:
        pass
    end_all(_shell_exit_status(ended[1]))


def _exec_command(settings: Supervision, programs: bytes, connection: _socket.socket) -> None:
    for number in (*_FROM_A_TERMINAL, _signal.SIGTERM):
        _signal.signal(number, _signal.SIG_DFL)
    if settings.has_own_session:
        os.setsid()
    if settings.is_confined:
        confine([(programs, READ)])
        if LIBC.open(b"/proc/self/status", os.O_RDONLY) >= 0 or ctypes.get_errno() != errno.EACCES:
            raise OSError("Landlock failed to stop the command from reading this host's files")
    install_supervised_filter(settings.filter, connection, may_repeat=False)
    connection.send(b"%d" % os.getpid())
    try:
        os.chdir(settings.workdir)
    except OSError as error:
        raise OSError(f"can't enter {os.fsdecode(settings.workdir)}: {error.strerror}") from None
    name, causes = settings.command[0], []
    for folder in [b""] if b"/" in name else settings.env.get(b"PATH", _DEFAULT_PATH).split(b":"):
        try:
            os.execve(os.path.join(folder, name), settings.command, settings.env | {b"PWD": settings.workdir})
        except OSError as error:
            causes.append(error)
    cause = next((one for one in causes if not isinstance(one, FileNotFoundError)), causes[0])
    raise OSError(f"execvp {os.fsdecode(name)}: {cause.strerror}")


def _shell_exit_status(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
