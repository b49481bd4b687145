"""The file format registry. To add a format, define a `FileFormat` in a module and list it in `_FORMATS`."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import NumberedRecord
from stream_lscd.sources.formats import delimited, json_files, parquet, plain_text, spreadsheet
from stream_lscd.sources.formats.base import InputFile

# The first match is used. `spreadsheet` matches every ZIP file, and `delimited` is the fallback.
_FORMATS = (parquet.FORMAT, spreadsheet.FORMAT, json_files.FORMAT, plain_text.FORMAT, delimited.FORMAT)
SUPPORTED_SUFFIXES = tuple(sorted(suffix for file_format in _FORMATS for suffix in file_format.suffixes))
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_HEAD_BYTES = 200_000


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring a compression suffix."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path).suffix.lower()


def read_records(
    raw_file: IO[bytes],
    path: Path | None,
    options: ReadOptions,
    is_growing: Callable[[], bool] | None = None,
    is_unbuffered: bool = False,
) -> Iterator[NumberedRecord | None]:
    """Decompress `raw_file`, detect its format and yield its records; see `FileFormat.read_records`.

    With `is_unbuffered`, a read from a pipe returns the available data without waiting for a full buffer.
    """
    suffix = get_format_suffix(path) if path else ""
    with xopen(raw_file, "rb", threads=0) as decompressed:
        stream: Any = decompressed if is_unbuffered else io.BufferedReader(decompressed, _HEAD_BYTES)
        is_seekable = path is not None and decompressed is raw_file
        file = InputFile(stream, stream.peek(_HEAD_BYTES), path, suffix, options, is_seekable, is_growing)
        if not file.stripped_head:
            return
        for file_format in _FORMATS:
            if file_format.matches_file(file):
                yield from file_format.read_records(file)
                return
        raise SourceError(f"{suffix} files are not supported. Save the text as .txt, CSV or JSON.")
