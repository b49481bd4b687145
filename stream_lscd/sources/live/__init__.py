"""The protocol of live sources: followed files, pipes, queues and feeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import RawRecord, RecordLocation


class SourceUnavailableError(SourceError):
    """A source is temporarily unreachable. A retry after `min_retry_seconds` may succeed."""

    def __init__(self, cause: str, min_retry_seconds: float = 0) -> None:
        super().__init__(cause)
        self.min_retry_seconds = min_retry_seconds


class Delivery(NamedTuple):
    name: str  # of the file, stream, partition or feed
    records: Sequence[tuple[RecordLocation, RawRecord]]
    position: Any  # JSON value from which to resume after `records`
    reread_line: int | None = None  # a file's previously saved line, if this delivery resumes there
    is_successor: bool = False  # whether this is the first delivery of a new file with the same name


class LiveSource(Protocol):
    name: str  # contains no credentials
    poll_interval_seconds: float  # seconds between polls while the source is idle
    # Set by each poll: for each independently ordered partition, the amount left unread of what was
    # available when the poll began. Empty once the source has ended permanently.
    backlog: dict[str, int]

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        """Yield the records after `positions`, which the caller updates after each delivery."""

    def close(self) -> None: ...
