"""Holds back pip packages during one attempt at a solve.

The cell is first solved without holds. Each package that an old version depends on then gets its version from that time
as a preference, which uv ignores if another package needs a later one. Only later major versions are ruled out by a
real constraint, so that in that case uv downgrades the other package instead.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from packaging.version import Version

from envkiln.base.log import log
from envkiln.base.versions import series
from envkiln.lock.holding.limit import Limit, LimitPriority
from envkiln.lock.holding.rejections import prerelease_limits, rejection_limits
from envkiln.lock.holding.survey import SolutionSurvey, lowest_admitted
from envkiln.lock.holding.ties import Tie, Ties
from envkiln.lock.holding.timeline import next_break, release_for_era
from envkiln.model.facts import holding_facts

_MOST_ROUNDS = 6
"""The most rounds of holding back. Each round handles the dependencies of the versions that the last round chose."""


@dataclass
class PipHolds:
    preferred: dict[str, Version] = field(default_factory=dict)
    limits: dict[tuple[str, str], Limit] = field(default_factory=dict)
    waived: dict[tuple[str, str], Limit] = field(default_factory=dict)
    ties: Ties | None = None
    before_holds: dict[str, Version] = field(default_factory=dict)
    """The versions that the solver chose before any package was held back by date."""
    has_given_up: bool = False
    _floors: dict[str, Limit] = field(default_factory=dict)
    """Lower bounds for the packages that had to be downgraded because another package was held back."""
    _rounds: int = 0

    def constraints(self, provided: Collection[str]) -> list[Limit]:
        """Return the version limits to pass to uv in order to hold packages back.

        `provided` names the projects that are already installed, as by conda. They get no lower bound, because conda
        may change their versions.
        """
        limits = [*self.limits.values(), *self._stay_new()]
        return [limit for limit in limits if limit.priority == LimitPriority.HOLD or limit.project not in provided]

    def refine(self, survey: SolutionSurvey) -> bool:
        """Hold back the packages in pip's solution that are too new, and return whether pip must solve again.

        Those are unrequested pre-releases, packages whose extras need a later version of another package, and the
        dependencies of old packages.
        """
        if self.has_given_up or survey.policy.are_off:
            return False
        return (
            self._add(prerelease_limits(survey), survey)
            or self._add(rejection_limits(survey), survey)
            or self._hold_by_date(survey)
        )

    def relax_one_limit(self, involved: Collection[str], provided: Collection[str]) -> bool:
        """Relax the lowest-priority limit that is involved in a conflict. Return False if there is none."""
        limits = [limit for limit in self.constraints(provided) if limit.project in involved]
        if not limits:
            return False
        first = min(limits, key=lambda limit: (limit.priority, limit.project))
        log.debug("relaxing the limit %s", first)
        if first.priority == LimitPriority.STAY_NEW and first.key not in self.limits:
            untied = (one for one in limits if one.priority == LimitPriority.STAY_NEW and one.key not in self.limits)
            self._floors |= {one.project: self._floor(one) for one in untied}
        elif first.key not in self.limits:
            del self.before_holds[first.project]
        elif first.fallback:
            self.limits[first.key] = first._replace(bounds=first.fallback, fallback="")
        else:
            self.waived[first.key] = self.limits.pop(first.key)
            # Packages that were downgraded only because of this limit may return to their newest versions.
            self._floors = {name: floor for name, floor in self._floors.items() if name not in involved}
        return True

    def give_up(self) -> bool:
        """Stop holding packages back, so that an error names only the user's lines. Return whether any was held."""
        had_any = bool(self.preferred or self.limits)
        if had_any:
            self.preferred, self.limits, self.ties, self.has_given_up = {}, {}, None, True
        return had_any

    def moved_in(self, survey: SolutionSurvey) -> set[str]:
        """Return the projects that were downgraded to stay compatible with other packages, and not by date."""
        lower = {name for name in self._floors if name in survey.solution and name in self.before_holds}
        lower = {name for name in lower if survey.version(name) < self.before_holds[name]}
        return lower | {project for project, kind in self.limits if kind.startswith("extra")}

    def _add(self, limits: Iterable[Limit], survey: SolutionSurvey) -> bool:
        new = [one for one in limits if one.key not in self.waived and self._is_new(one)]
        self.limits |= {limit.key: limit for limit in new}
        versions = {name: Version(one.version) for name, one in survey.pip.provided.items()}
        versions |= {name: survey.version(name) for name in survey.solution}
        return any(limit.project in versions and not limit.admits(versions[limit.project]) for limit in new)

    def _is_new(self, limit: Limit) -> bool:
        known = self.limits.get(limit.key)
        return not known or known.bounds not in (limit.bounds, limit.fallback)

    def _hold_by_date(self, survey: SolutionSurvey) -> bool:
        self.ties = ties = Ties(survey, self.moved_in(survey))
        if self._rounds == _MOST_ROUNDS or not (ties.tied or ties.old_releases):
            return False
        if not self._rounds:
            self.before_holds = {name: survey.version(name) for name in survey.solution if survey.is_free(name)}
        # In the first round the tied packages are still at new versions, so we ignore the bounds that they set.
        dependents = [name for name in survey.solution if self._rounds or name not in ties.tied]
        movable = {name: tie for name, tie in ties.tied.items() if tie.era.overrides_pins or name not in survey.kept}
        targets = {name: self._target(survey, name, tie, dependents) for name, tie in movable.items()}
        targets = {name: target for name, target in targets.items() if target <= self.before_holds.get(name, target)}
        is_new = any(survey.version(name) > target != self.preferred.get(name) for name, target in targets.items())
        before_holds = {name: self.before_holds.get(name) or survey.version(name) for name in movable}
        limits = [limit for name, tie in movable.items() for limit in _limits_of(survey, name, tie, before_holds[name])]
        self.preferred |= {name: target for name, target in targets.items() if is_new or name in self.preferred}
        self._rounds += 1
        return self._add([*limits, *_undeclared_limits(survey, ties)], survey) or is_new

    def _target(self, survey: SolutionSurvey, name: str, tie: Tie, dependents: Collection[str]) -> Version:
        """Return the version to hold a package back to: the one that best matches the target date in `tie`.

        The version must also be new enough for packages that use this one optionally, as pandas uses pyarrow.
        """
        lowest = {lowest_admitted(survey.optional[other].get(name, ())) for other in dependents}
        usable = ",".join(f">={version}" for version in lowest if version <= self.before_holds.get(name, version))
        releases = survey.releases(name, tie.within & survey.asked_of(name, dependents) & usable)
        return (release_for_era(releases, tie.era, survey.pip.python.version) or tie.release).version

    def _stay_new(self) -> Iterator[Limit]:
        if not (self.ties and (self.preferred or self.limits)):
            return
        held = {*self.preferred, *(one.project for one in self.limits.values() if one.priority == LimitPriority.HOLD)}
        survey, moves_pins = self.ties.survey, any(era.overrides_pins for era in self.ties.old_releases.values())
        for name in sorted(self.before_holds.keys() - held):
            is_kept = name in survey.kept and not moves_pins
            is_firm = is_kept or name in survey.of_features or name in holding_facts().always_new
            priority = LimitPriority.FLOOR if is_firm else LimitPriority.STAY_NEW
            yield self._floors.get(name) or Limit(name, f">={self.before_holds[name].public}", priority, "new")

    def _floor(self, limit: Limit) -> Limit:
        assert self.ties
        survey, eras = self.ties.survey, [*self.ties.old_releases.values(), *(t.era for t in self.ties.tied.values())]
        then = release_for_era(survey.releases(limit.project), min(eras), survey.pip.python.version) if eras else None
        lowest = min(then.version, self.before_holds[limit.project]) if then else self.before_holds[limit.project]
        return limit._replace(bounds=f">={lowest.public}", priority=LimitPriority.FLOOR)


def _limits_of(survey: SolutionSurvey, name: str, tie: Tie, before_holds: Version) -> Iterator[Limit]:
    usable = [release.version for release in survey.releases(name) if release.is_usable]
    if (major := next_break(tie.release.version)) and max(usable).major >= major and not tie.is_loose:
        yield Limit(name, f"<{major}", LimitPriority.HOLD, "major", tie.era.risk)
    # If two preferences conflict, as torchvision's and torchaudio's can over torch, uv may backtrack far on both. A
    # lower bound prevents that.
    if not any(name in chosen.needs for chosen in survey.solution.values()) and tie.release.version <= before_holds:
        yield Limit(name, f">={series(tie.release.version.base_version)}", LimitPriority.STAY_NEW, "time")
    # uv would backtrack to an sdist that doesn't build before it ignores a preference, so we require a version with
    # wheels.
    if survey.solution[name].candidate.is_wheel:
        yield Limit(name, f">={min(usable).public}", LimitPriority.FLOOR, "wheels")


def _undeclared_limits(survey: SolutionSurvey, ties: Ties) -> Iterator[Limit]:
    eras = [*ties.old_releases.values(), *(tie.era for tie in ties.tied.values())]
    for name, known in holding_facts().undeclared.items():
        era = min(eras)
        if era.day < known.before and name not in survey.capped and (era.overrides_pins or name not in survey.kept):
            yield Limit(
                name, f"<{known.below}", LimitPriority.HOLD, "undeclared", f"code from {era.day.year} {known.why}"
            )
