"""Executes bubblewrap under a seccomp filter, after forking a child that answers the filtered system calls."""

import _socket
import errno
import os
import sys
from collections.abc import Sequence

from envkiln.sandbox.kernel.notifications import MACHINE, CallQueue, install_supervised_filter, set_option
from envkiln.sandbox.owners.answers import Answer, Answers, Denied, Supervised
from envkiln.sandbox.owners.caller import Caller
from envkiln.sandbox.owners.calls import FOR_EVERYONE, calls_for

_SET_PARENT_DEATH_SIGNAL, _SIGKILL = 1, 9


def main(words: Sequence[str]) -> None:
    program, root, uid, gids, date, links, *command = words
    ours, theirs = _socket.socketpair()
    if not os.fork():
        ours.close()
        set_option(_SET_PARENT_DEATH_SIGNAL, _SIGKILL)
        # Ctrl-C is meant for the command, which still needs answers while it cleans up. So leave its session.
        os.setsid()
        if not (queue := CallQueue.sent_over(theirs)):
            os._exit(0)
        os.closerange(0, 2)
        _serve(queue, Supervised(root, int(uid), tuple(map(int, gids.split(","))), int(date), links))
    try:
        install_supervised_filter(bytes.fromhex(program), ours, may_repeat=True)
    except OSError as error:
        cause = f"seccomp can't hand system calls to envkiln here ({error.strerror})"
        remedy = "run envkiln outside any other seccomp supervisor"
        sys.exit(f"sandbox: {cause}, so files would show the wrong owners; {remedy}")
    os.execve(command[0], command, {})


def _serve(queue: CallQueue, sandbox: Supervised) -> None:
    calls, answers, programs_started = calls_for(MACHINE, sandbox.uid), Answers(sandbox), 0
    while True:
        try:
            waiting = queue.receive()
            programs_started += calls[waiting.number] is FOR_EVERYONE["execve"]
            # The first program is bubblewrap itself. Let its calls through, so that it can set up the sandbox.
            answer = _answer(answers, Caller(queue, waiting, calls[waiting.number])) if programs_started > 1 else None
            queue.answer(waiting, answer and -answer)
        except (FileNotFoundError, InterruptedError):
            continue  # The caller was killed or interrupted.


def _answer(answers: Answers, caller: Caller) -> Answer:
    try:
        answer: Answer = getattr(answers, caller.call.action)(caller)
    except Denied:
        return errno.EACCES
    except (OSError, OverflowError):
        # Let the kernel run the call: it reports the right error for a bad address or descriptor. It also refuses a
        # chown, so no change of owner is silently lost.
        return None
    finally:
        caller.close()
    return answer
