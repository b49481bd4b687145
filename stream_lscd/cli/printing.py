"""Print query results and messages."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice

from stream_lscd.domain.rows import Row
from stream_lscd.output.formats import OutputFormat, format_json, format_value, write_rows, write_table

MAX_TABLE_ROWS = 200


def print_text(*lines: str) -> None:
    """Print `lines`, which may contain untrusted text, without their control characters."""
    print(*map(format_value, lines), sep="\n")


def resolve_row_limit(limit: int | None, output_format: OutputFormat) -> int | None:
    return limit or (MAX_TABLE_ROWS if output_format is OutputFormat.TABLE else None)


def print_rows(
    rows: Iterable[Row],
    format_table_row: Callable[[Row], Row],
    output_format: OutputFormat,
    limit: int | None = None,
    empty_message: str = "There are none yet.",
    is_tail: bool = False,
) -> None:
    """Print at most `limit` rows. A table that is empty or truncated gets a note on stderr.

    `is_tail` means that `rows` are the latest of a longer list.
    """
    rows = islice(rows, limit)
    if output_format is not OutputFormat.TABLE:
        write_rows(rows, output_format)
        return
    table_rows = [format_table_row(row) for row in rows]
    write_table(table_rows)
    if not table_rows:
        print(empty_message, file=sys.stderr)
    elif len(table_rows) == limit:
        note = f"Showing the latest {limit} rows" if is_tail else f"Stopped at {limit} rows"
        print(f"{note}; for more, set --limit or --format.", file=sys.stderr)


def print_record(row: Row, format_table_rows: Callable[[Row], list[Row]], output_format: OutputFormat) -> None:
    """Print a single `row`: in JSON as an object, and in a table with one line per field."""
    if output_format is OutputFormat.JSON:
        print(format_json(row))
    elif output_format is OutputFormat.TABLE:
        write_table(format_table_rows(row))
    else:
        write_rows([row], output_format)
