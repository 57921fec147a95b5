"""The interface through which long work reports notes, warnings and progress to its caller."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]
"""A function that takes the number of bytes finished since its last call."""


class Reporter:
    """A reporter that shows nothing. Subclasses show progress, and must expect calls from several threads."""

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

    @contextmanager
    def making_layers(self, label: str, layers: int, total_bytes: int, *, runs_user_code: bool) -> Iterator[Advance]:
        """Follow one cell's build, which calls the yielded function once for each finished layer.

        The bytes are those of the layers' packages and files. They predict the time of a build, except for the
        compilers and steps that `runs_user_code` announces.
        """
        yield lambda _: None
