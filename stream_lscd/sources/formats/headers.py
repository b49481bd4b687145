"""Detection of the header row and the delimiter of a table."""

import csv
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.read_options import ReadOptions

# The number of title lines that may precede the header.
MAX_TITLE_LINES = 20
_MAX_HEADER_CHARACTERS = 100_000


class Header(NamedTuple):
    line: int  # 1-based
    delimiter: str
    names: list[str]  # unique


def split_line(line: str) -> dict[str, list[str]]:
    """Return the cells of `line` by delimiter."""
    lines = [line[:_MAX_HEADER_CHARACTERS]]
    return {delimiter: next(csv.reader(lines, delimiter=delimiter), []) for delimiter in ",\t;|"}


def find_header(rows: Iterable[dict[str, list[str]]], options: ReadOptions) -> Header:
    """Return the first of `rows` with a text column and a time or period column, or else a text column.

    A text column alone is weak evidence, because a title may contain a word such as "summary".
    """
    first_line, fallback = "", None
    for line, cells_by_delimiter in enumerate(islice(rows, MAX_TITLE_LINES + 1), 1):
        first_line = first_line or ",".join(cells_by_delimiter[","]).strip(", ")
        for delimiter, names in cells_by_delimiter.items():
            while names and not names[-1]:
                names.pop()
            mapping = options.map_fields(names)
            if mapping.text and len(names) > 1:
                # A repeated name gets its column number as a suffix.
                names = [f"{name} {index + 1}" if name in names[:index] else name for index, name in enumerate(names)]
                header = Header(line, delimiter, names)
                if mapping.time or mapping.period:
                    return header
                fallback = fallback or header
    if fallback:
        return fallback
    column = repr(options.text_field) if options.text_field else "text"
    hint = f"Rename the column to {column}" + ("" if options.text_field else ", or set --text-field")
    raise SourceError(
        f"expected JSON or a table with a {column} column, but the input starts with {first_line[:120]!r}. {hint}."
    )
