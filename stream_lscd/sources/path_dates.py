"""Extraction of dates from file and directory names."""

import re
from datetime import date
from itertools import dropwhile, takewhile
from pathlib import Path

_YEAR, _MONTH, _DAY = r"(?:1\d|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    "(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_DATE_PATTERNS = (
    rf"{_YEAR}-{_MONTH}-{_DAY}",
    rf"{_DAY}-{_DAY}-{_YEAR}",
    rf"{_YEAR}(?:0[1-9]|1[0-2])[0-3]\d",
    rf"(?:{_DAY}-?)?{_MONTH_NAME}-?(?:{_DAY}-)?{_YEAR}",
    rf"{_YEAR}-{_MONTH_NAME}(?:-{_DAY})?",
    rf"{_YEAR}-(?:0[1-9]|1[0-2])",
    rf"{_YEAR}-{_YEAR}",
    rf"{_YEAR}-(?:[3-9]\d)",
    rf"{_YEAR}(?:(?<=0)s)?",
)
_DATE = re.compile(rf"(?<!\d)(?:{'|'.join(_DATE_PATTERNS)})(?!\d)", re.IGNORECASE)
_DATE_DIRECTORY = re.compile(rf"[\d._ -]+s?|(\d\d?[ _-])?{_MONTH_NAME}", re.IGNORECASE)
_MONTH_NUMBER_PREFIX = re.compile(r"^\d\d?[ _-](?=[A-Za-z])")
_PAGE_NUMBER = re.compile(
    r"(?<![a-z])(p|pp|pg|page|seite|img|image|dsc|scan|no|nr|id)[._ -]?\d{4}(?![._-]?\d)", re.IGNORECASE
)
_MAX_PARENT_DEPTH = 3


def find_path_dates(path: Path) -> list[str]:
    """Return the dates in the file name, or else in the nearest directories. More than one is a conflict."""
    file_dates = _find_dates(path.name)
    parents = path.absolute().parent.parts[::-1][:_MAX_PARENT_DEPTH]
    # In 1851/03/04.txt, 04 may be a page number, so only the directories form the date.
    candidates = dropwhile(lambda name: not _DATE_DIRECTORY.fullmatch(name), parents)
    parts = [_MONTH_NUMBER_PREFIX.sub("", name) for name in takewhile(_DATE_DIRECTORY.fullmatch, candidates)]
    directory_dates = _find_dates("-".join(reversed(parts)))
    if not file_dates:
        return directory_dates or next(filter(None, map(_find_dates, parents)), [])
    # Only a directory name that is entirely a date can conflict with the file name; corpus-2024 cannot.
    years = {re.findall(_YEAR, text)[0] for text in file_dates}
    conflicts = [text for text in directory_dates if not any(_contains_year(text, year) for year in years)]
    return file_dates + conflicts


def _contains_year(date_text: str, year: str) -> bool:
    years: list[str] = re.findall(rf"(?<!\d){_YEAR}", date_text)
    return years[0] <= year <= (years[0][:3] + "9" if date_text.endswith("0s") else years[-1])


def _find_dates(name: str) -> list[str]:
    name = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _PAGE_NUMBER.sub("", name))
    name = re.sub(r"([._ ,])[._ ,]+", r"\1", name)
    dates: list[str] = []
    for match in _DATE.finditer(re.sub(r"[._ ,]", "-", name)):
        # Two years form a range only if a hyphen or a dot separates them in `name`.
        is_year_pair = re.fullmatch(rf"{_YEAR}-({_YEAR}|[3-9]\d)", match[0])
        is_range = re.search("[-.]", name[match.start() : match.end()])
        dates += re.findall(_YEAR, match[0]) if is_year_pair and not is_range else [match[0]]
    current_year = date.today().year
    return [text for text in dict.fromkeys(dates) if not re.fullmatch(_YEAR, text) or int(text) <= current_year]
