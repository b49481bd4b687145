"""Partitioning of time into periods, and ranges of them, such as 1810..1860, 2020-Q1 or era1..era3."""

import re
from bisect import bisect_right
from datetime import date

from stream_lscd.domain.dates import DocumentTime, parse_time
from stream_lscd.domain.errors import RecordError, SettingsError
from stream_lscd.domain.periods import LABEL_PERIOD, Period, create_label_period

_DAY_COUNTS = {"day": 1, "week": 7}
_MONTH_COUNTS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_END_DAY = date.max.toordinal() + 1


class Calendar:
    """Maps days to periods. `length` is the value of --period: "month", "25y", a list of eras, etc."""

    def __init__(self, length: str) -> None:
        self.length = length
        self.is_labelled = length == LABEL_PERIOD
        self.eras = _parse_eras(length) if ".." in length else []
        years = re.fullmatch(r"([1-9]\d{0,3})y", length)
        self._day_count = _DAY_COUNTS.get(length, 0)
        self._month_count = 12 * int(years[1]) if years else _MONTH_COUNTS.get(length, 0)
        if not (self._day_count or self._month_count or self.is_labelled or self.eras):
            raise SettingsError(
                f"--period is {length!r}; it must be {', '.join(_DAY_COUNTS | _MONTH_COUNTS)}, "
                f"a number of years such as 25y, eras such as 1800..1860,1861..1914, or {LABEL_PERIOD}."
            )

    def get_period(self, day: int) -> Period:
        """Return the period that contains the ordinal `day`. Its name is empty in a gap between eras."""
        if self.eras:
            return self.eras[bisect_right(self.eras, day, key=lambda era: era.start) - 1]
        day_date = date.fromordinal(day)
        if self._day_count:
            # Ordinal 1 is a Monday, so weeks align with ISO weeks.
            start = day - (day - 1) % self._day_count
            year, week, _ = day_date.isocalendar()
            name = f"{year:04}-W{week:02}" if self.length == "week" else day_date.isoformat()
            return _create_period(name, start, start + self._day_count)
        month_index = (day_date.year * 12 + day_date.month - 1) // self._month_count * self._month_count
        start, end = _get_first_day(month_index), _get_first_day(month_index + self._month_count)
        return _create_period(self._format_name(month_index), start, end)

    def _format_name(self, month_index: int) -> str:
        year, month = divmod(month_index, 12)
        if self.length == "decade":
            return f"{year}s"
        if self._month_count > 12:
            return f"{year}-{year + self._month_count // 12 - 1}"
        return f"{year:04}" + {1: f"-{month + 1:02}", 3: f"-Q{month // 3 + 1}", 12: ""}[self._month_count]


class PeriodRange:
    """An inclusive range. Its bounds are labels if `is_labelled`, and otherwise dates or period names."""

    def __init__(self, text: str, is_labelled: bool) -> None:
        self.text, self.is_labelled = text, is_labelled
        first, last = split_range(text)
        self.ranks = (create_label_period(first).rank, create_label_period(last).rank)
        self.days = (0, 0) if is_labelled else (_parse_bound(first).first_day, _parse_bound(last).last_day)
        is_reversed = self.ranks[0] > self.ranks[1] if is_labelled else self.days[0] > self.days[1]
        if is_reversed:
            raise SettingsError(f"The range {text} ends before it starts. Swap its bounds.")

    def overlaps_period(self, period: Period) -> bool:
        if self.is_labelled:
            return self.ranks[0] <= period.rank <= self.ranks[1]
        # A label period has no dates, so any of its usages may be in the range.
        return not period.end or (period.start <= self.days[1] and self.days[0] < period.end)

    def contains_time(self, time: str) -> bool:
        """Return whether a usage at `time`, from a period that overlaps the range, is in the range."""
        return self.is_labelled or (bool(time) and self.days[0] <= parse_time(time).first_day <= self.days[1])


def _create_period(name: str, start: int, end: int) -> Period:
    return Period(f"{start:07}", name, start, end)


def _parse_eras(text: str) -> list[Period]:
    """Parse "war=1861..1865,1866..1900" into sorted eras, with unnamed periods for the gaps."""
    eras = []
    for item in text.split(","):
        name, _, range_text = item.rpartition("=")
        first_day, last_day = PeriodRange(range_text, is_labelled=False).days
        bounds = dict.fromkeys(split_range(range_text))
        separator = "-" if all(map(str.isdecimal, bounds)) else ".."
        eras.append(_create_period(name.strip() or separator.join(bounds), first_day, last_day + 1))
    if len({era.name for era in eras}) < len(eras):
        raise SettingsError(f"--period is {text!r}, in which two eras have the same name. Rename one.")
    periods, previous_end = [], 0
    for era in sorted(eras, key=lambda era: (era.start, era.end, era.name)):
        if era.start < previous_end:
            raise SettingsError(f"The --period era {era.name} overlaps the previous era. Ranges include both bounds.")
        periods += [_create_period("", previous_end, era.start), era]
        previous_end = era.end
    return [*periods, _create_period("", previous_end, _END_DAY)]


def _get_first_day(month_index: int) -> int:
    """Return the ordinal at which a month starts, clamped to `date`'s range. Index 0 is January of year 0."""
    year, month = divmod(month_index, 12)
    if year > date.max.year:
        return _END_DAY
    return date(year, month + 1, 1).toordinal() if year else 1


def split_range(text: str) -> tuple[str, str]:
    first, separator, last = text.partition("..")
    return first.strip(), (last if separator else first).strip()


def _parse_bound(text: str) -> DocumentTime:
    try:
        return parse_time(text)
    except RecordError:
        raise SettingsError(f"{text!r} is not a date or a period. Write a range as 1810..1860.") from None
