"""Progress, on stderr: bars on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import click

from envkiln.base.formatting import counted
from envkiln.base.progress import Advance, Reporter
from envkiln.base.secrets import without_secrets
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from rich.progress import Progress

_WORTH_A_LINE_SECONDS = 1
_STILL_RUNNING_SECONDS = 60


def terminal_reporter() -> Reporter:
    """Bars would be torn by the lines of `-v`."""
    return Bars() if sys.stderr.isatty() and not is_verbose() else PlainLines()


class PlainLines(Reporter):
    def __init__(self) -> None:
        self._is_verbose, self._hidden = is_verbose(), list[str]()
        click.get_current_context().call_on_close(self._count_hidden)

    def detail(self, message: str) -> None:
        if self._is_verbose:
            self.note(message)
        else:
            self._hidden.append(message)

    def _count_hidden(self) -> None:
        if self._hidden:
            self.note(f"{counted(len(self._hidden), 'routine note')} not shown; -v shows them")

    def note(self, message: str) -> None:
        click.echo(without_secrets(message), err=True)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    @contextmanager
    def task(self, label: str, total_bytes: int | None = None) -> Iterator[Advance]:
        start, done = time.monotonic(), threading.Event()

        def keep_telling() -> None:
            # CI systems end jobs that are silent for long.
            while not done.wait(_STILL_RUNNING_SECONDS):
                self.note(f"{label}: still running after {time.monotonic() - start:.0f} s")

        threading.Thread(target=keep_telling, daemon=True).start()
        try:
            yield lambda _: None
        finally:
            done.set()
        self.note(f"{label}: {time.monotonic() - start:.1f} s")


class Bars(PlainLines):
    def __init__(self) -> None:
        super().__init__()
        self._changing = threading.Lock()

    @cached_property
    def _progress(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (
            BarColumn(20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    def note(self, message: str) -> None:
        with self._changing:
            self._progress.console.print(
                without_secrets(message), markup=False, highlight=False, emoji=False, soft_wrap=True
            )

    @contextmanager
    def task(self, label: str, total_bytes: int | None = None) -> Iterator[Advance]:
        start = time.monotonic()
        with self._changing:
            task = self._progress.add_task(label, total=total_bytes)
            self._progress.start()
        try:
            yield lambda size: self._progress.advance(task, size)
        finally:
            with self._changing:
                self._progress.remove_task(task)
                if not self._progress.tasks:
                    self._progress.stop()
        if (seconds := time.monotonic() - start) >= _WORTH_A_LINE_SECONDS:
            self.note(f"{label}: {seconds:.1f} s")
