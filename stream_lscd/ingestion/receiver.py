"""One polling thread per live source, so that a slow or idle source blocks nothing else."""

import random
from collections.abc import Callable
from contextlib import closing, suppress
from queue import Full, Queue
from threading import Event, Thread
from typing import Any, NamedTuple

from stream_lscd.domain.errors import SourceError
from stream_lscd.sources.live import Delivery, LiveSource, SourceUnavailableError

_BASE_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 60
# Consecutive failures after which a run without `follow` raises an error.
_MAX_FAILURES = 3


class PollResult(NamedTuple):
    """Sent after all deliveries of a poll."""

    stream_watermark: str  # at the start of the poll
    backlog: dict[str, int]  # by partition
    is_last: bool


type Message = Delivery | PollResult | BaseException


class Receiver(Thread):
    """Polls `source` from `positions` on, and puts what happens into `messages`."""

    def __init__(
        self,
        source: LiveSource,
        positions: dict[str, Any],
        follow: bool,
        get_watermark: Callable[[], str],
        messages: Queue[tuple["Receiver", Message]],
    ) -> None:
        super().__init__(daemon=True)
        self.source, self.stop_event = source, Event()
        self._positions, self._follow = positions, follow
        self._get_watermark, self._messages = get_watermark, messages

    def run(self) -> None:
        try:
            with closing(self.source):
                self._poll_until_stopped()
        except BaseException as error:
            self._send_message(error)

    def _poll_until_stopped(self) -> None:
        failure_count, delay_seconds = 0, 0.0
        while not self.stop_event.wait(delay_seconds):
            try:
                result, has_delivered = self._poll_source()
            except SourceUnavailableError as error:
                failure_count += 1
                is_fatal = failure_count == _MAX_FAILURES or error.min_retry_seconds > _MAX_BACKOFF_SECONDS
                if is_fatal and not self._follow:
                    raise SourceError(f"Cannot read {self.source.name}: {error}") from None
                self._send_message(error)
                delay_seconds = max(self._compute_backoff(failure_count), error.min_retry_seconds)
                continue
            self._send_message(result)
            if result.is_last:
                return
            failure_count = 0
            delay_seconds = 0 if has_delivered and any(result.backlog.values()) else self.source.poll_interval_seconds

    def _compute_backoff(self, failure_count: int) -> float:
        """Return an exponential backoff with jitter, in seconds."""
        max_seconds = max(_MAX_BACKOFF_SECONDS, self.source.poll_interval_seconds)
        return min(_BASE_BACKOFF_SECONDS * 2.0 ** min(failure_count, 20), max_seconds) * random.uniform(0.5, 1)

    def _poll_source(self) -> tuple[PollResult, bool]:
        """Send the deliveries of one poll. Return its result, and whether there was any delivery."""
        watermark, has_delivered = self._get_watermark(), False
        for delivery in self.source.poll_records(self._positions):
            self._positions[delivery.name], has_delivered = delivery.position, True
            self._send_message(delivery)
            if self.stop_event.is_set():
                break
        backlog = self.source.backlog
        is_last = not backlog or not (self._follow or any(backlog.values()))
        return PollResult(watermark, backlog, is_last), has_delivered

    def _send_message(self, message: Message) -> None:
        while not self.stop_event.is_set():
            with suppress(Full):
                self._messages.put((self, message), timeout=0.1)
                return
