"""Remembers what was read from the user's files, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

_CLOCK_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
"""Some file systems keep dates in whole seconds, or even in steps of two."""

Answers = dict[str, tuple[list[int], dict[str, Any]]]
"""By path: the file's stamp, and the answer to each question about it."""


def may_be_after(changed: int, moment: int) -> bool:
    """Return whether a file with this time of change may have been written after the moment."""
    return changed > moment - (_CLOCK_TICK_NS if changed % 10**9 else _COARSE_TICK_NS)


class FileMemory:
    """A file counts as unchanged while its inode, size and both dates are. No program can set the date of change."""

    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._has_news = False

    def answer(self, path: str, question: str, read: Callable[[], str]) -> str:
        now, status = time.time_ns(), os.stat(path := os.path.abspath(path))
        stamp = [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        self._asked.add(path)
        then, answers = self._answers.get(path, (stamp, {}))
        answers = answers if then == stamp else {}
        if question in answers:
            return str(answers[question])
        found = read()
        # A second write within the clock's tick would leave the same stamp.
        if not may_be_after(status.st_ctime_ns, now):
            self._answers[path], self._has_news = (stamp, answers | {question: found}), True
        return found

    def save(self) -> None:
        if self._has_news:
            known = self._answers.items()
            self._store({path: one for path, one in known if path in self._asked or os.path.exists(path)})
            self._has_news = False

    @cached_property
    def _answers(self) -> Answers:
        return self._load()

    def _load(self) -> Answers:
        """These two are for a subclass that has a cache."""
        return {}

    def _store(self, answers: Answers) -> None:
        pass
