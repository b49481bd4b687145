"""Text and HTML files. Each is one document, dated by its path."""

import re
from collections.abc import Iterator

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.field_names import FILE_DATE_FIELD
from stream_lscd.domain.records import MAX_RECORD_CHARACTERS, NumberedRecord, UnreadableRecord
from stream_lscd.sources.formats.base import FileFormat, InputFile
from stream_lscd.sources.formats.headers import MAX_TITLE_LINES, split_line
from stream_lscd.sources.path_dates import find_path_dates
from stream_lscd.sources.text import read_lines

# A line of short cells. This prefilter rejects most prose cheaply.
_DELIMITED_LINE = re.compile(r"([^,;|\t]{0,40}[,;|\t])+[^,;|\t]{0,40}$")


def _matches_file(file: InputFile) -> bool:
    """A file that has a table header is left to the delimited format."""
    if file.suffix not in FORMAT.suffixes:
        return False
    first_lines = file.decode_head(file.encoding)[:20_000].splitlines()[:MAX_TITLE_LINES]
    rows = (row for line in filter(_DELIMITED_LINE.match, first_lines) for row in split_line(line).values())
    return not any(mapping.text and mapping.time for mapping in map(file.options.map_fields, rows))


def _read_records(file: InputFile) -> Iterator[NumberedRecord]:
    assert file.path is not None  # A pipe has no suffix, so it never matches.
    lines, size = [], 0
    for line in filter(None, read_lines(file.stream, file.encoding)):
        lines.append(line)
        if (size := size + len(line)) > MAX_RECORD_CHARACTERS:
            raise SourceError(f"the text has more than {MAX_RECORD_CHARACTERS:,} characters. Split the file.")
    name, dates = file.path.name, find_path_dates(file.path)
    if len(dates) > 1:
        yield 1, UnreadableRecord(name, f"the file path contains more than one date: {', '.join(dates)}")
    else:
        date, period = dates[0] if dates else None, file.path.absolute().parent.name
        yield 1, {"id": name, FILE_DATE_FIELD: date, "period": period, "text": "".join(lines)}


FORMAT = FileFormat((".txt", ".html", ".htm"), _matches_file, _read_records)
