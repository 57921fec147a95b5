"""A cooling-off period, such as `7 days`. Specs and locks keep its text, so that no lock turns stale as days pass."""

import re
from datetime import UTC, datetime, timedelta

PERIOD = r"(\d{1,4}) ?(hours?|days?|weeks?|h|d|w)"
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_EPOCH = datetime.fromtimestamp(0, UTC)


def is_a_period(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(PERIOD, text, re.ASCII))


def start_of_period(text: str, now: datetime) -> datetime:
    """A day or more counts back from midnight in UTC, so that all solves of one day choose among the same packages."""
    found = re.fullmatch(PERIOD, text)
    assert found
    length = int(found[1]) * _UNITS[found[2][0]]
    midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return max((midnight if length >= _UNITS["d"] else now) - length, _EPOCH)
