"""The interface between the format registry and the format modules."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import NumberedRecord
from stream_lscd.sources.text import detect_encoding

# Document formats that have no reader. They are reported instead of being parsed as tables.
UNSUPPORTED_SUFFIXES = (".pdf", ".doc", ".docx", ".rtf", ".xml", ".md")


@dataclass(frozen=True)
class InputFile:
    stream: io.BufferedIOBase  # decompressed, at offset 0
    head: bytes  # the first bytes of `stream`, for format detection
    path: Path | None  # None for a pipe
    suffix: str  # lower-case, without a compression suffix
    options: ReadOptions
    is_seekable: bool
    is_growing: Callable[[], bool] | None

    @cached_property
    def encoding(self) -> str:
        return self.options.encoding or detect_encoding(self.head)

    @cached_property
    def stripped_head(self) -> bytes:
        """`head` without a byte order mark, leading whitespace and the NUL bytes of UTF-16 or UTF-32."""
        return self.head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").replace(b"\0", b"")

    def decode_head(self, encoding: str) -> str:
        return self.head.decode(encoding, "replace").lstrip("\ufeff")

    def get_seekable_stream(self) -> io.BufferedIOBase:
        """Return `stream` or an in-memory copy, for formats that store their index at the end."""
        return self.stream if self.is_seekable else io.BytesIO(self.stream.read())


class FileFormat(NamedTuple):
    suffixes: tuple[str, ...]  # selects the files in a directory
    matches_file: Callable[[InputFile], bool]  # must not consume the stream
    # A format that can follow a growing file yields None whenever no complete record is available.
    read_records: Callable[[InputFile], Iterator[NumberedRecord | None]]
