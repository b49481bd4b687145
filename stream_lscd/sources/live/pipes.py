"""A followed pipe or Python iterable, whose records are delivered without waiting for a full batch."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from typing import Any

from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import NumberedRecord, batch_records
from stream_lscd.sources.files import STREAM_NAME, StreamSource
from stream_lscd.sources.live import Delivery

_MAX_QUEUED_RECORDS = 256
_POLL_SECONDS = 0.2


class FollowedStream:
    name, poll_interval_seconds = STREAM_NAME, 0.0

    def __init__(self, stream: StreamSource, options: ReadOptions) -> None:
        self.backlog = {STREAM_NAME: 0}
        # None marks the end of the stream.
        self._queue: Queue[NumberedRecord | BaseException | None] = Queue(_MAX_QUEUED_RECORDS)
        self._thread = Thread(target=self._enqueue_records, args=(stream, options), daemon=True)
        self._is_closed = False
        self._error: BaseException | None = None

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        if self._thread.ident is None:
            self._thread.start()
        for batch in batch_records(self._dequeue_records()):
            yield Delivery(STREAM_NAME, batch, ())
        if self._error:
            raise self._error

    def close(self) -> None:
        self._is_closed = True
        # Unblock the thread if the queue is full.
        with suppress(Empty):
            self._queue.get_nowait()

    def _dequeue_records(self) -> Iterator[NumberedRecord]:
        deadline = time.monotonic() + _POLL_SECONDS
        with suppress(Empty):
            while (timeout := deadline - time.monotonic()) > 0:
                item = self._queue.get(timeout=timeout)
                if isinstance(item, BaseException):
                    self._error = item
                    return
                if item is None:
                    self.backlog = {}
                    return
                yield item
        self.backlog = {STREAM_NAME: self._queue.qsize()}

    def _enqueue_records(self, stream: StreamSource, options: ReadOptions) -> None:
        try:
            for record in stream.read_records(options, is_followed=True):
                self._queue.put(record)
                if self._is_closed:
                    return
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)
