"""Finite sources: files, standard input and Python iterables."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NamedTuple

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import NumberedRecord
from stream_lscd.domain.settings import STORE_FILE_NAME, format_option_name
from stream_lscd.sources.formats import COMPRESSED_SUFFIXES, SUPPORTED_SUFFIXES, get_format_suffix, read_records

# The name of every source that can be read only once.
STREAM_NAME = "-"
# Hidden files, spreadsheet lock files (~$name) and documentation.
_IGNORED_FILE_NAME = re.compile(r"\.|~\$|(readme|licen[cs]e)\.", re.IGNORECASE)
_BLOCK_BYTES = 1 << 20


class FilePosition(NamedTuple):
    """The read position in a file, and the file's state at that time."""

    # Do not reorder: a position is stored as a JSON array.
    size: int = 0
    digest: str = ""  # SHA-256 of the first `size` bytes
    modified: float = 0
    read_options: str = ""  # `ReadOptions` as JSON
    line: int = 0  # of the last readable record
    is_finished: bool = False


class StreamSource:
    """A source that cannot be resumed. Rereading it is safe, because documents are deduplicated."""

    name, size = STREAM_NAME, 0

    def __init__(self, content: Path | int | Iterable[Mapping[str, Any]]) -> None:
        """`content` is a named pipe, a file descriptor or an iterable of records."""
        self._content = content

    def find_resume_position(self, saved: FilePosition, options: ReadOptions) -> tuple[FilePosition, bool]:
        return FilePosition(), False

    def read_records(self, options: ReadOptions, is_followed: bool = False) -> Iterator[NumberedRecord]:
        if not isinstance(self._content, Path | int):
            yield from enumerate(self._content, 1)
            return
        is_path = isinstance(self._content, Path)
        with _wrap_read_errors("the piped input"), open(self._content, "rb", closefd=is_path) as file:
            yield from filter(None, read_records(file, None, options, is_unbuffered=is_followed))

    def count_bytes_read(self) -> int:
        return 0


class FileSource:
    def __init__(self, path: Path) -> None:
        self._path, self.name, self.size = path, os.path.abspath(path), path.stat().st_size
        self._file: IO[bytes] | None = None

    def find_resume_position(self, saved: FilePosition, options: ReadOptions) -> tuple[FilePosition, bool]:
        with self._open_file() as file:
            return compute_resume_position(file, self.name, saved, options, hashlib.sha256())

    def read_records(self, options: ReadOptions) -> Iterator[NumberedRecord]:
        self._file = self._open_file()
        yield from filter(None, read_file_records(self._file, self._path, options))

    def count_bytes_read(self) -> int:
        return self._file.tell() if self._file and not self._file.closed else 0

    def _open_file(self) -> IO[bytes]:
        with _wrap_read_errors(self.name):
            return self._path.open("rb")


FiniteSource = FileSource | StreamSource


def compute_resume_position(
    file: IO[bytes], name: str, saved: FilePosition, options: ReadOptions, hasher: Any
) -> tuple[FilePosition, bool]:
    """Feed all of `file` to `hasher`; return the position, and whether the bytes of `saved` are unchanged."""
    with _wrap_read_errors(name):
        while block := file.read(min(_BLOCK_BYTES, saved.size - file.tell())):
            hasher.update(block)
        is_unchanged = hasher.hexdigest() == saved.digest
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
    modified = os.fstat(file.fileno()).st_mtime
    position = FilePosition(file.tell(), hasher.hexdigest(), modified, json.dumps(asdict(options)))
    if not is_unchanged:
        return position, False
    if saved.line and (option := options.find_conflicting_option(ReadOptions(**json.loads(saved.read_options)))):
        raise SourceError(
            f"{name} was read with another {format_option_name(option)}, "
            "so rereading it would duplicate its documents. Omit the file, or use a new --state."
        )
    if position.read_options == saved.read_options:
        is_finished = saved.is_finished and position.size == saved.size
        position = position._replace(line=saved.line, is_finished=is_finished)
    return position, True


def read_file_records(
    file: IO[bytes], path: Path, options: ReadOptions, is_growing: Callable[[], bool] | None = None
) -> Iterator[NumberedRecord | None]:
    """Read and close `file`. While `is_growing()` is true, yield None at each end of the complete records."""
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        is_growing = None  # A decompressor cannot continue after the end of its input.
    with _wrap_read_errors(os.path.abspath(path)), file:
        yield from read_records(file, path, options, is_growing)


def list_data_files(directory: Path, suffixes: Collection[str] = SUPPORTED_SUFFIXES) -> list[Path]:
    """List `directory` recursively, skipping hidden files, stores and documentation."""
    paths = []
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__MACOSX"))]
        if STORE_FILE_NAME not in names:
            paths += [Path(parent, name) for name in names if not _IGNORED_FILE_NAME.match(name)]
    paths = sorted(path for path in paths if get_format_suffix(path) in suffixes and path.is_file())
    # In a DWUG data set only uses.csv contains documents; the other tables are annotations.
    return [path for path in paths if path.name == "uses.csv"] or paths


@contextmanager
def _wrap_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each decompressor has its own exception types.
        raise SourceError(f"Cannot read {name}: {error}") from error
