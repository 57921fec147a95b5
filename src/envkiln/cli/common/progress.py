"""Shows progress on stderr: one live line on a terminal, and an occasional plain line anywhere else."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import click

from envkiln.base.formatting import counted, size_text
from envkiln.base.progress import Advance, Reporter
from envkiln.base.secrets import without_secrets
from envkiln.cli.common.activity import Activity
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_SECONDS_BETWEEN_LINES = 30


def terminal_reporter() -> Reporter:
    # The log lines of `-v` would tear a live line apart.
    return LiveLine() if sys.stderr.isatty() and not is_verbose() else PlainLines()


class PlainLines(Reporter):
    def __init__(self) -> None:
        self._is_verbose, self._hidden_notes = is_verbose(), 0
        self._running: tuple[Activity, ...] = ()
        self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._changing, self._display = threading.Lock(), ExitStack()
        click.get_current_context().call_on_close(self._count_hidden_notes)

    def note(self, message: str) -> None:
        click.echo(without_secrets(message), err=True)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def detail(self, message: str) -> None:
        if self._is_verbose:
            self.note(message)
        else:
            with self._changing:
                self._hidden_notes += 1

    @contextmanager
    def task(self, label: str, total_bytes: int | None = None) -> Iterator[Advance]:
        with self._following(Activity(label, total_bytes)) as advance:
            yield advance

    @contextmanager
    def making_layers(self, label: str, layers: int, total_bytes: int, *, runs_user_code: bool) -> Iterator[Advance]:
        inputs = f" from {size_text(total_bytes)} of packages and files" if total_bytes else ""
        self.note(f"{label}: making {counted(layers, 'layer')}{inputs}")
        with self._following(Activity(label, total_bytes, layers, runs_user_code)) as advance:
            yield advance

    @contextmanager
    def _following(self, activity: Activity) -> Iterator[Advance]:
        def advance(size: int) -> None:
            with self._changing:
                activity.done_bytes += size
                activity.advances += 1

        with self._changing:
            self._running += (activity,)
            if len(self._running) == 1:
                self._display.enter_context(self._displaying())
        try:
            yield advance
        finally:
            with self._changing:
                self._running = tuple(other for other in self._running if other is not activity)
                if not self._running:
                    self._display.close()
        if self._is_verbose:
            self.note(f"{activity.label}: {activity.seconds:.1f} s")

    def _status(self) -> tuple[Activity, str] | None:
        """Return the build, or else the oldest task, and the label of the task that has run longest beside it."""
        running = sorted(self._running, key=lambda activity: activity.layers is None)
        return (running[0], running[1].label if running[1:] else "") if running else None

    @contextmanager
    def _displaying(self) -> Iterator[None]:
        done = threading.Event()

        def keep_printing() -> None:
            # CI services end a job that stays silent for long, also during a series of short tasks.
            while not done.wait(self._next_line_at - time.monotonic()):
                self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
                if status := self._status():
                    activity, beside = status
                    self.note(f"{activity} (now: {beside})" if beside else str(activity))

        threading.Thread(target=keep_printing, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _count_hidden_notes(self) -> None:
        if self._hidden_notes:
            self.note(f"{counted(self._hidden_notes, 'routine note')} not shown; -v shows them")


class LiveLine(PlainLines):
    @cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(stderr=True, markup=False, highlight=False, emoji=False)

    def note(self, message: str) -> None:
        self._console.print(without_secrets(message), soft_wrap=True)

    @contextmanager
    def _displaying(self) -> Iterator[None]:
        from rich.live import Live

        with Live(console=self._console, get_renderable=self._rendered, transient=True, redirect_stdout=False) as live:
            live.refresh()
            yield

    def _rendered(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 1))
        if status := self._status():
            activity, beside = status
            share = activity.share_done
            bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=12)
            table.add_row(bar, Text(without_secrets(str(activity))))
            table.add_row("", Text(without_secrets(beside), "dim"))
        return table
