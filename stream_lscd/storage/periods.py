"""The `periods`, `volumes` and `days` tables."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from stream_lscd.domain.errors import NotFoundError
from stream_lscd.domain.event_time import DayStatistics
from stream_lscd.domain.periods import Period
from stream_lscd.domain.records import RecordLocation
from stream_lscd.storage.repository import Repository

# Enough history to estimate the usual gap between the documents of a stream.
_HISTORY_DAYS = 365
_SELECT_DAYS = "SELECT day, n_documents, latest, source, line FROM days"

# A sealed period accepts no more documents, and a closed one has been published.
# A "stray" period contains only outlier dates from before the start of the stream, and is never scored.
type PeriodState = Literal["open", "sealed", "closed", "stray"]


class PeriodSize(NamedTuple):
    document_count: int
    token_count: int


class Volume(NamedTuple):
    """The totals of the documents in `period` that have the same date."""

    period: Period
    # The ordinals that the date spans; 0 without a date.
    first_day: int
    last_day: int
    document_count: int
    matched_document_count: int  # those with a usage
    token_count: int


class DayRow(NamedTuple):
    day: int  # an ordinal
    document_count: int
    latest_seconds: float
    # The source and location of one of the documents.
    source: str
    location: RecordLocation


class PeriodRepository(Repository):
    """All lists are in time order."""

    def list_periods(self, state: PeriodState | None = None) -> list[Period]:
        return self._select_periods("1") if state is None else self._select_periods("state = ?", state)

    def list_pending_periods(self) -> list[Period]:
        """Return the periods with unpublished rows: closed ones with backfill words, then sealed ones."""
        return self._select_periods("name IN (SELECT period FROM owed)") + self.list_periods("sealed")

    def validate_name(self, name: str | None) -> None:
        """Raise NotFoundError unless `name` is None or the name of a period."""
        if name is not None and not self._fetch_value("SELECT 1 FROM periods WHERE name = ?", name):
            latest = self._fetch_value("SELECT name FROM periods ORDER BY rank DESC")
            raise NotFoundError(f"This store has no period {name!r}. Its latest is {latest}.")

    def get_names_by_state(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {"closed": [], "sealed": [], "open": [], "stray": []}
        for name, state in self._execute("SELECT name, state FROM periods ORDER BY rank"):
            names[state].append(name)
        return names

    def count_by_state(self) -> dict[str, int]:
        """States without a period are omitted."""
        return dict(self._execute("SELECT state, count(*) FROM periods GROUP BY state"))

    def get_last_closed_name(self) -> str | None:
        name: str | None = self._fetch_value("SELECT name FROM periods WHERE state = 'closed' ORDER BY rank DESC")
        return name

    def get_first_open_period(self, after_day: int) -> Period | None:
        """Return the earliest open period that starts after `after_day`."""
        return next(iter(self._select_periods("state = 'open' AND start > ?", after_day)), None)

    def get_sealed_range(self) -> tuple[Period, Period] | None:
        """Return the first and the last period that is sealed or closed, if there is one."""
        query = "SELECT rank, name, start, end FROM periods WHERE state IN ('sealed', 'closed') ORDER BY rank"
        first, last = (self._execute(f"{query} {order} LIMIT 1").fetchone() for order in ("ASC", "DESC"))
        return (Period(*first), Period(*last)) if first else None

    def get_end_day(self) -> int:
        """Return the ordinal of the day after the last period, or 0 if no period has dates."""
        return self._fetch_value("SELECT max(end) FROM periods") or 0

    def get_size(self, period: Period) -> PeriodSize:
        query = "SELECT n_documents, n_tokens FROM periods WHERE rank = ?"
        return PeriodSize(*self._execute(query, period.rank).fetchone())

    def get_document_counts(self) -> dict[str, int]:
        """Return the number of documents by period name, without the "stray" periods."""
        return dict(self._execute("SELECT name, n_documents FROM periods WHERE state != 'stray' ORDER BY rank"))

    def count_coarsely_dated_documents(self) -> int:
        """Count the documents whose date extends beyond their period."""
        query = (
            "SELECT sum(volumes.n_documents) FROM volumes JOIN periods ON name = period "
            "WHERE end AND (first_day < start OR last_day >= end)"
        )
        return self._fetch_value(query) or 0

    def list_volumes(self) -> list[Volume]:
        rows = self._execute(
            "SELECT rank, name, start, end, first_day, last_day, volumes.n_documents, n_used, "
            "volumes.n_tokens FROM volumes JOIN periods ON name = period ORDER BY rank"
        )
        return [Volume(Period(*row[:4]), *row[4:]) for row in rows]

    def add_volumes(self, volumes: Collection[Volume]) -> None:
        """Add `volumes` to the stored totals, creating their periods as open ones if necessary."""
        add_size = "n_documents = n_documents + excluded.n_documents, n_tokens = n_tokens + excluded.n_tokens"
        self._execute_many(
            f"INSERT INTO periods VALUES (?, ?, ?, ?, 'open', ?, ?, NULL) ON CONFLICT (rank) DO UPDATE SET {add_size}",
            ((*volume.period, volume.document_count, volume.token_count) for volume in volumes),
        )
        self._execute_many(
            "INSERT INTO volumes VALUES (?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT DO UPDATE SET {add_size}, n_used = n_used + excluded.n_used",
            ((volume.period.name, *volume[1:]) for volume in volumes),
        )

    def set_state(self, periods: Iterable[Period], state: PeriodState) -> None:
        self._execute_many("UPDATE periods SET state = ? WHERE rank = ?", ((state, period.rank) for period in periods))

    def _select_periods(self, condition: str, *parameters: object) -> list[Period]:
        query = f"SELECT rank, name, start, end FROM periods WHERE {condition} ORDER BY rank"
        return list(map(Period._make, self._execute(query, *parameters)))


class DayRepository(Repository):
    """Document counts by day, from which event time is derived."""

    def add_days(self, rows: Iterable[DayRow]) -> None:
        self._execute_many(
            "INSERT INTO days VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "n_documents = n_documents + excluded.n_documents, latest = max(latest, excluded.latest)",
            rows,
        )

    def list_days(self) -> list[DayRow]:
        return list(map(DayRow._make, self._execute(_SELECT_DAYS)))

    def list_days_outside(self, last_early_day: int | None, first_late_day: int | None) -> list[DayRow]:
        """Return the days up to `last_early_day` and from `first_late_day` on. None matches no day."""
        query = f"{_SELECT_DAYS} WHERE day <= ? OR day >= ? ORDER BY day"
        return list(map(DayRow._make, self._execute(query, last_early_day, first_late_day)))

    def list_recent_statistics(self, first_day: int) -> list[DayStatistics]:
        """Return the days from `first_day` on, preceded by up to `_HISTORY_DAYS` earlier ones."""
        select = "SELECT day, n_documents, latest FROM days"
        earlier = self._execute(f"{select} WHERE day < ? ORDER BY day DESC LIMIT ?", first_day, _HISTORY_DAYS)
        later = self._execute(f"{select} WHERE day >= ? ORDER BY day", first_day)
        return [DayStatistics(*row) for row in (*reversed(earlier.fetchall()), *later)]
