"""Caches values computed from the user's files, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

_CLOCK_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
"""The coarsest resolution of timestamps. Some file systems round to one or even two seconds."""

Answers = dict[str, tuple[list[int], dict[str, Any]]]
"""The cached values by path: each file's `stat` fields, and the result of each query about that file."""


def may_be_after(changed: int, moment: int) -> bool:
    """Return whether a file with the ctime `changed` may have been written after `moment`, allowing for rounding."""
    return changed > moment - (_CLOCK_TICK_NS if changed % 10**9 else _COARSE_TICK_NS)


class FileMemory:
    """A cache of values computed from files.

    A file counts as unchanged while its inode, size, mtime and ctime are the same. Unlike the mtime, the ctime can't be
    set by a program.
    """

    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._has_changes = False

    def answer(self, path: str, question: str, read: Callable[[], str]) -> str:
        now, status = time.time_ns(), os.stat(path := os.path.abspath(path))
        stamp = [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        self._asked.add(path)
        then, answers = self._answers.get(path, (stamp, {}))
        answers = answers if then == stamp else {}
        if question in answers:
            return str(answers[question])
        found = read()
        # Don't cache a file that has only just changed: a second write in the same clock tick would go unnoticed.
        if not may_be_after(status.st_ctime_ns, now):
            self._answers[path], self._has_changes = (stamp, answers | {question: found}), True
        return found

    def save(self) -> None:
        if self._has_changes:
            known = self._answers.items()
            self._store({path: one for path, one in known if path in self._asked or os.path.exists(path)})
            self._has_changes = False

    @cached_property
    def _answers(self) -> Answers:
        return self._load()

    def _load(self) -> Answers:
        """Return the values that an earlier run cached. A subclass overrides this and `_store` to use the disk."""
        return {}

    def _store(self, answers: Answers) -> None:
        pass
