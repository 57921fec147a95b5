"""How long work tells its caller what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Reporter:
    """Says nothing. Subclasses show progress, and must expect calls from several threads."""

    def note(self, message: str) -> None:
        pass

    def detail(self, message: str) -> None:
        """Report a routine note that needs no action. The command line only counts these, unless -v is given."""
        self.note(message)

    def warn(self, message: str) -> None:
        pass

    @contextmanager
    def task(self, label: str, total_bytes: int | None = None) -> Iterator[Advance]:
        yield lambda _: None
