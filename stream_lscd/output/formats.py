"""Write rows to stdout as a table, JSON, CSV or DWUG, with untrusted text escaped for each format."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from types import SimpleNamespace
from typing import Any

from rich.cells import cell_len

from stream_lscd.domain.rows import Row

# Includes line separators, bidirectional overrides and the two noncharacters that XML forbids.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]+")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_DWUG_COLUMNS = "lemma pos date grouping identifier description context indexes_target_token indexes_target_sentence"
# DWUG has no quoting. Each control character becomes exactly one space, so offsets stay valid.
_DWUG_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x85\u2028\u2029]")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


def write_rows(rows: Iterable[Row], output_format: OutputFormat) -> None:
    """Stream `rows` to stdout. Only a table is buffered, because its column widths depend on every row."""
    match output_format:
        case OutputFormat.TABLE:
            write_table(list(rows))
        case OutputFormat.CSV:
            sys.stdout.writelines(format_csv_lines(rows))
        case OutputFormat.JSONL:
            sys.stdout.writelines(format_json(row) + "\n" for row in rows)
        case OutputFormat.JSON:
            sys.stdout.write("[")
            for index, row in enumerate(rows):
                sys.stdout.write((",\n" if index else "\n") + format_json(row))
            sys.stdout.write("\n]\n")


def format_csv_lines(rows: Iterable[Row], header: Iterable[str] = ()) -> Iterator[str]:
    """Yield `header`, which defaults to the first row's keys, and then one line per row."""
    # `writerow` returns the result of the file's `write`, which here is the line itself.
    format_line = csv.writer(SimpleNamespace(write=str)).writerow
    if header:
        yield format_line(header)
    for index, row in enumerate(rows):
        if index == 0 and not header:
            yield format_line(row.keys())
        yield format_line(map(format_csv_cell, row.values()))


def format_dwug_lines(usages: Iterable[Row]) -> Iterator[str]:
    """Yield the lines of a uses.csv, the input of the DURel annotation tool. Repeated ids get -2, -3, ..."""
    yield "\t".join(_DWUG_COLUMNS.split()) + "\n"
    id_counts: Counter[tuple[str, str]] = Counter()
    for row in usages:
        key = row["word"], row["id"]
        id_counts[key] += 1
        identifier = row["id"] if id_counts[key] == 1 else f"{row['id']}-{id_counts[key]}"
        metadata = (row["word"], "", row["time"] or "", row["period"], identifier, row["source"] or "")
        text = format_csv_cell(row["text"])
        prefix_length = len(text) - len(row["text"])
        target_span = f"{row['start'] + prefix_length}:{row['end'] + prefix_length}"
        cells = (*map(format_csv_cell, metadata), text, target_span, f"0:{len(text)}")
        yield "\t".join(_DWUG_CONTROL_CHARACTER.sub(" ", cell) for cell in cells) + "\n"


def write_table(rows: Sequence[Row], indent: str = "") -> None:
    """Write `rows` in aligned columns, with numbers aligned right. Empty `rows` write nothing."""
    if not rows:
        return
    columns = []
    for name in rows[0]:
        cells = [name, *(format_value(row[name]) for row in rows)]
        width = max(map(cell_len, cells))
        justify = str.rjust if any(isinstance(row[name], int | float) for row in rows) else str.ljust
        # `width` counts terminal cells, but `justify` counts characters.
        columns.append([justify(cell, width - cell_len(cell) + len(cell)) for cell in cells])
    sys.stdout.writelines(indent + "  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def format_value(value: Any) -> str:
    """Format `value` for a terminal: "-" for None, floats rounded, control characters removed."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 10 else f"{value:,.0f}"
    return strip_control_characters(str(value))


def strip_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text)


def format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def format_csv_cell(value: Any) -> Any:
    """Encode a nested `value` as JSON, and escape text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, dict | list):
        return format_json(value)
    return "'" + value if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value
