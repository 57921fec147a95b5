"""Works out the way by which a cell's moving tag came to its image, which is the way that rollbacks go back.

Each publish that moved the tag is a step, and its record says which image the tag left. One image may have been
published several times, so the step before is the last one at which the tag had that image. A rollback or a retirement
after which this rule would give a wrong answer leaves a note, and the note decides.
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
    """None if no publish brought the tag there. Nothing is then known of the steps before."""


@dataclass(frozen=True)
class TagHistory:
    """One cell in one repository."""

    releases: Sequence[PastRelease]
    """The newest first."""
    digest: str | None
    """What its moving tag names. None if it has none."""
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
        """The present step, and then where each rollback would lead. A release that was undone is not among them."""
        # If someone gave the tag to an image that is no release, the last publish is the best guess.
        last = max(self._publishes, key=lambda step: self._dates[step.id], default=None)
        gone = {release.digest for release in self.releases if release.is_gone}
        steps = (step for step in self._from(self.current or last, self._before) if step.digest not in gone)
        return [next(same) for _, same in groupby(steps, key=lambda step: step.digest)]

    @cached_property
    def releases_on_way_back(self) -> list[PastRelease]:
        return list(map(self.release_at, self.way_back))

    @cached_property
    def undone(self) -> list[ReleaseRecord]:
        """The publishes that moved the tag, and that it has left by a rollback."""
        standing = {step.id for step in self._from(self.current, self._before)}
        return [step.record for step in self._publishes if step.record and step.id not in standing]

    def release_at(self, step: TagStep) -> PastRelease:
        """The newest release that the image had while the tag stood at this step."""
        same_image = [release for release in self.releases if release.digest == step.digest]
        return best_of([release for release in same_image if step in self._steps_of(release)] or same_image)

    def step_of(self, release: PastRelease) -> TagStep:
        return self._steps_of(release)[-1]

    def note_for_move(self, target: TagStep) -> TagNote | None:
        """None if the tag's new image says enough."""
        return None if self._step_at(target.digest) == target else self._note(target, self._before)

    def note_for_removal(self, removed: Collection[PastRelease]) -> TagNote | None:
        """Return the note that replaces all others once these records are gone. None if no note is needed then."""
        left = replace(self, releases=[release for release in self.releases if release not in removed], notes=())
        before = {}
        for step in left._publishes:
            earlier = self._from(self._before[step.id], self._before)
            before[step.id] = next((one for one in earlier if one.id in left._steps), None)
        is_clear = (before, self.current) == (left._before, left.current) and left._stood.items() <= self._stood.items()
        return None if is_clear else self._note(self.current, before)

    def _note(self, current: TagStep | None, before: dict[str, TagStep | None]) -> TagNote:
        # It must count as the latest, even if this host's clock is behind another's.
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
        """By image, each time that the tag is known to have come to it, the oldest first."""
        dated = [(note.date, note.current or "") for note in self.notes]
        visits = defaultdict(list)
        for date, id in sorted([*dated, *((date, id) for id, date in self._dates.items())]):
            if step := self._steps.get(id):
                visits[step.digest].append((date, step))
        return dict(visits)

    def _step_at(self, digest: str | None, date: datetime | None = None) -> TagStep | None:
        """Where the tag stood if it named this image at that date, or names it now. None if that is no release."""
        if earlier := [step for since, step in self._visits.get(digest or "", ()) if not date or since < date]:
            return earlier[-1]
        # An image that was retired and published again is not the one that the tag named at that date.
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
        """For each publish that did not move the tag, the step that had its image."""
        noted, stood = self._last_note.stood_at if self._last_note else {}, {}
        for _, digest, record in (stored for release in self.releases for stored in release.records):
            step = self._steps.get(noted.get(id := _id_of(digest), "")) or self._step_at(record.digest, record.date)
            if step and not record.moved_tag:
                stood[id] = step
        return stood

    @cached_property
    def _before(self) -> dict[str, TagStep | None]:
        """For each publish, the step that its rollback leads to. It has no cycle, so rollbacks come to an end."""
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
    """The newest that has a version to be called by."""
    return max(same_image, key=lambda release: (release.has_release_tag, release.order))


def _id_of(digest: str) -> str:
    return digest.partition(":")[2][:16]
