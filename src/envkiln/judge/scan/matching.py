"""Matches packages with advisories."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage, Uncovered, gathered
from envkiln.judge.scan.data.advisories import UPSTREAM, Advisories, order_of
from envkiln.judge.scan.data.systems import DEBIAN, UBUNTU, family_of, is_a_kernel
from envkiln.judge.scan.data.versions import BadVersion
from envkiln.judge.scan.vulnerability import Vulnerability, findings_of

_KERNEL_ITSELF = re.compile(r"linux-(libc-dev|headers|image|modules|kbuild|source|doc|config|support|compiler)(-.*)?")
_KERNEL = "a container runs on its host's kernel, so the kernel's advisories don't apply"
_KERNEL_TOOL = "{}'s advisories don't distinguish the kernel's tools from the kernel"
_UNIMPORTANT = {
    DEBIAN: "Debian rates these advisories as unimportant",
    UBUNTU: "Ubuntu rates these advisories as negligible",
}


@dataclass(frozen=True)
class Ignored:
    """Advisories that name a package, but don't count as findings."""

    reason: str
    packages: tuple[str, ...]
    ids: tuple[str, ...]
    """The advisories' ids. Empty for the kernel, which has thousands."""


@dataclass(frozen=True)
class Matches:
    findings: tuple[Vulnerability, ...]
    uncovered: tuple[Uncovered, ...]
    ignored: tuple[Ignored, ...]
    checked: int
    """The number of packages that were looked up."""
    dates: dict[str, date | None]
    """The date of the advisories for each ecosystem that the packages belong to, or None if it has no advisories."""


def vulnerabilities_of(package: ScannedPackage, advisories: Advisories) -> list[Vulnerability]:
    """Return the known vulnerabilities of a package. For another version of the package, pass `package.at(version)`."""
    affecting, _ = advisories.affecting(package.project, package.ecosystem, package.project_version)
    return findings_of(package, affecting, advisories.about(package.project, package.ecosystem))


def matches_of(contents: ScanContents, advisories: Advisories) -> Matches:
    dates = {name: advisories.date_of(name) for name in sorted({package.ecosystem for package in contents.packages})}
    findings: list[Vulnerability] = []
    ignored: list[tuple[str, str, str]] = []
    uncovered, checked = list(contents.uncovered), 0
    for package in contents.packages:
        system = UBUNTU if family_of(package.ecosystem) == UBUNTU else DEBIAN
        if is_a_kernel(package.project, package.ecosystem):
            if _KERNEL_ITSELF.fullmatch(package.name):
                ignored.append((_KERNEL, package.name, ""))
            else:
                uncovered.append(Uncovered(package.kind, _KERNEL_TOOL.format(system), (package.name,)))
            continue
        affecting, doubts = advisories.affecting(package.project, package.ecosystem, package.project_version)
        findings += vulnerabilities_of(package, advisories)
        ignored += ((_UNIMPORTANT[system], package.name, one.id) for one in affecting if one.is_unimportant)
        if reason := _why_unchecked(package, advisories, has_data=bool(dates[package.ecosystem])):
            doubts = [reason]
        else:
            checked += 1
        uncovered += (Uncovered(package.kind, doubt, (package.name,)) for doubt in doubts)
    return Matches(tuple(findings), gathered(uncovered).uncovered, _by_reason(ignored), checked, dates)


def _why_unchecked(package: ScannedPackage, advisories: Advisories, has_data: bool) -> str | None:
    is_upstream = package.ecosystem == UPSTREAM
    if not has_data and is_upstream:
        return f"there are no advisories for {DEBIAN}, from which those of native libraries are inferred"
    if not has_data:
        return f"there are no advisories for {package.ecosystem}"
    # Debian may never have shipped the project, as with most versions of Python.
    if is_upstream and not advisories.about(package.project, UPSTREAM):
        return f"{DEBIAN}'s advisories never name the upstream project"
    if package.is_foreign:
        return "these are other vendors' packages, which Ubuntu's advisories don't cover"
    if family_of(package.ecosystem) == UBUNTU and "fips" in package.project_version.lower():
        return "Ubuntu's FIPS builds have advisories of their own, which are not read"
    try:
        order_of(package.ecosystem)(package.project_version)
    except BadVersion as error:
        return str(error)
    return None


def _by_reason(rows: Iterable[tuple[str, str, str]]) -> tuple[Ignored, ...]:
    packages, ids = defaultdict(set), defaultdict(set)
    for reason, package, id in rows:
        packages[reason].add(package)
        ids[reason].add(id)
    return tuple(Ignored(one, tuple(sorted(packages[one])), tuple(sorted(ids[one] - {""}))) for one in sorted(packages))
