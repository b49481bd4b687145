"""Apache Parquet."""

from collections.abc import Iterator
from typing import Any

from stream_lscd.domain.errors import import_optional_dependency
from stream_lscd.domain.records import NumberedRecord
from stream_lscd.sources.formats.base import FileFormat, InputFile

_BATCH_ROWS = 1000


def _read_records(file: InputFile) -> Iterator[NumberedRecord]:
    parquet = import_optional_dependency("pyarrow.parquet", "Parquet")
    parquet_file = parquet.ParquetFile(file.get_seekable_stream(), coerce_int96_timestamp_unit="us")
    rows = (
        dict(zip(batch.schema.names, row, strict=True))
        for batch in parquet_file.iter_batches(_BATCH_ROWS)
        for row in zip(*map(_convert_column, batch.columns), strict=True)
    )
    yield from enumerate(rows, 1)


def _convert_column(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        # `datetime` cannot represent nanoseconds.
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist())


FORMAT = FileFormat((".parquet",), lambda file: file.head.startswith(b"PAR1"), _read_records)
