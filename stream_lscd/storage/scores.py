"""The `scores`, `events` and `previews` tables, which contain output rows as JSON."""

import json
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import NamedTuple

from stream_lscd.domain.rows import Row
from stream_lscd.storage.periods import PeriodRepository
from stream_lscd.storage.repository import MAX_INTEGER, NO_LIMIT, Repository
from stream_lscd.storage.words import WordRepository


class ScoreKey(NamedTuple):
    seq: int
    word: str
    period: str


class ChangeScore(NamedTuple):
    change: float | None
    alert: bool


class _RowRepository(Repository):
    def _build_filter(self, word: str | None, period: str | None = None) -> tuple[str, list[str]]:
        """Return an SQL condition and its parameters. Raise NotFoundError for an unknown word or period."""
        WordRepository(self._connection).validate_word(word)
        PeriodRepository(self._connection).validate_name(period)
        values = {name: value for name, value in (("word", word), ("period", period)) if value is not None}
        return " AND ".join(f"{name} = ?" for name in values) or "word IS NOT NULL", list(values.values())

    def _fetch_rows(self, query: str, *parameters: object) -> list[Row]:
        return list(map(json.loads, self._fetch_column(query, *parameters)))


class PublishedRowRepository(_RowRepository):
    """Immutable rows in order of `seq`. None as a word or period selects all of them."""

    def __init__(self, connection: Connection, table: str) -> None:
        super().__init__(connection)
        self._table = table

    def get_last_seq(self) -> int:
        return self._fetch_value(f"SELECT max(seq) FROM {self._table}") or 0

    def list_rows(
        self, word: str | None = None, period: str | None = None, after: int = 0, last: int | None = None
    ) -> list[Row]:
        """Return the rows with a seq above `after`, or only the `last` of those."""
        condition, parameters = self._build_filter(word, period)
        query = f"SELECT row FROM {self._table} WHERE {condition} AND seq > ? ORDER BY seq DESC LIMIT ?"
        return self._fetch_rows(query, *parameters, after, NO_LIMIT if last is None else last)[::-1]

    def list_json_rows(self, word: str | None, period: str | None, after: int, limit: int) -> list[str]:
        """Return the first `limit` rows with a seq above `after`, without decoding them."""
        condition, parameters = self._build_filter(word, period)
        query = f"SELECT row FROM {self._table} WHERE {condition} AND seq > ? ORDER BY seq LIMIT ?"
        return self._fetch_column(query, *parameters, after, limit)

    def append_rows(self, period: str, rows: Iterable[Row]) -> None:
        """Set "seq" and "revision" in each of `rows`, and insert it."""
        revisions = dict(self._execute("SELECT word, revision FROM words"))
        statement = f"INSERT INTO {self._table} (seq, word, period, row) VALUES (?, ?, ?, ?)"
        for seq, row in enumerate(rows, self.get_last_seq() + 1):
            row.update(seq=seq, revision=revisions[row["word"]])
            self._execute(statement, seq, row["word"], period, json.dumps(row, allow_nan=False))


class ScoreRepository(PublishedRowRepository):
    def list_superseded_rows(self, word: str | None) -> list[Row]:
        """Return the rows of earlier revisions."""
        is_selected = "word IS NULL AND (?1 IS NULL OR json_extract(row, '$.word') = ?1)"
        return self._fetch_rows(f"SELECT row FROM scores WHERE {is_selected} ORDER BY seq", word)

    def list_scored_periods(self, word: str) -> list[str]:
        return self._fetch_column("SELECT period FROM scores WHERE word = ? ORDER BY seq", word)

    def iterate_keys(self, word: str | None, period: str | None, min_seq: int) -> Iterator[ScoreKey]:
        condition, parameters = self._build_filter(word, period)
        query = f"SELECT seq, word, period FROM scores WHERE {condition} AND seq >= ? ORDER BY seq"
        return map(ScoreKey._make, self._execute(query, *parameters, min_seq))

    def get_joint_shift(self, period: str) -> bool | None:
        """Return the "moved_together" field that all published rows of `period` share."""
        row = self._fetch_value("SELECT row FROM scores WHERE period = ?", period)
        return json.loads(row)["moved_together"] if row else None

    def list_top_rows(self, period: str | None, limit: int) -> list[Row]:
        """Rank the rows of `period`, or each word's peak row for None: alerts first, then by change."""
        if period is None:
            # SQLite takes a bare column from the row that has the maximum.
            rows = "SELECT seq, max(2 * alert + change) AS weight FROM scores WHERE word NOTNULL GROUP BY word"
        else:
            rows = "SELECT seq, 2 * alert + change AS weight FROM scores WHERE period = ?1"
        top = f"SELECT seq, weight FROM ({rows}) WHERE weight IS NOT NULL ORDER BY weight DESC, seq LIMIT ?2"
        query = f"SELECT row FROM ({top}) JOIN scores USING (seq) ORDER BY weight DESC, seq"
        return self._fetch_rows(query, period, limit)

    def list_changes(self, word: str, max_seq: int = MAX_INTEGER, last: int = NO_LIMIT) -> list[ChangeScore]:
        """Return the `last` scores of `word` up to `max_seq`, oldest first."""
        query = "SELECT change, alert FROM scores WHERE word = ? AND seq <= ? ORDER BY seq DESC LIMIT ?"
        return [ChangeScore(change, bool(alert)) for change, alert in self._execute(query, word, max_seq, last)][::-1]

    def get_changes_by_word(self, period: str | None) -> dict[str, ChangeScore]:
        """Return an empty dict if `period` is None."""
        rows = self._execute("SELECT word, change, alert FROM scores WHERE period = ?", period)
        return {word: ChangeScore(change, bool(alert)) for word, change, alert in rows}

    def count_alerts(self) -> int:
        return int(self._fetch_value("SELECT count(*) FROM scores WHERE alert"))

    def list_recent_alerts(self, word: str | None, limit: int) -> list[tuple[Row, str]]:
        """Return each row with the timestamp at which its period closed, newest first."""
        condition, parameters = self._build_filter(word)
        query = (
            "SELECT row, closed_at FROM scores JOIN periods ON name = period "
            f"WHERE alert AND {condition} ORDER BY seq DESC LIMIT ?"
        )
        return [(json.loads(row), closed_at) for row, closed_at in self._execute(query, *parameters, limit)]


class PreviewRepository(_RowRepository):
    """The provisional score rows of open periods."""

    def list_rows(self, word: str | None = None) -> list[Row]:
        condition, parameters = self._build_filter(word)
        query = f"SELECT row FROM previews JOIN periods ON name = period WHERE {condition} ORDER BY rank, word"
        return self._fetch_rows(query, *parameters)

    def get_usage_counts(self, period: str) -> dict[str, int]:
        """Return the number of usages that each word's preview was computed from."""
        return dict(self._execute("SELECT word, n FROM previews WHERE period = ?", period))

    def put_row(self, row: Row) -> None:
        statement = "REPLACE INTO previews VALUES (?, ?, ?, ?)"
        self._execute(statement, row["period"], row["word"], row["n"], json.dumps(row))
