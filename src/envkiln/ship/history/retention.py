"""Decides which releases `release retire` may delete."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from envkiln.base.errors import InputError
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.repository import ImageRepository
from envkiln.ship.history.tag_history import TagHistory

_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class ReleaseRetention:
    release: PastRelease
    kept_because: str | None

    def as_json(self) -> dict[str, Any]:
        return self.release.as_json() | {"reason": self.kept_because}


@dataclass(frozen=True)
class Limits:
    keep: int
    """The number of releases to keep for each cell."""
    since: datetime | None

    @classmethod
    def parse(cls, keep: int | None, older_than: str | None) -> "Limits":
        if keep is None and older_than is None:
            raise InputError(
                "retire needs to know which releases to keep", hint="give --keep N, --older-than AGE or both"
            )
        if keep is not None and keep < 1:
            raise InputError(f"--keep {keep} would leave a cell with no release", hint="keep 1 or more")
        return cls(keep or 1, None if older_than is None else _moment(older_than))

    def spare(self, release: PastRelease, history: TagHistory) -> str | None:
        newest_first = [other for other in history.releases if other.records and not other.is_gone]
        if self._is_among_first(release, newest_first):
            return f"among the newest {self.keep}"
        if self.since and release.date and release.date >= self.since:
            return "newer than --older-than"
        # Count again along the rollback order, so that undone or unchanged releases don't displace rollback targets.
        return "needed for a rollback" if self._is_among_first(release, history.releases_on_way_back) else None

    def _is_among_first(self, release: PastRelease, releases: Sequence[PastRelease]) -> bool:
        """Return whether `release` is among the first `keep` of `releases`.

        Publishes without a version, such as nightly ones, don't count against a release that has a version.
        """
        rivals = [other for other in releases if other.has_release_tag or not release.has_release_tag]
        return release in rivals[: self.keep]


def retentions(
    chosen: Sequence[PastRelease],
    repositories: Sequence[ImageRepository],
    limits: Limits,
    uses: Mapping[str, str],
    parents_of: Callable[[PastRelease], Iterable[str]],
) -> list[ReleaseRetention]:
    """Return each release in `chosen` with the reason to keep it, or with None if it may be deleted.

    `uses` maps a digest or tag to whatever needs that image outside the registry. Releases that are not in `chosen` are
    always kept, and so are the images that a kept release is built on.
    """
    reasons = {
        release: _own_reason(release, repository, limits, uses) if release in chosen else "not chosen"
        for repository in repositories
        for release in repository.releases
    }
    pending = [release for release, reason in reasons.items() if reason and not release.is_gone]
    while pending:
        kept = pending.pop(0)
        parents = set(parents_of(kept))
        for release in (release for release, reason in reasons.items() if not reason and not release.is_gone):
            # Deleting an image deletes all of its tags, and many registries can't delete just one tag.
            if (release.repository, release.digest) == (kept.repository, kept.digest):
                reasons[release] = f"the same image as {kept.name}"
            elif release.repository == kept.repository and release.digest in kept.children:
                reasons[release] = f"part of {kept.name}"
            elif parents & release.digests:
                reasons[release] = f"{kept} is built on it"
            else:
                continue
            pending.append(release)
    return [ReleaseRetention(release, reasons[release]) for release in chosen]


def _own_reason(
    release: PastRelease, repository: ImageRepository, limits: Limits, uses: Mapping[str, str]
) -> str | None:
    if not release.records:
        return "no record says that envkiln published it"
    names = {*release.digests, *(f"{release.repository}:{tag}" for tag in release.tags)}
    if use := next((use for name, use in uses.items() if name in names), None):
        return use
    if release.is_gone:
        return None
    if tags := [tag for tag in release.tags if tag != release.release_tag]:
        return f"tagged {', '.join(tags)}"
    if indexes := [tag for tag, manifest in repository.unrecorded.items() if release.digest in manifest.children]:
        return f"part of {', '.join(indexes)}"
    return limits.spare(release, repository.histories[release.cell])


def _moment(typed: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+) ?([hdw])", typed.strip(), re.ASCII):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(typed.strip())
    except (ValueError, OverflowError):
        hint = "write an age such as 90d, 12w or 36h, or a date such as 2026-01-31"
        raise InputError(f"--older-than can't read '{typed}'", hint=hint) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
