"""Periods, timestamps and durations."""

import re
import time
from datetime import date, datetime, timedelta
from typing import NamedTuple

from stream_lscd.domain.errors import SettingsError

LABEL_PERIOD = "label"
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31557600}
SECONDS_PER_DAY = _SECONDS_PER_UNIT["d"]


class Period(NamedTuple):
    rank: str  # chronological sort key
    name: str
    # A half-open range of days, as in `date.toordinal`. Both are 0 in a label period.
    start: int
    end: int


def create_label_period(name: str) -> Period:
    """Create the period for a label. Ranks follow natural sort order: era2 precedes era10."""
    sort_key = re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
    return Period(f"{sort_key}\1{name}", name, 0, 0)


def get_current_seconds() -> float:
    """Return the current time on the scale of `DocumentTime.seconds`."""
    return time.time() + date(1970, 1, 1).toordinal() * SECONDS_PER_DAY


def format_timestamp(seconds: float) -> str:
    """Format a time on the scale of `DocumentTime.seconds` as ISO 8601."""
    offset = timedelta(days=-1, seconds=min(seconds, date.max.toordinal() * SECONDS_PER_DAY))
    return (datetime.min + offset).isoformat(timespec="seconds") + "Z"


def parse_duration(duration: str, option: str) -> float:
    """Convert a `duration` such as "36h" or "2d" to seconds. Errors name `option`."""
    if (text := str(duration)) == "0":
        return 0
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwy])", text):
        return float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    raise SettingsError(
        f"{option} is {text!r}; it must be a number and a unit (s, m for minutes, h, d, w or y), such as 2d."
    )
