"""Decides which earlier release each moving tag is rolled back to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from envkiln.base.errors import InputError, suggest
from envkiln.image.registry import RegistryClient
from envkiln.model.release_record import ReleaseRecord
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.tag_history import TagHistory, TagStep, best_of
from envkiln.ship.publish.names import moving_tag
from envkiln.ship.publish.records import keep_by_tag, store_note


@dataclass(frozen=True)
class TagMove:
    history: TagHistory
    target: PastRelease | None = None
    reason: str | None = None
    """The reason why the tag doesn't move, or None if it does."""
    step: TagStep | None = None

    @property
    def moves(self) -> bool:
        return self.reason is None

    def carry_out(self, registry: RegistryClient) -> None:
        """Point the cell's moving tag at the earlier image.

        The tag is set last, so a rollback that is interrupted earlier has no effect.
        """
        if not (self.moves and self.step):
            return
        history, repository = self.history, self.history.repository
        left = [release for release in history.releases if release.is_current]
        if left and not any(release.has_release_tag for release in left):
            keep_by_tag(left[0].digest, repository, registry)
        if note := history.note_for_move(self.step):
            store_note(note, repository, registry)
        registry.tag(repository, self.step.digest, moving_tag(history.cell))

    def as_json(self) -> dict[str, Any]:
        target = self.target
        return {
            "cell": self.history.cell,
            "tag": self.history.tag,
            "old": self.history.digest,
            "new": target.digest if target else self.history.digest,
            "version": target.version if target else None,
            "moved": self.moves,
            "reason": self.reason,
        }


def plan_rollback(histories: Sequence[TagHistory], to: str | None) -> list[TagMove]:
    """Return where a rollback would move each cell's moving tag, or why the tag would stay.

    `to` is a version or a digest prefix. Without it, the last release is undone.
    """
    if not any(history.digest for history in histories):
        hint = "they were published with --no-moving-tag; point your jobs at an earlier version's tag instead"
        raise InputError("none of these cells has a moving tag to roll back", hint=hint)
    moves = _undoing_the_last(histories) if to is None else _going_to(to, histories)
    return [move if move.history.digest else TagMove(move.history, reason="there is no such tag") for move in moves]


def _undoing_the_last(histories: Sequence[TagHistory]) -> list[TagMove]:
    """Return the moves that undo the last release. Cells which that release didn't change keep their image."""
    if not (arrivals := list(filter(None, map(_arrival, histories)))):
        raise InputError("no record says which release came before the current one", hint=_choices(histories))
    undone = {_release_of(record) for history in histories for record in history.undone}
    newest_first = sorted(arrivals, key=lambda record: record.date, reverse=True)
    for last in newest_first:
        moves = [_undoing(last, history) for history in histories]
        if any(move.moves for move in moves):
            return moves
        # Cells that an undone release added still point to it. Skip that release, or it would block the next rollback.
        if _release_of(last) not in undone:
            break
    raise InputError(f"the cells that {_name_of(last)} changed have no earlier release", hint=_choices(histories))


def _undoing(last: ReleaseRecord, history: TagHistory) -> TagMove:
    if not (arrival := _arrival(history)) or _release_of(arrival) != _release_of(last):
        return TagMove(history, reason=f"{_name_of(last)} did not change this cell")
    if not (earlier := history.way_back[1:]):
        return TagMove(history, reason="it has no earlier release")
    return TagMove(history, history.release_at(earlier[0]), step=earlier[0])


def _arrival(history: TagHistory) -> ReleaseRecord | None:
    return history.current.record if history.current else None


def _release_of(record: ReleaseRecord) -> str | datetime:
    """Return what identifies a record's release: its version, or else its date.

    The version comes first because parallel jobs that publish one version each record their own date.
    """
    return record.version or record.date


def _name_of(record: ReleaseRecord) -> str:
    return f"release {record.version}" if record.version else "the last publish"


def _going_to(to: str, histories: Sequence[TagHistory]) -> list[TagMove]:
    def move_of(history: TagHistory) -> TagMove:
        matching = [release for release in history.releases if not release.is_gone and _is_called(release, to)]
        if len({release.digest for release in matching}) > 1:
            raise InputError(f"several images of {history.cell} start with {to}", hint="give more of the digest")
        if not matching:
            return TagMove(history, reason=f"it has no release {to}")
        target = best_of(matching)
        return TagMove(
            history, target, "it already points to that release" if target.is_current else None, history.step_of(target)
        )

    moves = list(map(move_of, histories))
    if not any(move.target for move in moves):
        names = {release.name for history in histories for release in history.releases if not release.is_gone}
        raise InputError(f"there is no release '{to}' of these cells", hint=suggest(to, names))
    return moves


def _is_called(release: PastRelease, typed: str) -> bool:
    if typed.startswith("sha256:"):
        return typed != "sha256:" and release.digest.startswith(typed)
    return release.version == typed and release.has_release_tag


def _choices(histories: Sequence[TagHistory]) -> str:
    others = (one for history in histories for one in history.releases if not one.is_current and not one.is_gone)
    if names := list(dict.fromkeys(release.name for release in others)):
        return f"name the release to go back to: {' or '.join(f'--to {name}' for name in names)}"
    return "the registry has no other release of these cells; publish a fixed image instead"
