"""Finds the packages in a solution that an old version depends on, and the date to hold each of them back to."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from envkiln.lock.holding.policy import is_never_tied
from envkiln.lock.holding.survey import SolutionSurvey
from envkiln.lock.holding.timeline import DatedRelease, Era, era_of, release_for_era, series_began
from envkiln.model.facts import holding_facts
from envkiln.spec.language.requirements import requirement_name


class Tie(NamedTuple):
    era: Era
    release: DatedRelease
    """The version to hold the package back to, before the bounds set by packages that stay new are considered."""
    within: SpecifierSet
    is_loose: bool
    """Whether this held-back package is only an optional dependency, and so not worth downgrading another package for.
    """


class _PendingTie(NamedTuple):
    era: Era
    is_loose: bool
    project: str


@dataclass
class Ties:
    survey: SolutionSurvey
    moved: Collection[str]
    """The projects that were downgraded as a side effect of holding others back.

    Each now counts as an old version, whose dependencies are held back too.
    """
    old_releases: dict[str, Era] = field(default_factory=dict)
    tied: dict[str, Tie] = field(default_factory=dict)
    undated: set[str] = field(default_factory=set)
    """The projects that might need holding back, but whose index gives no upload dates."""

    def __post_init__(self) -> None:
        survey, leads = self.survey, list[_PendingTie]()
        # The `as_of` date overrides the dates of a project's pins, because its authors ran those pins with the packages
        # of that date.
        dated = set(map(requirement_name, survey.policy.dated(survey.own_lines))) & survey.solution.keys()
        if stated := survey.policy.stated_era:
            for name in dated:
                leads += [_PendingTie(stated, False, name)] if survey.is_free(name) else self._leads(name, stated)
        pins = [name for name in survey.capped if survey.is_pinned(name) and name not in dated]
        self._follow(leads := [*leads, *self._from(pins)])
        # Skip the packages that are already tied. Their own, earlier upload dates would pull the rest further back.
        if more := self._from(name for name in self._possibly_old() if name not in (*pins, *dated, *self.tied)):
            self._follow([*leads, *more])

    def _possibly_old(self) -> Iterator[str]:
        """Yield the packages that may be at an old version because of an upper bound, a pin or a downgrade."""
        survey = self.survey
        for name, chosen in survey.solution.items():
            needs_a_pin = name in survey.requested and not survey.capped.keys().isdisjoint(chosen.needs)
            if name in survey.capped or needs_a_pin or name in self.moved:
                yield name

    def _from(self, suspects: Iterable[str]) -> list[_PendingTie]:
        """Record which `suspects` are at an old version, and return the packages to hold back to their upload dates.

        Those are their direct dependencies, optional ones included, and add-ons from the same authors.
        """
        self.survey.read_ahead(names := [name for name in suspects if self._may_matter(name)])
        self.old_releases |= (old := {name: era for name in names if (era := self._era_if_old(name))})
        return [lead for name, era in old.items() for lead in self._leads(name, era)]

    def _may_matter(self, name: str) -> bool:
        """Return whether a package has a dependency or an add-on that could be held back.

        If not, the package's upload date needn't be fetched.
        """
        survey = self.survey
        undeclared = holding_facts().undeclared.keys() & {*survey.solution, *survey.pip.provided}
        movable = undeclared.difference(survey.kept, survey.capped)
        movable.update(filter(self._may_be_held, self._neighbours(name)))
        return bool(movable) and not survey.solution[name].candidate.direct

    def _era_if_old(self, name: str) -> Era | None:
        survey, version = self.survey, self.survey.version(name)
        if not (day := survey.day_of(name)):
            self.undated |= {name} if survey.has_later(name) and not survey.releases(name) else set()
            return None
        if not (survey.policy.is_old(day) and (survey.is_pinned(name) or survey.has_later(name))):
            return None
        return era_of(name, version, day, overrides_pins=survey.was_lowered(name, version))

    def _neighbours(self, name: str) -> Iterator[str]:
        yield from self.survey.solution[name].needs
        yield from self.survey.optional[name]
        yield from self._add_ons(name)

    def _add_ons(self, name: str) -> Iterator[str]:
        """Yield the packages from the same authors that depend on this one with no lower bound.

        Authors test such add-ons only against their current versions.
        """
        repository_owner = self.survey.solution[name].metadata.repository_owner
        for other, chosen in self.survey.solution.items() if repository_owner else ():
            if chosen.metadata.repository_owner == repository_owner and name in chosen.needs:
                bounds = (bound for line in chosen.metadata.requirements_on(name) for bound in line.specifier)
                if not any(bound.operator in (">", ">=", "==", "~=") for bound in bounds):
                    yield other

    def _leads(self, name: str, era: Era) -> Iterator[_PendingTie]:
        firm = {*self.survey.solution[name].needs, *self.survey.requested}
        yield from (_PendingTie(era, other not in firm, other) for other in self._neighbours(name))

    def _may_be_held(self, name: str) -> bool:
        survey = self.survey
        return not is_never_tied(name) and name not in survey.named_by_features and survey.is_free(name)

    def _follow(self, leads: list[_PendingTie]) -> None:
        if not_before := dict(self._dates_after_deletions(self._walk(leads, {}))):
            self._walk(leads, not_before)

    def _dates_after_deletions(self, absent: Iterable[str]) -> Iterator[tuple[str, date]]:
        """Yield (project, later date to hold it back to) where the index has deleted a project's early files.

        PyPI did so with jaxlib's. If an old package requires such a project, both get the date of the project's
        earliest remaining file.
        """
        survey = self.survey
        then = {name: tie.release.version for name, tie in self.tied.items()}
        then |= {name: survey.version(name) for name in self.old_releases if name not in then}
        for name in absent:
            users = (one for one in then if name in (*survey.solution[one].needs, *survey.optional[one]))
            named_by = [one for one in users if any(survey.metadata_of(one, then[one]).requirements_on(name))]
            if day := min((release.day for release in survey.releases(name) if release.is_usable), default=None):
                yield from ((one, day) for one in (name, *named_by) if named_by)

    def _walk(self, leads: list[_PendingTie], not_before: dict[str, date]) -> set[str]:
        """Hold back the dependencies of old pins to the versions that existed in each pin's time, transitively.

        `leads` lists the dependencies to start from, each with the time of the old pin that requires it. The chosen
        versions are stored in `self.tied`. Return the projects that have no usable version for their date.

        If a package is reached with several dates, the earliest wins. A later dependent declares the lower bounds that
        it needs, but an earlier one could not know its upper bounds.
        """
        survey, seen = self.survey, set[str]()
        survey.read_ahead(survey.solution if leads else ())
        heapq.heapify(leads := [*leads])
        while leads:
            era, is_loose, name = heapq.heappop(leads)
            is_settled = name in self.old_releases and self.old_releases[name].day <= era.day
            if name in seen or is_settled or not self._may_be_held(name):
                continue
            seen.add(name)
            era = era._replace(day=max(era.day, not_before.get(name, date.min)))
            releases = survey.releases(name, within := self._within(name))
            self.undated |= set() if releases or not survey.has_choice(name) else {name}
            release = release_for_era(releases, era, survey.pip.python.version)
            if release and (lowest := survey.first_with_its_extras(name, release.version)) > release.version:
                releases = survey.releases(name, within := within & f">={lowest.public}")
                release = release_for_era(releases, era, survey.pip.python.version)
            if release:
                self.tied[name] = Tie(era, release, within, is_loose)
                # If the chosen version is later than the target date, its dependencies need that later date too.
                era = era._replace(day=max(era.day, series_began(releases, release.version)))
            # A private index may give no dates, but the public index may still date the package's dependencies, so we
            # go on.
            for need in survey.solution[name].needs if release or not releases else ():
                heapq.heappush(leads, _PendingTie(era, is_loose, need))
        return seen - self.tied.keys()

    def _within(self, name: str) -> SpecifierSet:
        """Return the version range that a package must stay in when it is held back.

        The range comes from the user's requirements, and from the dependencies and extras of the packages that the user
        has pinned or given an upper bound.
        """
        survey = self.survey
        pinned = [other for other in survey.solution if other in survey.capped]
        within = survey.asked_of(name, pinned)
        versions = [release.version for release in survey.releases(name, within) if release.is_usable]
        for other in self.old_releases.keys() & pinned:
            bounds = survey.optional[other].get(name, ())
            if admitted := [version for version in versions if any(one.contains(version) for one in bounds)]:
                within &= SpecifierSet(f">={min(admitted).public},<={max(admitted).public}")
        return within
