"""Becomes bubblewrap under a seccomp filter, and leaves a child that answers the calls which the filter hands over."""

import _socket
import errno
import os
import sys
from collections.abc import Sequence

from envkiln.sandbox.kernel.notifications import MACHINE, CallQueue, hand_calls_over, set_option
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
        # Ctrl-C is for the command, which still needs answers while it cleans up.
        os.setsid()
        if not (queue := CallQueue.sent_over(theirs)):
            os._exit(0)
        os.closerange(0, 2)
        _serve(queue, Supervised(root, int(uid), tuple(map(int, gids.split(","))), int(date), links))
    try:
        hand_calls_over(bytes.fromhex(program), ours, may_repeat=True)
    except OSError as error:
        cause = f"seccomp can't hand system calls to envkiln here ({error.strerror})"
        sys.exit(f"sandbox: {cause}, so files would show the wrong owners; run envkiln outside what supervises it")
    os.execve(command[0], command, {})


def _serve(queue: CallQueue, sandbox: Supervised) -> None:
    calls, answers, programs_started = calls_for(MACHINE, sandbox.uid), Answers(sandbox), 0
    while True:
        try:
            waiting = queue.receive()
            programs_started += calls[waiting.number] is FOR_EVERYONE["execve"]
            # The first program is bubblewrap, which must be free to set the sandbox up.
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
        # The kernel has the right error for a bad address or descriptor. It refuses a chown, so none is lost.
        return None
    finally:
        caller.close()
    return answer
