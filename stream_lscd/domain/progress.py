"""Progress reporting, with an estimate of the remaining time."""

import time
from collections.abc import Callable
from typing import NamedTuple

_REPORT_INTERVAL_SECONDS = 0.2


class Progress(NamedTuple):
    stage: str
    fraction: float | None  # None if the input size is unknown
    seconds_left: float | None


ProgressListener = Callable[[Progress], None]


class ProgressReporter:
    """Counts work units toward `total` (0 if unknown) and notifies `listener` at a limited rate."""

    def __init__(self, total: float, listener: ProgressListener | None) -> None:
        self._total, self._listener = total, listener
        self._started_at, self._reported_at = time.monotonic(), 0.0
        self._completed = self._skipped = 0.0

    def report_work(self, stage: str, units: float) -> None:
        self._completed += units
        now = time.monotonic()
        if self._listener is None or now - self._reported_at < _REPORT_INTERVAL_SECONDS:
            return
        self._reported_at = now
        fraction = seconds_left = None
        if self._total:
            remaining = max(self._total - self._skipped - self._completed, 0)
            fraction = 1 - remaining / self._total
            if self._completed:
                seconds_left = remaining * (now - self._started_at) / self._completed
        self._listener(Progress(stage, fraction, seconds_left))

    def skip_work(self, units: float) -> None:
        """Count `units` as finished, but exclude them from the throughput estimate."""
        self._skipped += units
