"""Incremental reading of one file that is being appended to."""

import hashlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import NumberedRecord, batch_records
from stream_lscd.sources.files import FilePosition, compute_resume_position, read_file_records
from stream_lscd.sources.live import Delivery

# This many bytes before the read position are compared to detect an overwrite.
_CHECKED_BYTES = 256


class FileTail:
    """An open file, read from the `saved` position up to its last complete record."""

    def __init__(self, path: Path, saved: FilePosition, options: ReadOptions) -> None:
        self._path, self._hasher = path, hashlib.sha256()
        # The second handle hashes appended bytes and detects overwrites.
        self._record_file, self._hash_file = path.open("rb"), path.open("rb", buffering=0)
        if not os.path.sameopenfile(self._record_file.fileno(), self._hash_file.fileno()):
            raise SourceError("the file was replaced while it was being opened")
        self.position, self.is_resumed = compute_resume_position(
            self._hash_file, str(path), saved, options, self._hasher
        )
        self._reread_line = self.position.line if self.is_resumed or not saved.digest else None
        self._is_successor = self._reread_line is None
        self._initial_position = self.position
        self._is_growing, self.is_exhausted = True, self.position.is_finished
        self._records = self._generate_records(options)
        self._last_bytes = self._read_bytes_before(self.position.size)

    def is_intact(self) -> bool:
        return self._read_bytes_before(self.position.size) == self._last_bytes

    def can_continue(self, inode: int, size: int, modified: float) -> bool:
        """Return whether the file now at the path is the open one, and has only been appended to."""
        is_rewritten = size == self.position.size and modified > self.position.modified
        return inode == os.fstat(self._hash_file.fileno()).st_ino and self.is_intact() and not is_rewritten

    def read_deliveries(self, is_growing: bool) -> Iterator[Delivery]:
        self._is_growing = is_growing
        if not self.is_exhausted:
            available_records = iter(lambda: next(self._records, None), None)
            for batch in batch_records(available_records, self._initial_position.line):
                yield self._create_delivery(batch)
        yield self._create_delivery([])

    def close(self) -> None:
        self._records.close()
        self._record_file.close()
        self._hash_file.close()

    def _generate_records(self, options: ReadOptions) -> Generator[NumberedRecord | None]:
        try:
            yield from read_file_records(self._record_file, self._path, options, lambda: self._is_growing)
            has_same_size = os.fstat(self._hash_file.fileno()).st_size == self._initial_position.size
            self.position = self.position._replace(is_finished=not self._is_growing and has_same_size)
        finally:
            self.is_exhausted = True

    def _create_delivery(self, batch: list[NumberedRecord]) -> Delivery:
        self._hash_file.seek(self.position.size)
        while block := self._hash_file.read(1 << 20):
            self._hasher.update(block)
        if (size := self._hash_file.tell()) > self.position.size:
            self._last_bytes = self._read_bytes_before(size)
            modified = os.fstat(self._hash_file.fileno()).st_mtime
            self.position = self.position._replace(
                size=size, digest=self._hasher.hexdigest(), modified=modified, is_finished=False
            )
        if batch:
            self.position = self.position._replace(line=batch[-1][0])
        # A finished file is not reread, so its stored rejects remain valid.
        reread_line = None if self.position.is_finished and not batch else self._reread_line
        delivery = Delivery(str(self._path), batch, self.position, reread_line, self._is_successor)
        self._reread_line, self._is_successor = None, False
        return delivery

    def _read_bytes_before(self, offset: int) -> bytes:
        self._hash_file.seek(max(offset - _CHECKED_BYTES, 0))
        return self._hash_file.read(min(offset, _CHECKED_BYTES))
