"""Excel and OpenDocument spreadsheets."""

from collections.abc import Iterator
from typing import Any

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import NumberedRecord
from stream_lscd.sources.formats.base import FileFormat, InputFile
from stream_lscd.sources.formats.headers import find_header

# ZIP and OLE2 containers.
_MAGIC_NUMBERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _read_records(file: InputFile) -> Iterator[NumberedRecord]:
    """Yield the rows of every sheet that has a header. Row numbers continue across sheets."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(file.get_seekable_stream())
    except CalamineError:
        raise SourceError(
            "the file is neither text nor a valid spreadsheet. If it is an archive, extract it; "
            "if a spreadsheet program opens it, save it as .xlsx."
        ) from None
    row_offset, errors = 0, []
    for sheet_name in workbook.sheet_names:
        rows = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python(skip_empty_area=False)
        try:
            header = find_header(({",": list(map(str, row))} for row in rows), file.options)
        except SourceError as error:
            errors.append(error)
            continue
        for row_number, row in enumerate(rows[header.line :], row_offset + header.line + 1):
            if any(str(cell).strip() for cell in row) and row != rows[header.line - 1]:
                yield row_number, dict(zip(header.names, map(_format_cell, row), strict=False))
        row_offset += len(rows)
    if errors and not row_offset:
        raise errors[0]


def _format_cell(value: Any) -> str:
    """Format `value` as a CSV export would. Spreadsheets store integers as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


FORMAT = FileFormat(
    (".xlsx", ".xlsm", ".xls", ".ods"), lambda file: file.head.startswith(_MAGIC_NUMBERS), _read_records
)
