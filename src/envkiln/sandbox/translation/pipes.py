"""Opens a named pipe for a sandboxed process, in a separate thread.

Opening blocks until the other end is opened, and the supervisor must stay free to answer that call too.
"""

import _signal
import _thread
import ctypes
import errno
import os
from contextlib import suppress

from envkiln.sandbox.kernel.notifications import LIBC, CallQueue, Notification
from envkiln.sandbox.kernel.processes import process_field

INTERRUPTION = _signal.SIGURG
"""The signal that interrupts a blocked `open`. The supervisor installs a handler for it that does nothing."""
_RESTART_IF_THE_HANDLER_SAYS = 512
_SECONDS_BETWEEN_LOOKS = 0.01


def open_pipe_later(queue: CallQueue, waiting: Notification, named: int, flags: int) -> None:
    _thread.start_new_thread(_open, (queue, waiting, os.dup(named), flags))


def _open(queue: CallQueue, waiting: Notification, named: int, flags: int) -> None:
    (opening := _thread.allocate_lock()).acquire()
    (watching := _thread.allocate_lock()).acquire()
    _thread.start_new_thread(_watch, (queue, waiting, _thread.get_ident(), opening, watching))
    pipe, cause = LIBC.open(b"/proc/self/fd/%d" % named, flags & ~(os.O_NOFOLLOW | os.O_CREAT)), ctypes.get_errno()
    opening.release()
    watching.acquire()
    # The caller may have been killed meanwhile.
    with suppress(OSError):
        if pipe >= 0:
            queue.answer_with(waiting, pipe, closes_on_exec=bool(flags & os.O_CLOEXEC))
        else:
            queue.answer(waiting, -_RESTART_IF_THE_HANDLER_SAYS if cause == errno.EINTR else -cause)
    for file in (named, pipe) if pipe >= 0 else (named,):
        os.close(file)


def _watch(
    queue: CallQueue, waiting: Notification, opener: int, opening: _thread.LockType, watching: _thread.LockType
) -> None:
    """Interrupt the thread `opener`, which opens a named pipe for a sandboxed process, if that process gives up.

    As in the kernel, that is when the process has exited or has a pending signal.
    """
    while not opening.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
        if not queue.is_waiting(waiting) or _has_a_signal(waiting.pid):
            _signal.pthread_kill(opener, INTERRUPTION)
    watching.release()


def _has_a_signal(pid: int) -> bool:
    try:
        own, shared, blocked = (int(process_field(pid, name), 16) for name in (b"SigPnd", b"ShdPnd", b"SigBlk"))
        # A signal sent to the whole process goes to its main thread, unless that thread blocks it.
        return bool((own | (shared if int(process_field(pid, b"Tgid")) == pid else 0)) & ~blocked)
    except (OSError, ValueError):
        return False
