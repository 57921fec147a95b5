"""Explains to the user which packages were held back, and which could not be."""

from collections.abc import Iterator

from packaging.version import Version

from envkiln.lock.holding.limit import LimitPriority
from envkiln.lock.holding.pip_holds import PipHolds
from envkiln.lock.holding.rejections import rejections_in
from envkiln.lock.holding.survey import SolutionSurvey
from envkiln.lock.holding.ties import Ties
from envkiln.lock.holding.timeline import current_on, next_break
from envkiln.lock.pip.finder import installable


def held_by(holds: PipHolds) -> dict[str, str]:
    """Return an explanation for each project that was held back below the newest version that its dependents allow."""
    if not holds.ties:
        return {}
    survey, causes = holds.ties.survey, {}
    for name, tie in holds.ties.tied.items():
        version = survey.version(name)
        has_moved = name in holds.preferred and version < holds.before_holds.get(name, version)
        could_be_later = any(one.is_usable and one.version > version for one in survey.releases(name))
        if has_moved or (could_be_later and (name in holds.preferred or version <= tie.release.version)):
            causes[name] = tie.era.risk
    causes |= {one.project: one.why for one in holds.limits.values() if one.why and one.project not in causes}
    versions = {name: Version(one.version) for name, one in survey.pip.provided.items()}
    versions |= {name: survey.version(name) for name in survey.solution}
    newer = {name: _newer(survey, name, versions[name]) for name in causes if name in versions}
    return {name: f"{name} is {versions[name]}, not {to.public}: {causes[name]}" for name, to in newer.items() if to}


def _newer(survey: SolutionSurvey, name: str, version: Version) -> Version | None:
    """Return a project's newest version, or None if its dependents allow nothing later than `version`."""
    listed = [one.version for one in installable(survey.pip.listed(name), survey.pip.python)]
    later = [one for one in listed if Version(one.public) > Version(version.public)]
    later = [one for one in later if not one.is_prerelease] or later
    asked = survey.asked_of(name, survey.solution if name in survey.solution else ())
    return max(later) if any(asked.contains(one, prereleases=True) for one in later) else None


def notes_on_holds(holds: PipHolds) -> Iterator[str]:
    if holds.has_given_up:
        yield "no package was held back to the date of an old pin, since the requirements can't be met that way"
    if not (ties := holds.ties):
        return
    survey = ties.survey
    for limit in holds.waived.values():
        is_broken = limit.project in survey.solution and not limit.admits(survey.version(limit.project))
        if limit.priority == LimitPriority.HOLD and is_broken:
            chosen = survey.solution[limit.project].candidate
            yield f"the requirements need {chosen}, so it could not be held back ({limit.why})"
    majors = {name: next_break(tie.release.version) for name, tie in ties.tied.items() if name in survey.kept}
    far = [name for name, major in majors.items() if major and survey.version(name).major >= major]
    if far := sorted(name for name in far if (name, "major") not in holds.waived):
        yield (
            f"the earlier pins of {', '.join(far)} were kept, and are much newer than {ties.tied[far[0]].era.cause}; "
            "`envkiln lock --update` picks versions from that date"
        )
    yield from (f"{survey.solution[one.project].candidate} {one}" for one in rejections_in(survey))
    yield from _too_old_for_python(ties)
    if ties.undated:
        names = ", ".join(sorted(ties.undated))
        yield f"the index gives no dates for {names}, so envkiln can't choose versions by date for them"


def _too_old_for_python(ties: Ties) -> Iterator[str]:
    """Yield a note for each package that can't be held back far enough, for lack of a wheel for the cell's Python."""
    survey = ties.survey
    for name, tie in sorted(ties.tied.items()):
        releases = survey.releases(name)
        then, is_compiled = current_on(tie.era.day, releases), survey.solution[name].candidate.is_compiled
        major = next_break(then) if then and then.major and is_compiled else None
        if major and not any(one.is_usable and one.version.major < major for one in releases):
            yield (
                f"{name} {then} would match {tie.era.cause}, but has no wheel for Python {survey.pip.python.series}; "
                f"if {name} {survey.version(name)} causes errors, use an older Python"
            )
