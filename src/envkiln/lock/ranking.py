"""Sorts the changes between two locks by importance, and summarises them. An update may have hundreds."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from envkiln.base.formatting import listed
from envkiln.lock.requested import PackageKey
from envkiln.model.changes import Change

_MOST_SHOWN = 20
_VERSIONED_KINDS = ("debian", "conda", "pypi", "source")
_NUMBERS = re.compile(r"(?:(\d{1,9})[:!])?v?(\d{1,14}(?:\.\d{1,14})*)")
_ARCHIVE = re.compile(r".+?[-_](v?\d.*?)(?:\.orig)?\.(?:tar(?:\.\w+)?|tgz|zip)")
_FIRST_YEAR = 1990
_STATES = ("changed", "rebuilt", "added", "removed")


class RankedChange(NamedTuple):
    change: Change
    is_requested: bool
    is_major: bool
    is_downgrade: bool

    @property
    def marks(self) -> list[str]:
        marks = {"major": self.is_major, "downgrade": self.is_downgrade, "requested": self.is_requested}
        return [mark for mark, applies in marks.items() if applies]

    @property
    def is_foundation(self) -> bool:
        """Return whether the edition, compression, base image or parent changed, which may affect every layer."""
        return self.change.kind in ("edition", "compression", "base")

    @property
    def is_notable(self) -> bool:
        return self.is_foundation or bool(self.marks)

    @property
    def state(self) -> str:
        old, new = self.change.old, self.change.new
        if not (old and new):
            return "added" if new else "removed"
        is_rebuilt = self.change.kind in _VERSIONED_KINDS and old.partition(" ")[0] == new.partition(" ")[0]
        return "rebuilt" if is_rebuilt else "changed"

    @property
    def order(self) -> tuple[object, ...]:
        is_rebuilt = self.state == "rebuilt"
        first = (self.is_foundation, self.is_requested and not is_rebuilt, self.is_major, self.is_downgrade)
        return (*(not one for one in (*first, self.is_requested)), _STATES.index(self.state), *self.change[:2])

    def __str__(self) -> str:
        return f"{self.change.kind}: {self.change.brief()}" + (f" ({', '.join(self.marks)})" if self.marks else "")


def ranked(changes: Iterable[Change], requested: Collection[PackageKey]) -> list[RankedChange]:
    """Sort the changes between two locks with the most important first, marking major changes and downgrades."""

    def of(change: Change) -> RankedChange:
        old, new = _release(change.kind, change.old), _release(change.kind, change.new)
        is_downgrade = bool(old and new and _padded(new, old) < _padded(old, new))
        return RankedChange(change, change[:2] in requested, bool(old and new and _is_major(old, new)), is_downgrade)

    return sorted(map(of, changes), key=lambda one: one.order)


def notable_as_json(changes: Iterable[RankedChange]) -> list[dict[str, Any]]:
    return [one.change._asdict() | {"marks": one.marks} for one in changes if one.is_notable]


def shown_and_rest(
    changes: Sequence[RankedChange], most: int = _MOST_SHOWN
) -> tuple[list[RankedChange], list[RankedChange]]:
    """Split a long list of changes into those to show and the rest.

    Requested packages and other packages have separate quotas, so that many requested packages can't hide a major
    change in a dependency.
    """
    requested = [one for one in changes if one.is_foundation or one.is_requested]
    others = [one for one in changes if one.is_notable and not (one.is_foundation or one.is_requested)]
    shown = {*requested[:most], *others[: most // 2]}
    return [one for one in changes if one in shown], [one for one in changes if one not in shown]


def change_lines(
    changes: Sequence[RankedChange], *, everything: bool = False, most: int = _MOST_SHOWN
) -> Iterator[str]:
    """Yield one line for each change. For a long list, yield only the important changes and a count of the rest."""
    shown, rest = (changes, ()) if everything or len(changes) <= most else shown_and_rest(changes, most)
    yield from map(str, shown)
    if rest:
        yield f"{'and ' if shown else ''}{counts_of_rest(rest)}; --all-changes lists them"


def in_one_line(changes: Sequence[RankedChange], most: int = 5) -> str:
    return listed([str(one.change.brief()) for one in changes], most) or "no package changed"


def counts_by_state(changes: Iterable[RankedChange]) -> str:
    counts = Counter(one.state for one in changes)
    return ", ".join(f"{counts[state]} {state}" for state in _STATES if counts[state])


def counts_of_rest(rest: Sequence[RankedChange]) -> str:
    """Return text that counts the lock changes left off a shortened list, with how many are major or downgrades.

    It also counts the changes to requested packages.
    """
    marks = Counter(mark for one in rest for mark in one.marks)
    among = ", ".join(f"{count} {mark}" for mark, count in marks.items())
    return counts_by_state(rest) + (f" ({among})" if among else "")


def _release(kind: str, version: str | None) -> tuple[int, ...] | None:
    """Return the epoch and the numbers that a version starts with, or None for a commit or a hash."""
    version = (version or "").partition(" ")[0] if kind in _VERSIONED_KINDS else ""
    if kind == "source":
        version = archive[1] if (archive := _ARCHIVE.fullmatch(version)) else ""
    if re.fullmatch(r"[0-9a-f]{40,}", version) or not (found := _NUMBERS.match(version)):
        return None
    return int(found[1] or 0), *map(int, found[2].split("."))


def _padded(release: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    return release + (0,) * (len(other) - len(release))


def _is_major(old: tuple[int, ...], new: tuple[int, ...]) -> bool:
    """Return whether a version change is a major one.

    Below 1.0, a change of the second number counts as major. A change between two year-based versions never does.
    """
    (_, *before), (_, *after) = (*old, 0), (*new, 0)
    if min(before[0], after[0]) >= _FIRST_YEAR:
        return False
    return before[0] != after[0] or (before[0] == 0 and before[1] != after[1])
