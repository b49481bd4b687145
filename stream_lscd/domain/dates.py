"""Date parsing. Times with a zone are converted to UTC; naive times are interpreted as UTC."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from stream_lscd.domain.errors import DateOrderError, RecordError
from stream_lscd.domain.periods import SECONDS_PER_DAY

_EPOCH = datetime(1970, 1, 1)
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "UT": 0, "Z": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_CITIES = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}
_NUMBER = re.compile(r"(-?\d+)(\.\d+)?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?!\d)")
_CJK_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_FULL_YEAR = re.compile(r"(?<![\d+.])(?<! -)(?:1\d|20)\d\d(?!\d)")
_DAY_RANGE = re.compile(r"(\d{4}-\d\d-\d\d) ?(?:/|-|–|to|\.\.) ?(\d{4}-\d\d-\d\d)")
_TIME_OF_DAY = re.compile(r"(?:,? (\d\d?):(\d\d)(?::(\d\d))?)?")
_RFC_2822_DATE = re.compile(r"(\w{3}, )?\d\d? \w{3} [12]\d{3} \d\d:\d\d:\d\d (GMT|[+-]\d{4})")
# Library catalogue notation for uncertain dates, such as "c. 1850" and "[1850?]".
_APPROXIMATE_DATE = re.compile(
    r"[\[(]?(?:(?:c|ca|circa|about|approx)\.? ?|~ ?)?(.*?)\??[\])]?\??", re.IGNORECASE | re.DOTALL
)
_DECADE = re.compile(r"(\d{3})(?:0['’]?s|[-?xX])")
_CENTURY = re.compile(r"(\d\d?)(?:st|nd|rd|th)[ -]c(?:entury|ent\.?|\.)?", re.IGNORECASE)
_YEAR_RANGE = re.compile(r"(\d{4}) ?(?:[-–/]|to|\.\.) ?(\d{4}|\d\d)")
_QUARTER = re.compile(r"(?P<year>\d{4})[ -]?Q(?P<quarter>[1-4])|Q(?P<q>[1-4]) (?P<y>\d{4})")


class DocumentTime(NamedTuple):
    text: str  # ISO 8601, with the precision of the input
    seconds: float  # start time, as ordinal day * SECONDS_PER_DAY + seconds since midnight
    first_day: int
    last_day: int


def parse_time(value: str, date_order: str | None = None) -> DocumentTime:
    """Parse a date or time. `date_order` ("dmy", "mdy" or "ymd") disambiguates dates such as 04/03/2020."""
    text = value.strip()
    try:
        if number := _NUMBER.fullmatch(text):
            return _parse_number(number)
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            return _parse_free_text(" ".join(text[:100].split()), date_order)
        time = _convert_datetime(timestamp)
        is_week = len(text) <= 8 and "W" in text
        return time._replace(text=text, last_day=timestamp.toordinal() + 6) if is_week else time
    except (ValueError, OverflowError):
        raise RecordError(f"{text[:60]!r} is not a date") from None


def infer_date_order(value: str, is_year_last: bool = False) -> str | None:
    """Return "dmy" or "mdy" if `value` is valid in only that order, as 13/03/2020 is."""
    match = _NUMERIC_DATE.search(value)
    if not match or (int(match[1]) > 12) == (int(match[2]) > 12):
        return None
    if len(match[3]) == 2 and "-" in match[0] and not is_year_last:
        # 20-03-14 may start with the year.
        return None
    return "dmy" if int(match[1]) > 12 else "mdy"


def _convert_datetime(timestamp: datetime) -> DocumentTime:
    if timestamp.tzinfo:
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    day, seconds = timestamp.toordinal(), timestamp.hour * 3600 + timestamp.minute * 60 + timestamp.second
    text = timestamp.isoformat(timespec="seconds")
    return DocumentTime(text + "Z" if seconds else text[:10], day * SECONDS_PER_DAY + seconds, day, day)


def _create_month_range(text: str, first: tuple[int, int], last: tuple[int, int]) -> DocumentTime:
    """`first` and `last` are inclusive (year, month) bounds."""
    first_day, last_day = date(*first, 1).toordinal(), date(*last, monthrange(*last)[1]).toordinal()
    if last_day < first_day:
        raise ValueError
    return DocumentTime(text, first_day * SECONDS_PER_DAY, first_day, last_day)


def _create_year_range(first: int, last: int) -> DocumentTime:
    text = f"{first:04}" if first == last else f"{first:04}/{last:04}"
    return _create_month_range(text, (first, 1), (last, 12))


def _parse_number(number: re.Match[str]) -> DocumentTime:
    """Interpret a `_NUMBER` match as a year, a compact ISO date or Unix time, by its digit count."""
    digits, fraction = number[1], float(number[2] or 0)
    digit_count = len(digits.lstrip("-"))
    if digit_count in (3, 4) and not fraction:
        return _create_year_range(int(digits), int(digits))
    if len(digits) == digit_count in (8, 14):
        return _convert_datetime(datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}"))
    if digit_count in (9, 10):
        return _convert_datetime(_EPOCH + timedelta(seconds=int(digits)))
    # Twelve digits that start with 1 or 2 are ambiguous: they could be YYYYMMDDhhmm.
    if digit_count in (11, 13, 16, 19) or (digit_count == 12 and digits[0] not in "12"):
        milliseconds = int(digits) // 10 ** max(digit_count - 13, 0)
        return _convert_datetime(_EPOCH + timedelta(milliseconds=milliseconds))
    if digit_count == 5:
        raise RecordError(f"{digits!r} is not a date. If it is a spreadsheet serial number, format its column as dates")
    raise ValueError


def _parse_free_text(text: str, date_order: str | None) -> DocumentTime:
    if _RFC_2822_DATE.fullmatch(text):
        return _convert_datetime(parsedate_to_datetime(text))
    approximate = _APPROXIMATE_DATE.fullmatch(text)
    if approximate and "(" not in text[1:] and not _DECADE.fullmatch(text):
        text = approximate[1]
    if number := _NUMBER.fullmatch(text):
        return _parse_number(number)
    if time_range := _parse_range(text):
        return time_range
    text = _CJK_DATE.sub(r"\1/\2/\3 ", text).strip()
    if not (match := _NUMERIC_DATE.search(text)):
        return _parse_with_dateutil(text)
    if date_order == "ymd" and len(match[3]) == 2:
        return _parse_with_dateutil(text, year_first=True)
    day, month = _get_day_and_month(match, date_order)
    time_of_day = _TIME_OF_DAY.fullmatch(text, match.end())
    if match.start() == 0 and len(match[3]) == 4 and time_of_day:
        hour, minute, second = map(int, time_of_day.groups(0))
        return _convert_datetime(datetime(int(match[3]), month, day, hour, minute, second))
    return _parse_with_dateutil(text, day_first=date_order == "dmy")


def _parse_range(text: str) -> DocumentTime | None:
    if days := _DAY_RANGE.fullmatch(text):
        first_day, last_day = sorted(date.fromisoformat(day).toordinal() for day in days.groups())
        return DocumentTime("/".join(days.groups()), first_day * SECONDS_PER_DAY, first_day, last_day)
    if decade := _DECADE.fullmatch(text):
        return _create_year_range(10 * int(decade[1]), 10 * int(decade[1]) + 9)
    if century := _CENTURY.fullmatch(text):
        return _create_year_range(max(100 * int(century[1]) - 100, 1), 100 * int(century[1]) - 1)
    # 1811-12 means December 1811, not 1811 to 1812.
    if (years := _YEAR_RANGE.fullmatch(text)) and int(years[2]) > 12:
        return _create_year_range(int(years[1]), int(years[1][: 4 - len(years[2])] + years[2]))
    if match := _QUARTER.fullmatch(text):
        year, quarter = int(match["year"] or match["y"]), int(match["quarter"] or match["q"])
        return _create_month_range(f"{year:04}-Q{quarter}", (year, 3 * quarter - 2), (year, 3 * quarter))
    return None


def _get_day_and_month(match: re.Match[str], date_order: str | None) -> tuple[int, int]:
    # Unambiguous dates need `date_order` too: accepting only days above 12 would bias every month's sample.
    if date_order in (None, "ymd"):
        raise DateOrderError(f"{match.string[:60]!r} needs --date-order dmy, mdy or ymd")
    if infer_date_order(match[0], is_year_last=True) not in (None, date_order):
        raise DateOrderError(f"{match.string[:60]!r} contradicts --date-order {date_order}")
    first, second = int(match[1]), int(match[2])
    return (first, second) if date_order == "dmy" else (second, first)


def _parse_with_dateutil(text: str, day_first: bool = False, year_first: bool = False) -> DocumentTime:
    from dateutil import parser

    # dateutil follows POSIX, in which UTC+2 is two hours behind UTC.
    text = re.sub(r"\b(?:UTC|GMT)(?=[+-]\d)", "", text)
    parse = partial(parser.parse, text, dayfirst=day_first, yearfirst=year_first, tzinfos=_resolve_zone)
    # It fills missing components from `default`. Those that change with the default were missing.
    parsed = reparsed = parse(default=datetime(2000, 1, 1))
    if parsed.year == 2000 or parsed.month == 1 or parsed.day == 1:
        reparsed = parse(default=datetime(2004, 3, 2))
    # It misreads the year in "4-5 March 1850" as a time of day.
    years = _FULL_YEAR.findall(text)
    if parsed.year != reparsed.year or (years and str(parsed.year) not in years) or parsed.year < 1000:
        raise ValueError
    if parsed.year > date.today().year + 1 and str(parsed.year) not in text:
        parsed = parsed.replace(year=parsed.year - 100)
    if parsed.month != reparsed.month:
        return _create_year_range(parsed.year, parsed.year)
    if parsed.day != reparsed.day:
        month = (parsed.year, parsed.month)
        return _create_month_range(f"{parsed.year:04}-{parsed.month:02}", month, month)
    return _convert_datetime(parsed)


def _resolve_zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    if name is None:
        return None
    if name in _ZONE_CITIES:
        return ZoneInfo(f"America/{_ZONE_CITIES[name]}")
    if name not in _ZONE_HOURS:
        raise RecordError(f"the time zone {name!r} is unknown or ambiguous; use an offset, such as +01:00")
    return timezone(timedelta(hours=_ZONE_HOURS[name]))
