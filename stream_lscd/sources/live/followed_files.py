"""Polling of a file or a directory for appended, new and rotated files."""

import glob
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import UnreadableRecord
from stream_lscd.sources.files import FilePosition, FileSource, list_data_files
from stream_lscd.sources.formats import COMPRESSED_SUFFIXES
from stream_lscd.sources.live import Delivery, SourceUnavailableError
from stream_lscd.sources.live.file_tail import FileTail

# An unreadable file may be an incomplete upload. It is retried while it was modified in the last
# _RECENT_SECONDS, for at most _MAX_RETRY_SECONDS.
_RECENT_SECONDS, _MAX_RETRY_SECONDS = 30, 900
# After this long without modification, an unterminated last line counts as complete.
_IDLE_SECONDS = 3600
_MAX_OPEN_FILES = 32
_MIN_POLL_INTERVAL_SECONDS = 0.1
_ROTATION_NUMBER = r"[._-]\d[\d._-]*"
_COMPRESSION_SUFFIX = f"({'|'.join(map(re.escape, COMPRESSED_SUFFIXES))})?"


class _FileState(NamedTuple):
    """A file is read again whenever its state changes."""

    inode: int
    size: int
    modified: float
    is_recent: bool
    is_growing: bool


def _get_file_state(path: Path) -> _FileState | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    age = abs(time.time() - stat.st_mtime)
    return _FileState(stat.st_ino, stat.st_size, stat.st_mtime, age < _RECENT_SECONDS, age < _IDLE_SECONDS)


class FollowedPath:
    """Each file has a `FilePosition`."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self._options = os.path.abspath(path), options
        self.poll_interval_seconds, self._is_directory = _MIN_POLL_INTERVAL_SECONDS, path.is_dir()
        self.backlog: dict[str, int] = {}
        self._states: dict[Path, _FileState] = {}
        self._tails: dict[Path, FileTail] = {}  # least recently read first
        self._incomplete_paths: set[Path] = set()
        self._failing_since: dict[Path, float] = {}

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        root, started_at = Path(self.name), time.thread_time()
        if not os.access(directory := root if self._is_directory else root.parent, os.R_OK):
            raise SourceUnavailableError(f"the directory {directory} is missing or unreadable")
        paths = dict.fromkeys([*(list_data_files(root) if self._is_directory else [root]), *self._states])
        changed_paths = [path for path in paths if _get_file_state(path) != self._states.get(path)]
        # Limit the scanning of a large directory to 5% of one core.
        self.poll_interval_seconds = max(_MIN_POLL_INTERVAL_SECONDS, 20 * (time.thread_time() - started_at))
        # Known paths are read first, so that a rotated file is not mistaken for a new one.
        for path in sorted(changed_paths, key=lambda path: str(path) not in positions):
            yield from self._read_file(path, positions)
        # Files are unordered, so they form one unnamed partition, which has no watermark.
        self.backlog = {"": len(self._incomplete_paths)}

    def close(self) -> None:
        for tail in self._tails.values():
            tail.close()

    def _read_file(
        self, path: Path, positions: Mapping[str, Any], start: FilePosition | None = None
    ) -> Iterator[Delivery]:
        state, tail, name = _get_file_state(path), self._tails.pop(path, None), str(path)
        self._states.pop(path, None)
        self._incomplete_paths.discard(path)
        try:
            if tail and (start or not state or not tail.can_continue(state.inode, state.size, state.modified)):
                if tail.is_intact():
                    yield from tail.read_deliveries(is_growing=True)
                tail.close()
                tail = None
            if tail is None:
                saved = start or FilePosition(*positions.get(name) or ())
                tail = FileTail(path, saved, self._options) if state else None
                # A file that had no records yet is indistinguishable from its successor.
                if saved.digest and not (tail and tail.is_resumed and saved.line):
                    yield from self._read_rotated_files(path, saved, positions)
            if tail and state:
                yield from tail.read_deliveries(state.is_growing)
            self._failing_since.pop(path, None)
        except (SourceError, OSError) as error:
            failing_seconds = time.monotonic() - self._failing_since.setdefault(path, time.monotonic())
            if state and state.is_recent and failing_seconds < _MAX_RETRY_SECONDS:
                self._incomplete_paths.add(path)
            elif state:
                # One invalid file must not stop the others. Its reject is deleted when it is next read.
                line = tail.position.line if tail else 0
                reject = UnreadableRecord(name, str(error).removeprefix(f"Cannot read {name}: "))
                yield Delivery(name, [(line + 1, reject)], positions.get(name))
        if state:
            self._states[path] = state
        if tail and tail.is_exhausted:
            tail.close()
        elif tail:
            self._tails[path] = tail
            if len(self._tails) > _MAX_OPEN_FILES:
                self._tails.pop(next(iter(self._tails))).close()

    def _read_rotated_files(self, path: Path, saved: FilePosition, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        """Finish the file that was at `path` when its position was `saved`, and read later rotations."""
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        rotated_name = f"{stem}({suffix}{_ROTATION_NUMBER}|{_ROTATION_NUMBER}{suffix}){_COMPRESSION_SUFFIX}"
        for sibling in sorted(path.parent.glob(glob.escape(path.name.partition(".")[0]) + "*")):
            state = _get_file_state(sibling)
            if sibling == path or not state or state.modified < saved.modified or not sibling.is_file():
                continue
            is_original = False
            if saved.line:
                _, is_original = FileSource(sibling).find_resume_position(saved._replace(line=0), self._options)
            if is_original or re.fullmatch(rotated_name, sibling.name):
                yield from self._read_file(sibling, positions, saved if is_original else None)
