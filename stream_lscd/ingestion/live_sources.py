"""Ingesting the deliveries of live sources, and tracking how far they allow periods to be sealed."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import Empty, Queue
from typing import Any, Literal, Self

from stream_lscd.domain.dates import DocumentTime
from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.periods import SECONDS_PER_DAY, get_current_seconds, parse_duration
from stream_lscd.domain.progress import Progress
from stream_lscd.domain.settings import RunOptions
from stream_lscd.ingestion.receiver import Message, PollResult, Receiver
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.ingestion.sealing import PartitionWatermarks, PeriodSealer
from stream_lscd.sources.live import Delivery, LiveSource, SourceUnavailableError
from stream_lscd.storage.metadata import SourceStatus
from stream_lscd.storage.store import Store

_DEFAULT_KEEP_DOCUMENTS = "90d"
_HEARTBEAT_INTERVAL_SECONDS = 5
_MAX_QUEUED_MESSAGES = 8
_MAX_INGEST_SECONDS = 0.5  # per call of `ingest_deliveries`
# This many records before the first readable one indicate wrong read options.
_MAX_UNVALIDATED_RECORDS = 100
# After an outage, producers need time to send what they have buffered.
_GRACE_PERIOD_SECONDS = 600
# A document is fresh if its age at arrival is at most this or the lateness, whichever is greater.
_FRESH_AGE_SECONDS = 3600
_FRESHNESS_WINDOW = 3  # documents
_logger = logging.getLogger(__name__)

type _State = Literal["connecting", "behind", "caught_up", "disconnected", "ended"]


@dataclass
class _SourceProgress:
    name: str
    watermarks: PartitionWatermarks
    is_validated: bool  # whether any run has read one of its records with valid read options
    state: _State = "connecting"
    backlog: int | None = None
    error_message: str | None = None
    record_count: int = 0
    reject_count: int = 0
    unsaved_positions: dict[str, Any] = field(default_factory=dict)


class LiveSourceIngestor:
    """Runs on the writer's thread. Records and their source positions are written in one transaction."""

    def __init__(self, store: Store, ingestor: RecordIngestor, sources: list[LiveSource], options: RunOptions) -> None:
        self._store, self._ingestor, self._follow = store, ingestor, options.follow
        self._sealer = sealer = PeriodSealer(store, options.trust_dates)
        keep_documents = store.metadata.keep_documents or _DEFAULT_KEEP_DOCUMENTS
        self._retention_seconds = parse_duration(keep_documents, "--keep-documents")
        self._messages: Queue[tuple[Receiver, Message]] = Queue(_MAX_QUEUED_MESSAGES)
        self._sources: dict[Receiver, _SourceProgress] = {}
        positions = store.sources.get_positions() if sources else {}
        for source in sources:
            receiver = Receiver(source, dict(positions), self._follow, lambda: sealer.stream_watermark, self._messages)
            watermarks = PartitionWatermarks(sealer.compute_watermark)
            is_validated = source.name in store.metadata.validated_sources
            self._sources[receiver] = _SourceProgress(source.name, watermarks, is_validated)
        self._caught_up_time: float | None = None
        self._next_heartbeat_time = 0.0

    def __enter__(self) -> Self:
        for receiver in self._sources:
            receiver.start()
        return self

    def __exit__(self, _error_type: object, error: object, _traceback: object) -> None:
        for receiver in self._sources:
            receiver.stop_event.set()
        if self._sources:
            self._store.rollback_transaction()
            # A heartbeat without sources makes health checks report a failed follower immediately.
            has_failed = self._follow and isinstance(error, Exception)
            self._store.metadata.heartbeat = {"at": time.time(), "sources": []} if has_failed else None
            self._store.commit_transaction()

    @property
    def has_ended(self) -> bool:
        return all(source.state == "ended" for source in self._sources.values())

    @property
    def is_idle(self) -> bool:
        return all(source.state != "behind" for source in self._sources.values())

    def ingest_deliveries(self, timeout_seconds: float = 0) -> None:
        """Handle the queued messages, waiting up to `timeout_seconds` for the first one."""
        deadline = time.monotonic() + _MAX_INGEST_SECONDS
        while not self.has_ended and time.monotonic() < deadline:
            try:
                receiver, message = self._messages.get(timeout=timeout_seconds)
            except Empty:
                break
            timeout_seconds, source = 0, self._sources[receiver]
            if isinstance(message, Delivery):
                self._ingest_delivery(source, message)
            elif isinstance(message, PollResult):
                self._handle_poll_result(source, message)
            elif isinstance(message, SourceUnavailableError):
                self._handle_outage(source, message)
            else:
                self._store.commit_transaction()
                raise message
        if self._sources and time.monotonic() >= self._next_heartbeat_time:
            self._write_heartbeat()
            self._store.documents.delete_expired_batches(self._retention_seconds)

    def seal_periods(self, close: bool) -> None:
        """Seal the periods that every source has passed. Without `follow`, only once all have ended."""
        if self.has_ended:
            self._sealer.seal_periods(close=close)
        elif self._follow:
            active_sources = (source for source in self._sources.values() if source.state != "ended")
            watermark = min(source.watermarks.min_watermark for source in active_sources)
            self._sealer.seal_periods(source_watermark=watermark, use_clock=self._is_real_time())

    def get_progress(self) -> Progress:
        states = dict.fromkeys(source.state.replace("_", " ") for source in self._sources.values())
        return Progress(f"Read {self._ingestor.outcome_counts.total():,} records, {' and '.join(states)}", None, None)

    def _is_real_time(self) -> bool:
        """Return whether an absence of records means that there are none, rather than a paused replay."""
        if self._caught_up_time is None or time.monotonic() - self._caught_up_time < _GRACE_PERIOD_SECONDS:
            return False
        freshness = self._store.metadata.recent_freshness
        return 2 * sum(freshness) > len(freshness)

    def _ingest_delivery(self, source: _SourceProgress, delivery: Delivery) -> None:
        store, ingestor, partition, records = self._store, self._ingestor, delivery.name, delivery.records
        if delivery.is_successor:
            store.rejects.detach_line_numbers(partition)
        elif delivery.reread_line is not None:
            ingestor.discard_rejects(partition, delivery.reread_line)
        elif (
            not source.is_validated
            and partition not in source.unsaved_positions
            and store.sources.get_position(partition) is None
        ):
            # Without a stored position, the partition is read again from its start.
            ingestor.discard_rejects(partition, None)
        result = ingestor.ingest_records(partition, records, delivery.reread_line or 0)
        parsed, times = result.extracted.parsed, result.extracted.times
        source.watermarks.add_documents(partition, result.extracted.periods, times)
        if result.new_indices:
            if self._retention_seconds:
                new_records = [records[parsed.record_indices[index]][1] for index in result.new_indices]
                store.documents.add_batch(partition, new_records)
            self._update_freshness([times[index] for index in result.new_indices[-_FRESHNESS_WINDOW:]])
            # A later run must not seal periods while this source is partly read.
            store.metadata.unfinished_sources = sorted({*store.metadata.unfinished_sources, source.name})

        if result.first_reject_message and not source.reject_count:
            _logger.warning("Rejected %s. `stream-lscd rejects` lists any others.", result.first_reject_message)
        source.reject_count += len(parsed.unreadable)
        source.record_count += len(records)
        has_readable_record = result.last_readable_location is not None
        if not source.is_validated and has_readable_record and not ingestor.find_options_error():
            source.is_validated = True
            store.metadata.validated_sources += [source.name]
        # No position is saved before validation, so that a run with corrected options starts from the start.
        source.unsaved_positions[partition] = delivery.position
        while source.is_validated and source.unsaved_positions:
            store.sources.put_position(*source.unsaved_positions.popitem())
        if not source.is_validated and source.record_count >= _MAX_UNVALIDATED_RECORDS:
            raise self._create_validation_error(source)

    def _create_validation_error(self, source: _SourceProgress) -> SourceError:
        if source.reject_count < source.record_count and (error := self._ingestor.find_options_error()):
            return error
        return self._ingestor.create_unreadable_error(source.reject_count)

    def _update_freshness(self, document_times: Sequence[DocumentTime | None]) -> None:
        """Record whether the latest documents were current when they arrived, or part of a replay."""
        max_age_seconds = max(self._sealer.lateness_seconds, _FRESH_AGE_SECONDS)
        freshness = self._store.metadata.recent_freshness
        for seconds in (document_time.seconds for document_time in document_times if document_time):
            # A date without a time of day may mean the end of that day.
            latest_seconds = seconds if seconds % SECONDS_PER_DAY else seconds + SECONDS_PER_DAY
            freshness.append(get_current_seconds() - latest_seconds <= max_age_seconds)
        if freshness:
            self._store.metadata.recent_freshness = freshness[-_FRESHNESS_WINDOW:]

    def _handle_poll_result(self, source: _SourceProgress, result: PollResult) -> None:
        if result.is_last and source.record_count and not source.is_validated:
            raise self._create_validation_error(source)
        if source.error_message:
            _logger.warning("Reconnected to %s.", source.name)
        source.watermarks.advance_watermarks(result.backlog, result.stream_watermark)
        source.backlog, source.error_message = sum(result.backlog.values()), None
        self._set_state(source, "ended" if result.is_last else "behind" if source.backlog else "caught_up")
        if not source.backlog:
            metadata = self._store.metadata
            metadata.unfinished_sources = sorted(set(metadata.unfinished_sources) - {source.name})

    def _handle_outage(self, source: _SourceProgress, error: SourceUnavailableError) -> None:
        if not source.error_message and self._follow:
            _logger.warning("Cannot read %s, and will keep trying: %s", source.name, error)
        source.backlog, source.error_message = None, str(error)
        self._set_state(source, "disconnected")

    def _set_state(self, source: _SourceProgress, state: _State) -> None:
        if state != source.state:
            source.state, self._next_heartbeat_time = state, 0
        if {progress.state for progress in self._sources.values()} <= {"caught_up", "ended"}:
            self._caught_up_time = self._caught_up_time or time.monotonic()
        else:
            self._caught_up_time = None

    def _write_heartbeat(self) -> None:
        statuses = [
            SourceStatus(name=source.name, state=source.state, behind=source.backlog, problem=source.error_message)
            for source in self._sources.values()
        ]
        self._store.metadata.heartbeat = {"at": time.time(), "sources": statuses}
        self._next_heartbeat_time = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
