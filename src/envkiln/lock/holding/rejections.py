"""Finds the packages of a solution that should not be there: pre-releases, and those that reject a neighbour."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.lock.holding.limit import Firmness, Limit
from envkiln.lock.holding.survey import Survey, optional_bounds
from envkiln.lock.pip.candidate import Candidate, CoreMetadata
from envkiln.lock.pip.finder import installable
from envkiln.model.facts import framework_of
from envkiln.spec.language.requirements import requirement_name

_READ_AT_ONCE = 8
_MOST_READ = 120


def against_prereleases(survey: Survey) -> Iterator[Limit]:
    """uv takes a pre-release to keep another package new. The last final release is preferred, and then any."""
    for name, chosen in survey.solution.items():
        if not chosen.candidate.version.is_prerelease or name in survey.kept or not _may_move(survey, name):
            continue
        asked = survey.asked_of(name, survey.solution)
        listed = list(installable(survey.pip.listed(name), survey.pip.python))
        wheels = (one.version for one in listed if one.is_wheel or not chosen.candidate.is_wheel)
        finals = [version for version in wheels if not version.is_prerelease and asked.contains(version)]
        if finals and not (survey.wishes.cell.spec.pip.allows_prereleases or survey.asked_of(name, ()).prereleases):
            early = "".join(f",!={one.version}" for one in listed if one.version.is_prerelease)
            why = f"{chosen.candidate.version} would fit too, and is a pre-release"
            newest, oldest = f">={max(finals).public}{early}", f">={min(finals).public}{early}"
            yield Limit(name, newest, Firmness.HOLD, "pre-release", why, fallback=oldest)


def against_rejections(survey: Survey, held: Collection[str]) -> Iterator[Limit]:
    """A package may state its lower bound on torch only in an extra, and still refuse to use an older one."""
    fixed = {name: survey.version(name) for name in (*survey.capped, *held) if name in survey.solution}
    fixed |= {name: Version(one.version) for name, one in survey.pip.provided.items() if framework_of(name)}
    fixed |= {name: survey.version(name) for name in survey.solution if framework_of(name)}
    for name, chosen in survey.solution.items() if fixed else ():
        if not (_may_move(survey, name) and (rejected := _rejected(survey, chosen.metadata, fixed))):
            continue
        other, bounds = rejected
        were_locked_together = {name, other} <= set(survey.kept) and not survey.was_lowered(other, fixed[other])
        if not were_locked_together and (older := _newest_that_accepts(survey, chosen.candidate, fixed)):
            why = f"that needs {other}{bounds} to use it, and the cell has {fixed[other]}"
            yield Limit(name, f"<={older.public}", Firmness.HOLD, "extra", why)


def _may_move(survey: Survey, name: str) -> bool:
    is_provided = survey.solution[name].candidate.is_provided
    return not (is_provided or name in survey.named_by_features) and survey.is_free(name)


def _rejected(survey: Survey, metadata: CoreMetadata, fixed: dict[str, Version]) -> tuple[str, SpecifierSet] | None:
    """Return a project that is too old for every extra that names it. Going back can't mend one that is too new."""

    def is_too_old(version: Version, bounds: SpecifierSet) -> bool:
        lower = (bound for bound in bounds if bound.operator in (">", ">=", "~=", "=="))
        return any(Version(version.public) < Version(bound.version.removesuffix(".*")) for bound in lower)

    relevant = metadata._replace(requires=tuple(line for line in metadata.requires if requirement_name(line) in fixed))
    for other, alternatives in optional_bounds(relevant, survey.pip.python).items():
        if other != metadata.name and all(is_too_old(fixed[other], bounds) for bounds in alternatives):
            return other, alternatives[0]
    return None


def _newest_that_accepts(survey: Survey, chosen: Candidate, fixed: dict[str, Version]) -> Version | None:
    listed = installable(survey.pip.listed(chosen.name), survey.pip.python)
    asked = survey.asked_of(chosen.name, ())
    older = [one for one in listed if one.is_wheel and one.version < chosen.version and not one.version.is_prerelease]
    older = [one for one in older if asked.contains(one.version)][:_MOST_READ]
    with ThreadPoolExecutor(_READ_AT_ONCE) as pool:
        for start in range(0, len(older), _READ_AT_ONCE):
            batch = older[start : start + _READ_AT_ONCE]
            for candidate, metadata in zip(batch, pool.map(survey.pip.read, batch), strict=True):
                if not _rejected(survey, metadata, fixed):
                    return candidate.version
    return None
