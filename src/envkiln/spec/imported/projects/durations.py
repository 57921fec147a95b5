"""Parses the durations in uv's and pixi's `exclude-newer`, and converts them to the matrix's periods."""

import math
import re
from datetime import timedelta

from pydantic import TypeAdapter, ValidationError

from envkiln.base.formatting import counted

_HOUR, _DAY = 3600, 86400
_SECONDS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": _HOUR,
    "d|days?": _DAY,
    "w|wks?|weeks?": 7 * _DAY,
    # Only pixi accepts months and years, and it uses their average lengths.
    "M|months?": 30.44 * _DAY,
    "y|yrs?|years?": 365.25 * _DAY,
}
_PART = re.compile(rf"(\d{{1,12}}(?:\.\d{{1,9}})?) ?({'|'.join(_SECONDS)})(?![A-Za-z]),? *", re.ASCII)


def seconds_in(duration: str) -> float | None:
    """Return the seconds in a duration such as `1w 2d`, `7 days ago` or ISO 8601's `P7D`, or None if it is invalid."""
    duration = duration.strip().removesuffix(" ago").lstrip("+-")
    if duration.upper().startswith("P"):
        try:
            return TypeAdapter(timedelta).validate_python(duration.upper()).total_seconds()
        except ValidationError:
            return None
    if not duration or _PART.sub("", duration):
        return None
    lengths = _SECONDS.items()
    parts = _PART.findall(duration)
    return sum(float(count) * length for count, unit in parts for units, length in lengths if re.fullmatch(units, unit))


def as_a_period(seconds: float) -> str:
    """Format seconds as a period such as `7 days`.

    Round up, so that the period is never shorter than the file requests.
    """
    if seconds % _DAY and seconds < 7 * _DAY:
        return counted(math.ceil(seconds / _HOUR), "hour")
    return counted(math.ceil(seconds / _DAY), "day")
