"""Delimited text: CSV, TSV and their variants."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import Any

from stream_lscd.domain.records import MAX_RECORD_CHARACTERS, NumberedRecord, UnreadableRecord
from stream_lscd.sources.formats.base import UNSUPPORTED_SUFFIXES, FileFormat, InputFile
from stream_lscd.sources.formats.headers import find_header, split_line
from stream_lscd.sources.text import read_lines

# In a growing file, a quoted field that is still open after this many lines is invalid.
_MAX_PENDING_LINES = 1000


class _IncompleteRowError(Exception):
    """A growing file has no further complete line yet."""


class _LineBuffer:
    """Reads `lines` and retains those consumed since the last commit, so that they can be parsed again."""

    def __init__(self, lines: Iterator[str | None]) -> None:
        self._lines, self._replay = lines, deque[str]()
        self.pending: list[str] = []
        self.committed_count = 0

    def read_line(self) -> str:
        """Return the next line, or "" at the end of the file."""
        line = self._replay.popleft() if self._replay else next(self._lines, "")
        if line is None:
            if len(self.pending) < _MAX_PENDING_LINES:
                raise _IncompleteRowError
            raise csv.Error("a quoted field is not terminated")
        if line:
            self.pending.append(line)
        return line

    def read_available_lines(self) -> Iterator[str]:
        while line := next(self._lines, None):
            self.pending.append(line)
            yield line

    def commit_lines(self, count: int) -> None:
        """Discard the first `count` pending lines, and replay the rest."""
        if count < len(self.pending):
            self._replay.extendleft(reversed(self.pending[count:]))
        self.pending.clear()
        self.committed_count += count


def _read_records(file: InputFile) -> Iterator[NumberedRecord | None]:
    """Yield each row after the header, numbered by its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    buffer = _LineBuffer(read_lines(file.stream, file.encoding, file.is_growing))
    header = find_header(map(split_line, buffer.read_available_lines()), file.options)
    header_line, names, column_count = buffer.pending[header.line - 1], header.names, len(header.names)
    header_row, is_tsv = split_line(header_line)[header.delimiter], header.delimiter == "\t"
    buffer.commit_lines(header.line)
    # DWUG tables are unquoted, and their offsets count every quotation mark.
    is_unquoted = is_tsv and file.options.map_fields(names).span and not header_line.startswith('"')
    quoting: Any = csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL

    while True:
        rows = csv.reader(iter(buffer.read_line, ""), delimiter=header.delimiter, quoting=quoting, strict=True)
        try:
            for row in rows:
                lines = buffer.pending
                if is_tsv and len(lines) > 1 and all(line.count("\t") == column_count - 1 for line in lines):
                    raise csv.Error("literal quotation marks enclose several complete rows")
                if "".join(row).strip():
                    if len(row) < column_count or any(row[column_count:]):
                        raise csv.Error(f"the header has {column_count} fields, but the row has {len(row)}")
                    if row != header_row:
                        yield buffer.committed_count + 1, dict(zip(names, row, strict=False))
                buffer.commit_lines(len(lines))
            return
        except _IncompleteRowError:
            buffer.commit_lines(0)
            yield None
        except csv.Error as error:
            # An unbalanced quotation mark consumes the following lines, but only the first is invalid.
            first_line = buffer.pending[0]
            buffer.commit_lines(1)
            cells = first_line.rstrip("\r\n").split("\t")
            # TSV files are often written without any quoting.
            if is_tsv and len(cells) == column_count:
                yield buffer.committed_count, dict(zip(names, cells, strict=True))
            else:
                yield buffer.committed_count, UnreadableRecord(first_line, f"invalid row: {error}")


FORMAT = FileFormat((".csv", ".tsv"), lambda file: file.suffix not in UNSUPPORTED_SUFFIXES, _read_records)
