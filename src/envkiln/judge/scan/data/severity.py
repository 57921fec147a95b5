"""Rates an advisory's severity: by Ubuntu's priority, else by its CVSS score, else by its database's rating."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, get_args

from cvss import CVSS2, CVSS3, CVSS4, CVSSError

from envkiln.judge.scan.data.osv import OsvAffected, OsvRecord
from envkiln.judge.scan.data.systems import UBUNTU

AdvisorySeverity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[AdvisorySeverity, ...] = get_args(AdvisorySeverity)

_CALCULATORS = {"CVSS_V4": CVSS4, "CVSS_V3": CVSS3, "CVSS_V2": CVSS2}
"""The calculator for each version of CVSS, newest first."""
_MALICIOUS_CODE = "CWE-506"
_WORDS: dict[str, AdvisorySeverity] = {"none": "low", "negligible": "low", "moderate": "medium"}
_WORDS |= {severity: severity for severity in SEVERITIES}


def rating_of(record: OsvRecord, entries: Sequence[OsvAffected]) -> tuple[AdvisorySeverity | None, float | None]:
    """Return an advisory's severity and CVSS base score. `entries` are its `affected` entries for one project."""
    if is_malware(record):
        return "critical", None
    severity, score = _by_score_or_words(record, entries)
    return _WORDS.get(_ubuntus_priority(record, entries), severity), score


def _ubuntus_priority(record: OsvRecord, entries: Sequence[OsvAffected]) -> str:
    """Return Ubuntu's priority for a record, or "". Unlike a CVSS score, it reflects how Ubuntu builds and configures
    the package.
    """
    noted = (entry.ecosystem_specific.ubuntu_priority for entry in entries if entry.ecosystem_specific)
    own = (score.score for entry in entries for score in entry.severity if score.type == UBUNTU)
    general = (score.score for score in record.severity if score.type == UBUNTU)
    return str(next(filter(None, [*own, *noted, *general]), "")).lower()


def _by_score_or_words(
    record: OsvRecord, entries: Sequence[OsvAffected]
) -> tuple[AdvisorySeverity | None, float | None]:
    scores = [*(score for entry in entries for score in entry.severity), *record.severity]
    for kind in _CALCULATORS:
        for score in scores:
            if score.type == kind and (rating := _calculated(kind, score.score)):
                return rating
    remarks = filter(None, [*(entry.ecosystem_specific for entry in entries), record.database_specific])
    # Debian marks a provisional urgency with stars.
    words = (str(word).lower().rstrip("*") for remark in remarks for word in (remark.severity, remark.urgency) if word)
    return gravest(map(_WORDS.get, words)), None


def is_malware(record: OsvRecord) -> bool:
    """Return whether a record reports a malicious package.

    The OpenSSF marks those with a MAL- id, and GitHub with CWE-506.
    """
    weaknesses = record.database_specific and record.database_specific.cwe_ids
    is_listed = any(name.startswith("MAL-") for name in (record.id, *record.aliases))
    return is_listed or (isinstance(weaknesses, list) and _MALICIOUS_CODE in weaknesses)


def is_unimportant(record: OsvRecord, entries: Sequence[OsvAffected]) -> bool:
    """Return whether Debian rates a CVE as unimportant, or Ubuntu as negligible.

    Debian does so, for each of its versions, if the CVE has no security impact or is in code that Debian doesn't build.
    The record still carries a third party's CVSS score.
    """
    if _ubuntus_priority(record, entries) == "negligible":
        return True
    return all(entry.ecosystem_specific and entry.ecosystem_specific.urgency == "unimportant" for entry in entries)


def gravest(severities: Iterable[AdvisorySeverity | None]) -> AdvisorySeverity | None:
    return max(filter(None, severities), key=SEVERITIES.index, default=None)


@cache
def _calculated(kind: str, vector: str) -> tuple[AdvisorySeverity, float] | None:
    with suppress(CVSSError):
        scored = _CALCULATORS[kind](vector)
        return _WORDS[scored.severities()[0].lower()], float(scored.base_score)
    return None
