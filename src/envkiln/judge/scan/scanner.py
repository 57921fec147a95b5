"""Scans locks and images, and checks the findings against the policy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from envkiln.base.errors import EnvkilnError, shown
from envkiln.base.formatting import and_more, counted
from envkiln.base.globs import is_among
from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.judge.scan.contents.distributions import offline
from envkiln.judge.scan.contents.of_lock import UNREAD
from envkiln.judge.scan.data.advisories import FRESH_DAYS, UPSTREAM, Advisories, days_since
from envkiln.judge.scan.data.feeds import NoAdvisories, open_advisories
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.systems import DEBIAN
from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.judge.scan.matching import matches_of
from envkiln.judge.scan.policy import ScanPolicy, scan_policy
from envkiln.judge.scan.result import LicenceScan, Scan, ScannedCell, Violation, who_violates
from envkiln.judge.scan.subjects import ScanSubject, SubjectReader
from envkiln.spec.cell import Cell

_MOST_NAMED = 5
_FOR_A_FINDING = "fix each vulnerability, as `envkiln lock --fix` tries to, or list it under the policy's `exceptions`"
_FOR_ADVISORIES = "name a folder of complete and recent advisories with --advisories"
_FOR_A_DENIAL = "replace the packages, or change the policy's `deny`"


def scan(
    subjects: Sequence[ScanSubject], advisories: Advisories, policy: ScanPolicy | None, reporter: Reporter
) -> Scan:
    cells = [ScannedCell(subject, matches_of(subject.contents(), advisories), policy) for subject in subjects]
    if not policy:
        result = Scan(cells, None, ())
        if result.data_date and (age := days_since(result.data_date)) > FRESH_DAYS:
            reporter.warn(f"the advisories are {counted(age, 'day')} old, so later vulnerabilities are not found")
        return result
    for exception in policy.expired:
        reporter.warn(f"{exception.origin}: the exception for {exception.id} expired on {exception.expires}")
    violations: list[Violation] = []
    for cell in cells:
        licences = cell.subject.licences() if policy.denied_licences else ()
        violations += [*_failing(cell, policy), *_without_data(cell, policy), *_denied(cell.subject, licences, policy)]
    return Scan(cells, policy, violations)


def scan_licences(subjects: Sequence[ScanSubject], policy: ScanPolicy | None, reporter: Reporter) -> LicenceScan:
    found = [(subject, subject.licences()) for subject in subjects]
    for subject, licences in found:
        if unread := [licence for licence in licences if licence.failure]:
            what = f"{unread[0].package}{and_more(unread, 'package')} in {subject.name}"
            reporter.warn(f"can't read the licence of {what}: {unread[0].failure}")
    violations = [one for subject, licences in found if policy for one in _denied(subject, licences, policy)]
    return LicenceScan(found, policy, violations)


def scan_for_report(reader: SubjectReader, folder: Path | None, cells: Sequence[Cell]) -> Scan | None:
    """Scan the cells with local data only, since a report fetches nothing. Return None if there are no advisories."""
    policy = scan_policy(reader.matrix.path)
    try:
        advisories = open_advisories(folder, reader.cache, reader.reporter, fetching=False)
    except NoAdvisories:
        return None
    reader = replace(reader, cache=offline(reader.cache))
    return scan(
        [*map(reader.of_cell, cells)], advisories, policy and replace(policy, denied_licences=()), reader.reporter
    )


def require_policy_met(reader: SubjectReader, folder: Path | None, images: Mapping[Cell, Image]) -> None:
    """Raise if an image violates the project's scan policy. Warn about the packages that could not be checked."""
    if not (policy := scan_policy(reader.matrix.path)):
        missing = shown(reader.matrix.path.with_name("scan.yaml"))
        reader.reporter.note(f"not scanned for vulnerabilities, since there is no scan policy in {missing}")
        return
    with reader.cache.in_use():
        advisories = open_advisories(folder, reader.cache, reader.reporter)
        subjects = [reader.of_built(cell, image) for cell, image in images.items()]
        result = scan(subjects, advisories, policy, reader.reporter)
    if result.violations:
        causes = [f"{violation.cell}: {violation.cause}" for violation in result.violations]
        rest = [f"and {len(causes) - _MOST_NAMED} more"] if len(causes) > _MOST_NAMED else []
        cause = "\n  ".join([f"{who_violates(policy, result.violations)}:", *causes[:_MOST_NAMED], *rest])
        remedies = dict.fromkeys(violation.remedy for violation in result.violations)
        raise EnvkilnError(cause, hint="; ".join([*remedies, "`envkiln scan` lists every violation"]))
    for cell in result.cells:
        if kinds := ", ".join(sorted({gap.kind for gap in cell.uncovered})):
            verdict = f"{cell.name} meets {shown(policy.file)} only as far as it is covered"
            reader.reporter.warn(f"{verdict}: {cell.tally} ({kinds}); `envkiln scan -v` names them")


def _violation(subject: ScanSubject, cause: str, remedy: str) -> Violation:
    return Violation(subject.name, subject.platform, cause, remedy=remedy)


def _failing(cell: ScannedCell, policy: ScanPolicy) -> Iterator[Violation]:
    for finding in cell.findings:
        if cell.ruling(finding) != "fails":
            continue
        package, excepted = finding.package, policy.excepted(finding, cell.name)
        cause = f"{package.name} {package.version}{package.place and f' at {package.place}'} has {finding.id}"
        cause += " (malware)" if finding.is_malware else ""
        left = [fault for fault in finding.faults if fault not in excepted]
        if expired := next(filter(None, (policy.exception_for(finding, fault, cell.name) for fault in left)), None):
            cause += f", whose exception expired on {expired.expires}"
        elif excepted:
            cause += f", with no exception for {', '.join(fault.name for fault in left)}"
        yield Violation(cell.name, cell.subject.platform, cause, finding, _FOR_A_FINDING)


def _without_data(cell: ScannedCell, policy: ScanPolicy) -> Iterator[Violation]:
    settings, dates = policy.settings, cell.matches.dates
    for ecosystem, day in dates.items():
        # Native libraries use Debian's data too. If the system's packages use the same data, don't report it twice.
        if ecosystem == UPSTREAM and any(name.startswith(DEBIAN) and dates[name] == day for name in dates):
            continue
        name = DEBIAN if ecosystem == UPSTREAM else ecosystem
        if not day and name.partition(":")[0] in settings.require_data:
            cause = f"there are no advisories for {name}; add them, or set `require_data`"
            yield _violation(cell.subject, cause, _FOR_ADVISORIES)
        elif day and (age := (policy.today - day).days) > settings.max_age_days:
            cause = f"the advisories for {name} are {counted(age, 'day')} old; get newer ones, or set `max_age_days`"
            yield _violation(cell.subject, cause, _FOR_ADVISORIES)
    for gap in cell.uncovered:
        if gap.reason == UNREAD and PYPI in settings.require_data:
            what = f"conda's {gap.packages[0]}{and_more(gap.packages, 'package')} was not checked"
            remedy = "scan on a host that can reach its channel, or scan the built image"
            yield _violation(cell.subject, f"{what}; {remedy}", remedy)


def _denied(subject: ScanSubject, licences: Sequence[PackageLicence], policy: ScanPolicy) -> Iterator[Violation]:
    for channel, packages in subject.channels.items():
        if is_among(channel, policy.settings.deny.channels):
            cause = f"{packages[0]}{and_more(packages, 'package')} is from the denied channel {channel}"
            yield _violation(subject, cause, _FOR_A_DENIAL)
    for licence in licences if policy.denied_licences else ():
        if licence.failure and not licence.declared:
            cause = f"the licence of {licence.package} was not checked: {licence.failure}"
            yield _violation(subject, cause, "try again on a host that can download the packages")
        elif licence.is_denied(policy.denied_licences):
            cause = f"{licence.package} has a denied licence: {licence.expression or 'unknown'}"
            yield _violation(subject, cause, _FOR_A_DENIAL)
