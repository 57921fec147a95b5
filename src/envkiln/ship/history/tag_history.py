"""Reconstructs the history of a cell's moving tag, which is the order in which rollbacks go back.

Each publish that moved the tag is an entry of the history (a `TagStep`, not a `run` step), and its record says which
image the tag pointed to before. An image may have been published several times, so the previous entry is the latest one
at which the tag pointed to that image. If a rollback or a retirement would make this rule give a wrong answer, it
stores a `TagNote` in the registry, which overrides the rule.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from envkiln.model.release_record import ReleaseRecord, TagNote
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.publish.names import moving_tag, short_digest


class TagStep(NamedTuple):
    id: str
    digest: str
    record: ReleaseRecord | None = None
    """The record of the publish that moved the tag to this image. If it is None, the tag's earlier history is unknown.
    """


@dataclass(frozen=True)
class TagHistory:
    """The history of one cell's moving tag in one repository."""

    releases: Sequence[PastRelease]
    """The cell's releases, newest first."""
    digest: str | None
    """The digest that the moving tag points to, or None if there is no moving tag."""
    notes: Sequence[TagNote] = ()

    @property
    def cell(self) -> str:
        return self.releases[0].cell

    @property
    def repository(self) -> str:
        return self.releases[0].repository

    @property
    def tag(self) -> str:
        return f"{self.repository}:{moving_tag(self.cell)}"

    @cached_property
    def current(self) -> TagStep | None:
        return self._step_at(self.digest)

    @property
    def current_name(self) -> str | None:
        return self.release_at(self.current).name if self.current else self.digest and short_digest(self.digest)

    @cached_property
    def way_back(self) -> list[TagStep]:
        """Return the moving tag's current history entry, and then the entry that each further rollback would reach.

        Releases that were already rolled back are left out.
        """
        # If someone pointed the tag at an image that is not a release, start from the last publish.
        last = max(self._publishes, key=lambda step: self._dates[step.id], default=None)
        gone = {release.digest for release in self.releases if release.is_gone}
        steps = (step for step in self._from(self.current or last, self._before) if step.digest not in gone)
        return [next(same) for _, same in groupby(steps, key=lambda step: step.digest)]

    @cached_property
    def releases_on_way_back(self) -> list[PastRelease]:
        return list(map(self.release_at, self.way_back))

    @cached_property
    def undone(self) -> list[ReleaseRecord]:
        """Return the records of the publishes that moved the cell's moving tag and were later rolled back."""
        standing = {step.id for step in self._from(self.current, self._before)}
        return [step.record for step in self._publishes if step.record and step.id not in standing]

    def release_at(self, step: TagStep) -> PastRelease:
        """Return the release that the moving tag stood for at one entry (`step`) of its history.

        If the same image was published several times during that entry, return the newest of those releases.
        """
        same_image = [release for release in self.releases if release.digest == step.digest]
        return best_of([release for release in same_image if step in self._steps_of(release)] or same_image)

    def step_of(self, release: PastRelease) -> TagStep:
        return self._steps_of(release)[-1]

    def note_for_move(self, target: TagStep) -> TagNote | None:
        """Return a note for the registry which says that the moving tag went back to the history entry `target`.

        The note is needed if that image was published more than once. Return None if the digest alone identifies the
        entry.
        """
        return None if self._step_at(target.digest) == target else self._note(target, self._before)

    def note_for_removal(self, removed: Collection[PastRelease]) -> TagNote | None:
        """Return a note for the registry that preserves the moving tag's rollback order once `removed` are deleted.

        It replaces all older notes. Return None if the remaining releases give the right order by themselves.
        """
        left = replace(self, releases=[release for release in self.releases if release not in removed], notes=())
        before = {}
        for step in left._publishes:
            earlier = self._from(self._before[step.id], self._before)
            before[step.id] = next((one for one in earlier if one.id in left._steps), None)
        is_clear = (before, self.current) == (left._before, left.current) and left._stood.items() <= self._stood.items()
        return None if is_clear else self._note(self.current, before)

    def _note(self, current: TagStep | None, before: dict[str, TagStep | None]) -> TagNote:
        # The new note must sort last, even if this host's clock is behind another's.
        latest = max([datetime.now(UTC), *self._dates.values(), *(note.date for note in self.notes)])
        return TagNote(
            cell=self.cell,
            date=latest + timedelta(microseconds=1),
            current=current.id if current else None,
            before={id: step.id if step else None for id, step in before.items()},
            stood_at={id: step.id for id, step in self._stood.items()},
        )

    @cached_property
    def _publishes(self) -> list[TagStep]:
        records = (stored for release in self.releases for stored in release.records if stored.record.moved_tag)
        oldest_first = sorted(records, key=lambda stored: stored.record.date)
        return [TagStep(_id_of(stored.digest), stored.record.digest, stored.record) for stored in oldest_first]

    @cached_property
    def _dates(self) -> dict[str, datetime]:
        return {step.id: step.record.date for step in self._publishes if step.record}

    @cached_property
    def _steps(self) -> dict[str, TagStep]:
        images = (TagStep(_id_of(release.digest), release.digest) for release in self.releases)
        return {step.id: step for step in (*images, *self._publishes)}

    @cached_property
    def _visits(self) -> dict[str, list[tuple[datetime, TagStep]]]:
        """Map each image's digest to the (date, history entry) of each time that the moving tag was pointed at it.

        The oldest comes first.
        """
        dated = [(note.date, note.current or "") for note in self.notes]
        visits = defaultdict(list)
        for date, id in sorted([*dated, *((date, id) for id, date in self._dates.items())]):
            if step := self._steps.get(id):
                visits[step.digest].append((date, step))
        return dict(visits)

    def _step_at(self, digest: str | None, date: datetime | None = None) -> TagStep | None:
        """Return the latest entry of the moving tag's history, as of `date`, in which the tag pointed to `digest`.

        `date` defaults to now. Return None if the image is not a release.
        """
        if earlier := [step for since, step in self._visits.get(digest or "", ()) if not date or since < date]:
            return earlier[-1]
        # Skip releases first recorded after `date`: such an image was retired and later published again.
        for release in (release for release in self.releases if release.digest == digest):
            if not date or not release.records or release.records[0].record.date <= date:
                return self._steps[_id_of(release.digest)]
        return None

    def _steps_of(self, release: PastRelease) -> list[TagStep]:
        ids = [_id_of(stored.digest) for stored in release.records] or [_id_of(release.digest)]
        return [self._stood.get(id) or self._steps[id] for id in ids]

    @property
    def _last_note(self) -> TagNote | None:
        return max(self.notes, key=lambda note: note.date, default=None)

    @cached_property
    def _stood(self) -> dict[str, TagStep]:
        """Map the id of each publish that left the moving tag unchanged to the history entry that was current then."""
        noted, stood = self._last_note.stood_at if self._last_note else {}, {}
        for _, digest, record in (stored for release in self.releases for stored in release.records):
            step = self._steps.get(noted.get(id := _id_of(digest), "")) or self._step_at(record.digest, record.date)
            if step and not record.moved_tag:
                stood[id] = step
        return stood

    @cached_property
    def _before(self) -> dict[str, TagStep | None]:
        """Map the id of each publish that moved the tag to the history entry that rolling the publish back leads to.

        Cycles are cut, so rollbacks always end.
        """
        noted = self._last_note.before if self._last_note else {}
        before: dict[str, TagStep | None] = {}
        for step in self._publishes:
            assert step.record
            if step.id in noted:
                earlier = self._steps.get(noted[step.id] or "")
            else:
                earlier = self._step_at(step.record.replaced, step.record.date)
            before[step.id] = None if step in self._from(earlier, before) else earlier
        return before

    @staticmethod
    def _from(step: TagStep | None, before: dict[str, TagStep | None]) -> Iterator[TagStep]:
        while step:
            yield step
            step = before.get(step.id)


def best_of(same_image: Sequence[PastRelease]) -> PastRelease:
    """Return the newest of several releases of one image, preferring one that still has its version tag."""
    return max(same_image, key=lambda release: (release.has_release_tag, release.order))


def _id_of(digest: str) -> str:
    return digest.partition(":")[2][:16]
