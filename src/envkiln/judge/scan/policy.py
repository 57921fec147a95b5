"""Reads scan.yaml: which findings fail, which are accepted until a date, and which licences and channels are denied."""

from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from packaging.utils import canonicalize_name
from pydantic import Field

from envkiln.base.errors import InputError, Origin, shown, suggest
from envkiln.base.globs import names_cell
from envkiln.judge.scan.data.advisories import FRESH_DAYS, today
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.severity import SEVERITIES
from envkiln.judge.scan.data.systems import DEBIAN, UBUNTU
from envkiln.judge.scan.licences.spdx import PROPRIETARY, UNKNOWN, spdx_names
from envkiln.judge.scan.vulnerability import Fault, Vulnerability
from envkiln.spec.language.document import Text, read_document
from envkiln.spec.language.fields import Line, Lines, OneOrMany, Section, checked_with, matching, one_of, validated

Ruling = Literal["fails", "allowed", "excepted"]

_Threshold = Annotated[str, one_of("severity", *SEVERITIES, "never")]
_Ecosystems = OneOrMany[Annotated[str, one_of("ecosystem", PYPI, DEBIAN, UBUNTU)]]
_Justification = Annotated[
    Text,
    one_of(
        "justification",
        "component_not_present",
        "vulnerable_code_not_present",
        "vulnerable_code_not_in_execute_path",
        "vulnerable_code_cannot_be_controlled_by_adversary",
        "inline_mitigations_already_exist",
    ),
]
_Id = Annotated[Text, matching(r"[\w.:-]+", "an advisory's id", "give each exception one id, such as CVE-2023-43804")]
_Reason = Annotated[Text, matching(r"\s*\S.*", "a reason", "say why it does no harm, or when it will be fixed")]
_Days = Annotated[int, Field(ge=0)]


def _day(text: Text) -> Text:
    try:
        date.fromisoformat(text)
    except ValueError:
        hint = "write it as year-month-day: 2027-03-31"
        raise InputError(f"'{text}' is not a date", hint=hint, origin=text.origin) from None
    return text


def _licence(glob: Text) -> Text:
    """Return `glob` if it matches a known licence, and raise otherwise. A misspelt name would silently deny nothing."""
    names, (licence, *_) = [*spdx_names(), PROPRIETARY, UNKNOWN], glob.lower().split(" with ")
    if licence.startswith("licenseref-") or any(fnmatchcase(name.lower(), licence) for name in names):
        return glob
    is_a_start = any(name.lower().startswith(licence) for name in names)
    hint = (
        f"write '{glob}*' to match every licence with that prefix"
        if is_a_start
        else suggest(glob, names, listing=False)
    )
    raise InputError(f"SPDX has no licence '{glob}'", hint=hint, origin=glob.origin)


class _Exception(Section):
    id: _Id
    reason: _Reason
    expires: Annotated[Line, checked_with(_day)]
    package: Line | None = None
    cell: Line | None = None
    justification: _Justification | None = None


class _Denied(Section):
    licences: OneOrMany[Annotated[Line, checked_with(_licence)]] = ()
    channels: Lines = ()


class _File(Section):
    fail_at: _Threshold = "low"
    fail_unrated: bool = True
    fail_unfixed: bool | None = None
    fail_inferred: bool = True
    require_data: _Ecosystems = (PYPI, DEBIAN, UBUNTU)
    max_age_days: _Days = FRESH_DAYS
    exceptions: tuple[_Exception, ...] = ()
    deny: _Denied = Field(default_factory=_Denied)
    author: Line | None = None


@dataclass(frozen=True)
class PolicyException:
    id: str
    reason: str
    expires: date
    """The last day on which the exception applies."""
    origin: Origin
    package: str = "*"
    cell: str = "*"
    justification: str | None = None
    """The OpenVEX justification, if the image is not affected at all."""

    def covers(self, finding: Vulnerability, fault: Fault, cell: str) -> bool:
        packages = map(canonicalize_name, (finding.package.name, finding.package.project))
        return (
            self.id.upper() in finding.names_for(fault)
            and any(fnmatchcase(name, canonicalize_name(self.package)) for name in packages)
            and names_cell(self.cell, cell)
        )


@dataclass(frozen=True)
class ScanPolicy:
    file: Path
    today: date
    settings: _File
    """The policy file's settings, as the user wrote them."""
    exceptions: tuple[PolicyException, ...]
    denied_licences: tuple[str, ...]

    @property
    def expired(self) -> list[PolicyException]:
        return [exception for exception in self.exceptions if exception.expires < self.today]

    def exception_for(self, finding: Vulnerability, fault: Fault, cell: str) -> PolicyException | None:
        """Return the entry of scan.yaml that accepts this vulnerability in the cell, or None if there is none.

        Of several entries, return the one that expires last, even if it has expired.
        """
        covering = (exception for exception in self.exceptions if exception.covers(finding, fault, cell))
        return max(covering, key=lambda exception: exception.expires, default=None)

    def excepted(self, finding: Vulnerability, cell: str) -> dict[Fault, PolicyException]:
        """Map each of the finding's vulnerabilities that scan.yaml still accepts to the entry that accepts it."""
        found = {fault: self.exception_for(finding, fault, cell) for fault in finding.faults}
        return {fault: one for fault, one in found.items() if one and one.expires >= self.today}

    def ruling(self, finding: Vulnerability, cell: str) -> Ruling:
        if len(self.excepted(finding, cell)) == len(finding.faults):
            return "excepted"
        return (
            "fails" if finding.is_malware or (self._is_severe_enough(finding) and self._counts(finding)) else "allowed"
        )

    def _counts(self, finding: Vulnerability) -> bool:
        if finding.package.inferred and not self.settings.fail_inferred:
            return False
        # Every Debian system has vulnerabilities with no fix, and an image can't do without its system. A Python
        # package is the user's choice, so by default only PyPI findings fail when they have no fix.
        by_default = finding.package.ecosystem == PYPI
        return bool(finding.fix) or (by_default if self.settings.fail_unfixed is None else self.settings.fail_unfixed)

    def _is_severe_enough(self, finding: Vulnerability) -> bool:
        if self.settings.fail_at == "never":
            return False
        if not finding.severity:
            return self.settings.fail_unrated
        return SEVERITIES.index(finding.severity) >= SEVERITIES.index(self.settings.fail_at)


def scan_policy(matrix: Path, named: Path | None = None) -> ScanPolicy | None:
    """Read the policy in `named`, or else in scan.yaml beside the matrix. Return None if neither is there."""
    if named and not named.is_file():
        raise InputError(
            f"there is no policy at {shown(named)}", hint="name a policy file, as described in docs/guides/scan.md"
        )
    path = named or matrix.with_name("scan.yaml")
    return _read(path) if path.exists() else None


def _read(path: Path) -> ScanPolicy:
    file = validated(_File, read_document(path))
    exceptions = tuple(map(_exception, file.exceptions))
    return ScanPolicy(path, today(), file, exceptions, file.deny.licences)


def _exception(written: _Exception) -> PolicyException:
    expires = date.fromisoformat(written.expires)
    reason, package, cell = " ".join(written.reason.split()), written.package or "*", written.cell or "*"
    return PolicyException(written.id, reason, expires, written.id.origin, package, cell, written.justification)
