"""Estimates an imported project's date, from its last git commit or from the release date of its newest pin."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import Origin
from envkiln.base.globs import is_among
from envkiln.lock.conda.solver import CondaSolver, admits
from envkiln.lock.pip.finder import PackageFinder, release_days
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.parsed import ParsedFile
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.requirements import applies
from envkiln.store.fetch.git_history import GitHistory

_RECENT = timedelta(days=180)
"""The age below which a project needs no `as_of` date, since today's packages are close enough."""
_EARLIEST = date(2010, 1, 1)
"""The oldest plausible commit date. An earlier one comes from a wrong clock, or was set to zero on purpose."""
_NOT_THE_PROJECTS_OWN = ("python", "pip", "setuptools", "wheel")


class ProjectDate(NamedTuple):
    day: date
    reason: str
    at: Origin


class FirstRelease(NamedTuple):
    """The first day on which a requirement could be satisfied. The file that lists the requirement can't be older."""

    day: date
    line: str
    at: Origin
    is_pin: bool


def project_date(file: ParsedFile, releases: list[FirstRelease]) -> ProjectDate | None:
    """Return the project's estimated date, or None if there is no evidence or the date is recent."""
    found, newest = _from_git(file), max(releases, default=None)
    if newest and (newest.day > found.day if found else any(release.is_pin for release in releases)):
        what = "newest pin" if newest.is_pin else "newest requirement"
        found = ProjectDate(newest.day, f"the release date of the file's {what}, {newest.line}", newest.at)
    return found if found and not _is_recent(found.day) else None


def _from_git(file: ParsedFile) -> ProjectDate | None:
    if not (history := GitHistory.holding(file.path)):
        return None
    paths = [path.resolve() for path in file.paths]
    commits = history.last_commits(paths, 2)
    if not commits or commits[0].day < _EARLIEST:
        return None
    last, at = commits[0], Origin(file.path)
    if history.is_cut_at(last):
        reason = f"the date of the commit {last.id:.7}, where the history of this shallow clone ends"
    elif len(commits) == 1 and _is_recent(last.day):
        # A single recent commit may contain old files or new ones, so only the pins can give the date.
        return None
    else:
        reason = f"the date of the last commit that changed this file ({last.id:.7})"
    return ProjectDate(
        last.day, reason + (", ignoring your uncommitted edits" if _is_edited(history, file.path) else ""), at
    )


def _is_edited(history: GitHistory, path: Path) -> bool:
    """Return whether the file differs from its committed text, ignoring whitespace.

    `git diff` is avoided because it would run the filter programs that the repository configures.
    """
    return history.committed_text(path).split() != path.read_text("utf-8", errors="replace").split()


def _is_recent(day: date) -> bool:
    return day > datetime.now(UTC).date() - _RECENT


def first_releases(translation: Translation, finder: PackageFinder, conda: CondaSolver) -> list[FirstRelease]:
    """Look up when each requirement of the file could first be satisfied. Requirements with no date are skipped."""
    python, platform = translation.axes["python"], translation.file.platform
    lines = [line for line in translation.pip if line.requirement and applies(line.requirement, python, platform)]
    with ThreadPoolExecutor(16) as pool:
        of_pip = list(pool.map(lambda line: _on_the_index(line, finder), lines))
    return [*filter(None, of_pip), *_on_the_channels(translation, conda)]


def _on_the_index(line: PipLine, finder: PackageFinder) -> FirstRelease | None:
    assert line.requirement
    asked = line.requirement.specifier
    days = release_days(finder.files(line.name), line.name)
    meeting = (day for version, day in days.items() if asked.contains(version, prereleases=bool(asked.prereleases)))
    first = min(meeting, default=None)
    return FirstRelease(first, str(line), line.text.origin, _is_a_pin(line)) if first else None


def _on_the_channels(translation: Translation, conda: CondaSolver) -> Iterator[FirstRelease]:
    """Yield the date of the first conda build of each pinned version in the file.

    Unpinned lines are skipped, since a channel may have added an old project late. An export's base packages are
    skipped too, since conda updates them independently of the project.
    """
    base = translation.file.rules.imports.base_packages
    lines = [line for line in translation.conda if _is_a_pin(line) and not is_among(line.name, base)]
    listed = conda.listed([line.name for line in lines]) if lines else {}
    for line in lines:
        spec = line.in_any_build().text
        builds = (build for build in listed.get(line.name, ()) if admits(spec, str(build.version)))
        if first := min((build.timestamp for build in builds if build.timestamp), default=None):
            yield FirstRelease(first.date(), str(line), line.origin, is_pin=True)


def _is_a_pin(line: PipLine | CondaLine) -> bool:
    return bool(line.pinned) and line.name not in _NOT_THE_PROJECTS_OWN
