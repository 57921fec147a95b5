"""Finds unwanted packages in a solution: pre-releases, and packages whose extras need a later version of another."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.lock.holding.limit import Limit, LimitPriority
from envkiln.lock.holding.survey import SolutionSurvey, lowest_admitted
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.finder import installable
from envkiln.model.facts import framework_of

_CONCURRENT_READS = 8
_MOST_READ = 120


def prerelease_limits(survey: SolutionSurvey) -> Iterator[Limit]:
    """Yield limits that replace unrequested pre-releases with final versions, preferably the newest.

    uv may choose a pre-release just to keep another package at its newest version.
    """
    for name, chosen in survey.solution.items():
        if not chosen.candidate.version.is_prerelease or name in survey.kept or not _may_move(survey, name):
            continue
        asked = survey.asked_of(name, survey.solution)
        listed = list(installable(survey.pip.listed(name), survey.pip.python))
        wheels = (one.version for one in listed if one.is_wheel or not chosen.candidate.is_wheel)
        finals = [version for version in wheels if not version.is_prerelease and asked.contains(version)]
        if finals and not (survey.policy.cell.spec.pip.allows_prereleases or survey.asked_of(name, ()).prereleases):
            early = "".join(f",!={one.version}" for one in listed if one.version.is_prerelease)
            why = f"{chosen.candidate.version} was skipped because it is a pre-release"
            newest, oldest = f">={max(finals).public}{early}", f">={min(finals).public}{early}"
            yield Limit(name, newest, LimitPriority.HOLD, "pre-release", why, fallback=oldest)


class Rejection(NamedTuple):
    project: str
    other: str
    version: Version
    """The cell's version of `other`, which is older than the extras of `project` require."""
    bounds: SpecifierSet

    def __str__(self) -> str:
        return f"works only with {self.other}{self.bounds}, and the cell has {self.version}"


def rejections_in(survey: SolutionSurvey) -> Iterator[Rejection]:
    """Yield each case where a package's extras require a later version of another project than the cell has.

    A package may declare its lower bound on torch only in an extra, and still refuse to use an older torch. Unless the
    other project is a framework, this counts only if the user requests both packages.
    """
    frameworks = {name: Version(one.version) for name, one in survey.pip.provided.items() if framework_of(name)}
    frameworks |= {name: survey.version(name) for name in survey.solution if framework_of(name)}
    pins = {name: survey.version(name) for name in survey.capped if name in survey.requested}
    for name, chosen in survey.solution.items():
        fixed = frameworks | pins if name in survey.requested else frameworks
        for other, bounds in survey.optional_bounds(chosen.metadata, fixed).items():
            if _rejects(bounds, fixed[other]):
                yield Rejection(name, other, fixed[other], bounds[0])


def rejection_limits(survey: SolutionSurvey) -> Iterator[Limit]:
    for rejection in rejections_in(survey):
        name, other, version, _ = rejection
        were_locked_together = {name, other} <= set(survey.kept) and not survey.was_lowered(other, version)
        if were_locked_together or not _may_move(survey, name):
            continue
        if older := _newest_that_accepts(survey, survey.solution[name].candidate, other, version):
            yield Limit(
                name, f"<={older.public}", LimitPriority.HOLD, f"extra for {other}", f"that version {rejection}"
            )


def _may_move(survey: SolutionSurvey, name: str) -> bool:
    is_provided = survey.solution[name].candidate.is_provided
    return not (is_provided or name in survey.named_by_features) and survey.is_free(name)


def _rejects(alternatives: Sequence[SpecifierSet], version: Version) -> bool:
    """Return whether a version is too old for every one of the bounds.

    A version that is too new doesn't count, because downgrading the dependent package can't fix that.
    """
    return Version(version.public) < lowest_admitted(alternatives)


def _newest_that_accepts(survey: SolutionSurvey, chosen: Candidate, other: str, version: Version) -> Version | None:
    listed, asked = installable(survey.pip.listed(chosen.name), survey.pip.python), survey.asked_of(chosen.name, ())
    older = [one for one in listed if one.is_wheel and one.version < chosen.version and not one.version.is_prerelease]
    older = [one for one in older if asked.contains(one.version)][:_MOST_READ]
    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        for start in range(0, len(older), _CONCURRENT_READS):
            batch = older[start : start + _CONCURRENT_READS]
            for candidate, metadata in zip(batch, pool.map(survey.pip.read, batch), strict=True):
                # A version that doesn't mention the other project at all can't use it either, so stop looking.
                if not any(metadata.requirements_on(other)):
                    return None
                if not _rejects(survey.optional_bounds(metadata, [other]).get(other, ()), version):
                    return candidate.version
    return None
