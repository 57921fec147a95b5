"""The result of a scan: its findings, and the policy's violations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from envkiln.base.errors import shown
from envkiln.base.formatting import counted
from envkiln.judge.scan.contents.packages import Uncovered
from envkiln.judge.scan.data.advisories import UPSTREAM
from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.judge.scan.matching import Matches
from envkiln.judge.scan.policy import Ruling, ScanPolicy
from envkiln.judge.scan.subjects import ScanSubject
from envkiln.judge.scan.vulnerability import Vulnerability


@dataclass(frozen=True)
class Violation:
    cell: str
    platform: str
    cause: str
    finding: Vulnerability | None = None
    remedy: str = ""
    """The advice for this kind of violation, which the gate gives in its hint."""


def who_violates(policy: ScanPolicy, violations: Sequence[Violation]) -> str:
    """Return a sentence that says how many images violate the policy."""
    count = len({(violation.cell, violation.platform) for violation in violations})
    return f"{'the image violates' if count == 1 else f'{count} images violate'} the policy {shown(policy.file)}"


@dataclass(frozen=True)
class ScannedCell:
    subject: ScanSubject
    matches: Matches
    policy: ScanPolicy | None

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def findings(self) -> Sequence[Vulnerability]:
        return self.matches.findings

    @property
    def uncovered(self) -> Sequence[Uncovered]:
        return self.matches.uncovered

    @property
    def tally(self) -> str:
        left_out = {(gap.kind, name) for gap in self.uncovered for name in gap.packages}
        rest = (
            f"; {len(left_out)} not covered" if left_out else "; some parts are not covered" if self.uncovered else ""
        )
        return f"{counted(len(self.findings), 'finding')} in {counted(self.matches.checked, 'package')}{rest}"

    def ruling(self, finding: Vulnerability) -> Ruling | None:
        return self.policy.ruling(finding, self.name) if self.policy else None


@dataclass(frozen=True)
class Scan:
    cells: Sequence[ScannedCell]
    policy: ScanPolicy | None
    violations: Sequence[Violation]

    @property
    def dates(self) -> dict[str, date]:
        """Return the date of the advisories that the scan used, by ecosystem."""
        dates = {name: day for cell in self.cells for name, day in sorted(cell.matches.dates.items()) if day}
        return {"Debian" if name == UPSTREAM else name: day for name, day in dates.items()}

    @property
    def data_date(self) -> date | None:
        return min(self.dates.values(), default=None)

    def as_json(self) -> dict[str, object]:
        return {
            "findings": [_finding(cell, finding) for cell in self.cells for finding in cell.findings],
            "uncovered": [
                _place(cell.subject) | {"kind": gap.kind, "reason": gap.reason, "packages": gap.packages}
                for cell in self.cells
                for gap in cell.uncovered
            ],
            "ignored": [_place(cell.subject) | vars(one) for cell in self.cells for one in cell.matches.ignored],
            "data_date": self.data_date and self.data_date.isoformat(),
            "data_dates": {name: day.isoformat() for name, day in self.dates.items()},
            "scanned": [
                _place(cell.subject) | {"packages": cell.matches.checked, "from": cell.subject.read}
                for cell in self.cells
            ],
            "policy": _policy(self.policy, self.violations),
        }


@dataclass(frozen=True)
class LicenceScan:
    licences: Sequence[tuple[ScanSubject, Sequence[PackageLicence]]]
    policy: ScanPolicy | None
    violations: Sequence[Violation]

    def as_json(self) -> dict[str, object]:
        rows = [_licence(subject, licence) for subject, licences in self.licences for licence in licences]
        return {"licences": rows, "policy": _policy(self.policy, self.violations)}


def _place(subject: ScanSubject) -> dict[str, object]:
    return {"cell": subject.name, "platform": subject.platform}


def _finding(cell: ScannedCell, finding: Vulnerability) -> dict[str, object]:
    return _place(cell.subject) | {
        "kind": finding.package.kind,
        "package": finding.package.name,
        "version": finding.package.version,
        "id": finding.id,
        "aliases": finding.aliases,
        "severity": finding.severity,
        "fixed": finding.fixed,
        "fixed_in_pro": finding.fixed_in_pro,
        "last_affected": finding.last_affected,
        "malware": finding.is_malware,
        "place": finding.package.place or None,
        "inferred": finding.package.inferred,
        "project": finding.package.project,
        "score": finding.score,
        "summary": finding.summary,
        "ruling": cell.ruling(finding),
    }


def _licence(subject: ScanSubject, licence: PackageLicence) -> dict[str, object]:
    return _place(subject) | {
        "kind": licence.kind,
        "package": licence.package,
        "version": licence.version,
        "licence": licence.expression,
        "declared": licence.declared,
        "proprietary": licence.is_proprietary,
    }


def _policy(policy: ScanPolicy | None, violations: Sequence[Violation]) -> dict[str, object] | None:
    if not policy:
        return None
    return {
        "file": shown(policy.file),
        "violations": [{"cell": one.cell, "platform": one.platform, "cause": one.cause} for one in violations],
        "expired": [{"id": one.id, "expires": one.expires.isoformat()} for one in policy.expired],
    }
