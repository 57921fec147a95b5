"""Describes the result of locking a cell in a few short lines, however many packages changed."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from envkiln.base.formatting import listed
from envkiln.base.progress import Reporter
from envkiln.lock.locker import LockResult
from envkiln.lock.loosening.routine import split_notes
from envkiln.lock.ranking import counts_by_state, in_one_line
from envkiln.lock.staleness.reasons import brief_reasons

_MOST_LINES, _MOST_IN_A_LINE = 5, 3
_LONG_LIST = re.compile(r"[\w.+-]+(?:, (?!(?:and|so|since|which) )[\w.+-]+){8,}")


@dataclass(frozen=True)
class LockLines:
    """The lines to print about one lock. Whatever is left out goes to `reporter.detail`."""

    result: LockResult
    reporter: Reporter
    everything: bool = False
    """Whether to print every line about the lock instead of a shortened list, as with -v."""

    def first_few(self, lines: Sequence[str], rest: str) -> list[str]:
        """Shorten a long list of output lines to the first few, and a last line that counts the others.

        `rest` is the template for that last line, such as "and {} more".
        """
        if self.everything or len(lines) <= _MOST_LINES + 1:
            return list(lines)
        self._hide(lines[_MOST_LINES:])
        return [*lines[:_MOST_LINES], rest.format(len(lines) - _MOST_LINES)]

    def reasons(self) -> list[str]:
        return self.first_few([f"because {reason}" for reason in self.result.reasons], "and for {} more reasons")

    def held_back(self, updated: Collection[str] = ()) -> list[str]:
        """Return lines on why packages are not at their newest versions, starting with the packages in `updated`.

        An unchanged lock gets no lines unless the user tried to update it, because the user has seen them before.
        """
        causes = sorted(self.result.summary.held_back, key=lambda cause: cause.partition(" ")[0] not in updated)
        lines = [f"held back: {cause}" for cause in causes]
        if not (self.result.is_changed or updated or self.everything):
            self._hide(lines)
            return []
        return self.first_few(lines, "and {} more held back; `envkiln why CELL PACKAGE` explains each")

    def notes(self, notes: Iterable[str]) -> Iterator[str]:
        """Yield every note that the user may have to act on, with any long list of packages in it shortened."""
        important, routine = (list(notes), []) if self.everything else split_notes(notes)
        self._hide(routine)
        for note in important:
            shown = note if self.everything else with_short_lists(note)
            self._hide([note] if shown != note else [])
            yield f"note: {shown}"

    def _hide(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.reporter.detail(f"{self.result.cell.name}: {line}")


def with_short_lists(note: str) -> str:
    """Shorten each long comma-separated list of names in a note to its first few names and a count.

    A list inside backticks is kept whole, because it is text for the user to copy.
    """
    parts = note.split("`")
    parts[::2] = (_LONG_LIST.sub(lambda names: listed(names[0].split(", ")), part) for part in parts[::2])
    return "`".join(parts)


def report_new_lock(result: LockResult, reporter: Reporter) -> None:
    """Tell the user about a lock that `build` had to create or update. Say nothing if the lock was current."""
    if not result.is_changed:
        return
    name, lines, changes = result.cell.name, LockLines(result, reporter), result.ranked_changes
    if result.old:
        reporter.note(f"{name}: updated its stale lock, because {brief_reasons(result.reasons, _MOST_IN_A_LINE)}")
        counts = f"{counts_by_state(changes)}: " if len(changes) > _MOST_IN_A_LINE else ""
        reporter.note(f"{name}: {counts}{in_one_line(changes, _MOST_IN_A_LINE)}")
        if max(len(result.reasons), len(changes)) > _MOST_IN_A_LINE:
            for line in (*(f"because {reason}" for reason in result.reasons), *changes):
                reporter.detail(f"{name}: {line}")
    for line in result.summary.held_back:
        reporter.detail(f"{name}: held back: {line}")
    for line in lines.notes(result.notes):
        reporter.note(f"{name}: {line}")
