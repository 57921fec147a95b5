"""Parses a cooldown period such as `7 days`.

Specs and locks store the text instead of a date, so that a lock does not become stale as time passes.
"""

import re
from datetime import UTC, datetime, timedelta

PERIOD = r"(\d{1,4}) ?(hours?|days?|weeks?|h|d|w)"
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_EPOCH = datetime.fromtimestamp(0, UTC)


def is_a_period(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(PERIOD, text, re.ASCII))


def start_of_period(text: str, now: datetime) -> datetime:
    """Return the time at which a period that ends now began.

    A period of a day or more counts back from midnight UTC, so that all solves on one day choose among the same
    packages.
    """
    found = re.fullmatch(PERIOD, text)
    assert found
    length = int(found[1]) * _UNITS[found[2][0]]
    midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return max((midnight if length >= _UNITS["d"] else now) - length, _EPOCH)
