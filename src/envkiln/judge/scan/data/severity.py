"""How grave an advisory is: by its CVSS score, or else in its database's own words."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, get_args

from cvss import CVSS2, CVSS3, CVSS4, CVSSError

from envkiln.judge.scan.data.osv import OsvAffected, OsvRecord

AdvisorySeverity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[AdvisorySeverity, ...] = get_args(AdvisorySeverity)

_CALCULATORS = {"CVSS_V4": CVSS4, "CVSS_V3": CVSS3, "CVSS_V2": CVSS2}
"""The newest first."""
_WORDS: dict[str, AdvisorySeverity] = {"none": "low", "unimportant": "low", "moderate": "medium"}
_WORDS |= {severity: severity for severity in SEVERITIES}


def rating_of(record: OsvRecord, entries: Sequence[OsvAffected]) -> tuple[AdvisorySeverity | None, float | None]:
    """The severity and the base score, for the project that `entries` are about."""
    scores = [*(score for entry in entries for score in entry.severity), *record.severity]
    for kind in _CALCULATORS:
        for score in scores:
            if score.type == kind and (rating := _calculated(kind, score.score)):
                return rating
    remarks = filter(None, [*(entry.ecosystem_specific for entry in entries), record.database_specific])
    # Debian marks a provisional urgency with stars.
    words = (str(word).lower().rstrip("*") for remark in remarks for word in (remark.severity, remark.urgency) if word)
    return gravest(map(_WORDS.get, words)), None


def gravest(severities: Iterable[AdvisorySeverity | None]) -> AdvisorySeverity | None:
    return max(filter(None, severities), key=SEVERITIES.index, default=None)


@cache
def _calculated(kind: str, vector: str) -> tuple[AdvisorySeverity, float] | None:
    with suppress(CVSSError):
        scored = _CALCULATORS[kind](vector)
        return _WORDS[scored.severities()[0].lower()], float(scored.base_score)
    return None
