"""Scheduling previews of open periods in a following run's idle time."""

import time
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

from stream_lscd.domain.periods import Period
from stream_lscd.storage.store import Store

if TYPE_CHECKING:
    from stream_lscd.engine.period_processor import PeriodProcessor

# To limit CPU use at low input rates, the delay after a pass is _DELAY_FACTOR times its duration, clamped.
_DELAY_FACTOR, _MIN_DELAY_SECONDS, _MAX_DELAY_SECONDS = 4, 1, 600
# How long a step may keep the run loop from sealing a period, not counting the word in progress.
_STEP_SECONDS = 0.5


class PreviewScheduler:
    """Runs passes over the words whose usage count has changed since their last preview."""

    def __init__(self, store: Store, get_processor: Callable[[], "PeriodProcessor"]) -> None:
        self._store, self._get_processor = store, get_processor
        self._current_pass: Generator[None] | None = None
        self._next_pass_time = 0.0

    def run_step(self) -> bool:
        """Continue the current pass, or start one that is due. Return whether it has work left."""
        if self._current_pass is None:
            if time.monotonic() < self._next_pass_time:
                return False
            self._current_pass = self._run_pass()
        deadline = time.monotonic() + _STEP_SECONDS
        for _ in self._current_pass:
            if time.monotonic() > deadline:
                return True
        self._current_pass = None
        return False

    def cancel_pass(self) -> None:
        """Call this before word states change. The next step then starts a new pass."""
        if self._current_pass:
            self._current_pass.close()
        self._current_pass, self._next_pass_time = None, 0

    def _run_pass(self) -> Generator[None]:
        start_time = time.monotonic()
        for period, words in self._list_stale_words():
            yield from self._get_processor().compute_previews(period, words)
        delay = _DELAY_FACTOR * (time.monotonic() - start_time)
        self._next_pass_time = time.monotonic() + min(max(delay, _MIN_DELAY_SECONDS), _MAX_DELAY_SECONDS)

    def _list_stale_words(self) -> Iterator[tuple[Period, list[str]]]:
        store, held_days = self._store, self._store.metadata.held_days
        first_day, last_day = held_days.get("through") or -1, held_days.get("from", 1)
        periods = [period for period in store.periods.list_periods("open") if first_day < period.start < last_day]
        # The period that closes next, and the most recent one.
        for period in dict.fromkeys(periods[:1] + periods[-1:]):
            previewed = store.previews.get_usage_counts(period.name)
            counts = store.usages.count_usages_by_word(period)
            if words := [word for word, count in counts.items() if count != previewed.get(word, 0)]:
                yield period, words
