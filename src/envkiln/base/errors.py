"""The errors that users see. Each has a cause, a hint on what to do, and often a position in a file."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from envkiln.base.secrets import without_credentials, without_secrets

T = TypeVar("T")
R = TypeVar("R")

MOST_SHOWN = 20
MOST_COLLECTED = 1_000
_ADDRESS_IN_A_PATH = re.compile(r"(?:^|/)((?:\w+\+)?(?:https?|ftp|ssh|git|s3|gs)):/(.+)")


class Origin(NamedTuple):
    """A position in a user's file. Lines and columns count from 1."""

    file: Path
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}:{self.column}"


class EnvkilnError(Exception):
    """A failure of the work itself, such as a download, although the user's request was valid."""

    exit_status = 1

    def __init__(self, cause: str, *, hint: str, origin: Origin | None = None) -> None:
        self.cause = without_secrets(cause)
        self.hint = without_secrets(hint)
        super().__init__(self.cause)
        self.origin = origin

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only what the user would see, because subclasses have constructors with other arguments."""
        kind = InputError if isinstance(self, InputError) else EnvkilnError
        return partial(kind, hint=self.hint, origin=self.origin), (self.cause,)

    def __str__(self) -> str:
        return f"{self.origin or 'error'}: {self.cause}\nhint: {self.hint}"


class InputError(EnvkilnError):
    """A mistake in the user's files or options, which only the user can fix."""

    exit_status = 2
    others: tuple["InputError", ...] = ()
    """Further mistakes that the same run found. `cause`, `hint` and `origin` describe only the first mistake."""

    def __reduce__(self) -> tuple[object, ...]:
        return *super().__reduce__(), {"others": self.others}

    def __str__(self) -> str:
        if not self.others:
            return super().__str__()
        count = len(self.others) + 1
        total = f"found {'at least ' if count >= MOST_COLLECTED else ''}{count:,} errors"
        total += f"; the first {MOST_SHOWN} are shown" if count > MOST_SHOWN else ""
        return "\n\n".join([super().__str__(), *map(str, self.others[: MOST_SHOWN - 1]), total])


class OverLimit(InputError):
    """Input that exceeds a limit on its size. envkiln then stops reading, and looks for no further mistakes."""


class ErrorCollector:
    """The mistakes found so far in a user's files, kept so that one run can report them all.

    Only the first error at each position is kept. So a mistake that several cells share is reported once.
    """

    def __init__(self) -> None:
        self._errors: dict[Origin | str, InputError] = {}
        self._must_stop = False

    def __bool__(self) -> bool:
        return bool(self._errors)

    @property
    def first(self) -> InputError:
        return next(iter(self._errors.values()))

    def add(self, error: InputError) -> None:
        """Record an error. Raise all that are recorded if a limit was exceeded."""
        first = InputError(error.cause, hint=error.hint, origin=error.origin) if error.others else error
        for one in (first, *error.others):
            self._errors.setdefault(one.origin or one.cause, one)
        self._must_stop |= isinstance(error, OverLimit) or len(self._errors) >= MOST_COLLECTED
        if self._must_stop:
            self.raise_if_any()

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record an InputError that the block raises, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.add(error)
        except EnvkilnError:
            # A failure such as an unreachable registry must not hide the mistakes that were found before it.
            self.raise_if_any()
            raise

    def raise_if_any(self) -> None:
        """Raise the recorded errors as one InputError, sorted by file and line. Do nothing if there are none."""
        if not self._errors:
            return
        files = list(dict.fromkeys(error.origin.file for error in self._errors.values() if error.origin))
        first, *others = sorted(
            self._errors.values(), key=lambda one: (files.index(one.origin.file), *one.origin[1:]) if one.origin else ()
        )
        if others:
            first = (OverLimit if self._must_stop else InputError)(first.cause, hint=first.hint, origin=first.origin)
            first.others = tuple(others)
        raise first from None


def map_all(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a function to every item. If some items are wrong, raise their InputErrors together at the end."""
    errors, results = ErrorCollector(), []
    for item in items:
        with errors.collect():
            results.append(function(item))
    errors.raise_if_any()
    return results


class Stopped(Exception):
    """A signal that a task gave up because another task failed or the user pressed Ctrl-C."""


def too_new(what: str, kind: str, found: int, newest: int, path: Path) -> InputError:
    """Return the error for a file that a newer version of envkiln wrote."""
    cause = f"{what} has {kind} {found}, and this envkiln reads up to {newest}"
    return InputError(cause, hint="upgrade envkiln", origin=Origin(path))


def shown(path: Path) -> str:
    """Return a path for a message: relative if it is inside the current folder, and otherwise absolute."""
    if address := address_in(path):
        return address
    absolute = Path(os.path.abspath(path))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def address_in(path: Path) -> str | None:
    """Return the URL that a user typed in place of this path, without its credentials, or None for a real path."""
    found = _ADDRESS_IN_A_PATH.search(str(path))
    return without_credentials(f"{found[1]}://{found[2]}") if found else None


def suggest(typed: str, choices: Iterable[str], *, listing: bool = True) -> str:
    """Return a hint for a mistyped name: the closest choice, or else all the choices if `listing` is set."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(typed, known, n=1):
        return f"did you mean '{nearest[0]}'?"
    if not listing:
        return "check its spelling"
    return f"choose from {', '.join(known)}" if known else "there are none to choose from here"
