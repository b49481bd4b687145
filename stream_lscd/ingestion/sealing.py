"""Watermarks, and sealing the periods that event time has passed."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.dates import DocumentTime
from stream_lscd.domain.event_time import DayStatistics, exclude_outlier_days
from stream_lscd.domain.periods import SECONDS_PER_DAY, Period, get_current_seconds, parse_duration
from stream_lscd.storage.store import Store

# A partition's event time is the median of this many recent records, so that no outlier advances it.
_WINDOW_SIZE = 101


class PartitionWatermarks:
    """A watermark is the rank of the earliest period for which a partition may still have records.

    A partition is a part of a source with its own order. `compute_watermark` takes a period rank and seconds.
    """

    def __init__(self, compute_watermark: Callable[[str, float], str]) -> None:
        self._compute_watermark = compute_watermark
        self._windows: dict[str, deque[tuple[str, float]]] = {}
        self._watermarks: dict[str, str] = {}

    @property
    def min_watermark(self) -> str:
        return min(self._watermarks.values(), default="")

    def add_documents(self, partition: str, periods: Iterable[Period], times: Iterable[DocumentTime | None]) -> None:
        window = self._windows.setdefault(partition, deque(maxlen=_WINDOW_SIZE))
        window.extend((period.rank, time.seconds if time else 0) for period, time in zip(periods, times, strict=True))

    def advance_watermarks(self, backlog: dict[str, int], stream_watermark: str) -> None:
        """Update the partitions in `backlog` after a poll that started at `stream_watermark`.

        A partition without a backlog advances to `stream_watermark` and no further: records that other
        partitions have delivered since the poll started are no evidence about this one.
        """
        self._windows = {partition: window for partition, window in self._windows.items() if partition in backlog}
        self._watermarks = {partition: self._watermarks.get(partition, "") for partition in backlog}
        for partition, unread_count in backlog.items():
            candidates = [self._watermarks[partition], "" if unread_count else stream_watermark]
            if len(window := self._windows.get(partition, ())) == _WINDOW_SIZE:
                candidates.append(self._compute_watermark(*sorted(window)[_WINDOW_SIZE // 2]))
            self._watermarks[partition] = max(candidates)


class PeriodSealer:
    def __init__(self, store: Store, trust_dates: bool) -> None:
        self._store, self._trust_dates = store, trust_dates
        self._calendar = Calendar(store.metadata.get_settings().period)
        self.lateness_seconds = parse_duration(store.metadata.lateness or "0", "--lateness")
        # The rank of the earliest period that event time has not passed, whatever the sources' backlogs.
        self.stream_watermark = ""

    def compute_watermark(self, rank: str, seconds: float) -> str:
        """Return the watermark that a document implies, from the `rank` of its period and its time."""
        if self._calendar.is_labelled:
            return rank
        return self._calendar.get_period(max(int((seconds - self.lateness_seconds) // SECONDS_PER_DAY), 1)).rank

    def seal_periods(self, close: bool = False, source_watermark: str | None = None, use_clock: bool = False) -> None:
        """Seal the periods that event time has passed, or with `close` all that it has reached.

        Live sources limit event time to `source_watermark`. With `use_clock`, it is the wall-clock time.
        """
        store = self._store
        periods = store.periods.list_periods("open")
        if not periods:
            return
        if self._calendar.is_labelled:
            self.stream_watermark = periods[-1].rank
            store.periods.set_state(periods if close else self._select_due_periods(periods, source_watermark), "sealed")
            return
        recent_days, held = store.days.list_recent_statistics(periods[0].start), store.metadata.held_days
        days = self._select_trusted_days(recent_days, periods[0], held.get("days", []), use_clock)
        due_periods = []
        if days:
            store.metadata.event_time = event_time = days[-1].latest_seconds
            if source_watermark is not None:
                # A postdated record must not seal a live period before its end in wall-clock time.
                event_time = get_current_seconds() if use_clock else min(event_time, get_current_seconds())
            self.stream_watermark = self.compute_watermark("", event_time)
            started_periods = [period for period in periods if period.start <= days[-1].ordinal]
            due_periods = started_periods if close else self._select_due_periods(started_periods, source_watermark)
        if store.periods.get_sealed_range() is None:
            outlier_periods = [period for period in periods if days and period.end <= days[0].ordinal]
            held["through"] = outlier_periods[-1].end - 1 if outlier_periods else None
            due_periods = due_periods[len(outlier_periods) :]
            # Until a period is sealed, more documents may still show that these are not outliers.
            if due_periods:
                store.periods.set_state(outlier_periods, "stray")
        store.periods.set_state(due_periods, "sealed")
        first_untrusted_day = days[-1].ordinal + 1 if days else 0
        held["from"] = max(first_untrusted_day, due_periods[-1].end if due_periods else 0, periods[0].start)
        held["days"] = [[day.ordinal, day.document_count] for day in recent_days if day.ordinal >= held["from"]]
        store.metadata.held_days = held

    def _select_due_periods(self, periods: Sequence[Period], source_watermark: str | None) -> list[Period]:
        watermark = self.stream_watermark
        if source_watermark is not None:
            watermark = min(watermark, source_watermark)
        return [period for period in periods if period.rank < watermark]

    def _select_trusted_days(
        self, recent_days: list[DayStatistics], first_period: Period, held_days: list[list[int]], use_clock: bool
    ) -> list[DayStatistics]:
        # Tomorrow is allowed because of time zones.
        days = [day for day in recent_days if day.ordinal <= get_current_seconds() // SECONDS_PER_DAY + 1]
        if self._trust_dates:
            return days
        trusted_days = list(exclude_outlier_days(days, first_period.end - first_period.start))
        if use_clock and trusted_days:
            # Records dated at their arrival are not outliers, however long the gap before them.
            return days[days.index(trusted_days[0]) :]
        # A held day is released only by more documents on that day, not by the stream approaching it.
        while trusted_days and [trusted_days[-1].ordinal, trusted_days[-1].document_count] in held_days:
            trusted_days.pop()
        return trusted_days
