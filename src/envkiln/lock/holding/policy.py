"""Decides which of a cell's requirements can cause packages to be held back, and which ones `as_of` applies to."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

from packaging.utils import canonicalize_name

from envkiln.base import shipped
from envkiln.base.globs import is_among
from envkiln.lock.holding.timeline import OLD_AFTER, Era
from envkiln.model.facts import holding_facts
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT


@dataclass(frozen=True)
class HoldBackPolicy:
    cell: Cell

    @property
    def are_off(self) -> bool:
        return self.cell.spec.as_of == ABSENT

    @cached_property
    def stated_era(self) -> Era | None:
        as_of = self.cell.spec.as_of
        return Era(date.fromisoformat(as_of), f"`as_of: {as_of}`", True) if as_of and not self.are_off else None

    def is_old(self, day: date) -> bool:
        now = datetime.now(UTC)
        return day < min(self.cell.spec.cutoff(now) or now, now).date() - OLD_AFTER

    def own(self, lines: Iterable[str]) -> list[Text]:
        """Return the requirements that the user wrote, leaving out those that envkiln or a feature added."""
        typed = (line for line in lines if isinstance(line, Text) and line.origin not in self._of_features)
        return [line for line in typed if not line.origin.file.is_relative_to(shipped.EDITIONS)]

    def dated(self, lines: Iterable[str]) -> list[Text]:
        """Return the requirements that `as_of` applies to: the imported ones, or all of the user's if nothing is
        imported.
        """
        files = self.cell.spec.user_files
        own = self.own(lines) if self.stated_era else []
        return [line for line in own if not files or line.origin.file in files or line.origin in self._of_projects]

    @cached_property
    def _of_projects(self) -> set[object]:
        """Return the positions of the `pip` lines that install a local project which contains an imported file.

        `as_of` applies to those lines too, because the project is as old as the imported file.
        """
        folders = (direct.place for direct in self.cell.spec.pip.direct if direct.kind == "folder")
        files = [file.resolve() for file in self.cell.spec.user_files]
        return {one.origin for one in folders if any(file.is_relative_to(one.as_path().resolve()) for file in files)}

    @cached_property
    def _of_features(self) -> set[object]:
        return {line.origin for part in self.cell.composition.from_features for line in (*part.pip, *part.conda)}


def is_own_lock(cell: Cell, old: Lock) -> bool:
    """Return whether the pins in `old` must keep their versions, instead of being held back to an earlier date.

    That is so if `old` is the cell's own lock, or if the cell has a parent. Pins borrowed from another cell's lock may
    be held back, because they were chosen for other requirements.
    """
    return old.cell == cell.name or bool(cell.extends)


def is_never_tied(name: str) -> bool:
    return is_among(canonicalize_name(name), (*holding_facts().always_new, *holding_facts().never_tied))
