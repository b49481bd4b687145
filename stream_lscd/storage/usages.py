"""The `usages` table."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import product
from sqlite3 import Cursor
from typing import TYPE_CHECKING

from stream_lscd.domain.periods import Period
from stream_lscd.domain.rows import Row
from stream_lscd.domain.usage import Usage
from stream_lscd.storage.repository import NO_LIMIT, Repository
from stream_lscd.storage.words import WordRepository

if TYPE_CHECKING:
    from stream_lscd.domain.stored_usage import StoredUsage

# (period, word, key, time, document, source, text, start, end, fields).
# Ingestion creates and pickles millions of these, which is faster for plain tuples.
type UsageRow = tuple[str, str, int, str, str, str, str, int, int, str]

_VALUE_COLUMNS = "time, document, source, text, start, end, fields"
_NEW_VALUES = ", ".join(f"excluded.{column}" for column in _VALUE_COLUMNS.split(", "))
_FROM_WORD_PERIOD = "FROM usages WHERE word = ? AND period = ?"


class UsageRepository(Repository):
    """Usages are returned in key order, which is pseudorandom, so any prefix is a sample."""

    def count_usages(self, word: str, period: str) -> int:
        return int(self._fetch_value(f"SELECT count(*) {_FROM_WORD_PERIOD}", word, period))

    def count_usages_by_word(self, period: Period) -> dict[str, int]:
        """Return the usage count of every word that is scored in `period`, sorted by word."""
        counts = dict(self._execute("SELECT word, count(*) FROM usages WHERE period = ? GROUP BY word", period.name))
        return {word: counts.get(word, 0) for word in WordRepository(self._connection).list_scored_words(period)}

    def count_rare_words(self, period: str, min_usages: int) -> dict[str, int]:
        """Return the usage count of every active word with fewer than `min_usages` in `period`."""
        capped_count = "SELECT count(*) FROM (SELECT 1 FROM usages WHERE period = ? AND word = words.word LIMIT ?)"
        query = f"SELECT word, ({capped_count}) FROM words WHERE NOT is_retired ORDER BY word"
        return {word: count for word, count in self._execute(query, period, min_usages) if count < min_usages}

    def count_documents(self, word: str, period: str) -> int:
        query = f"SELECT count(*) FROM (SELECT DISTINCT time, source, document {_FROM_WORD_PERIOD})"
        return int(self._fetch_value(query, word, period))

    def count_all_usages(self) -> int:
        return int(self._fetch_value("SELECT count(*) FROM usages"))

    def count_forms(self) -> list[tuple[str, str, int]]:
        """Return (word, matched text, usage count) over all periods."""
        form = "substr(text, start + 1, end - start)"
        return self._execute(f"SELECT word, {form} AS form, count(*) FROM usages GROUP BY word, form").fetchall()

    def list_sample(self, word: str, period: str, limit: int, offset: int = 0) -> list[StoredUsage]:
        return list(self.iterate_usages(word, period, offset, limit))

    def iterate_usages(self, word: str, period: str, offset: int, limit: int = NO_LIMIT) -> Iterator[StoredUsage]:
        from stream_lscd.domain.stored_usage import StoredUsage

        # Skips the Python-level constructor of a NamedTuple, which takes twice as long.
        create = tuple.__new__
        rows = self._select_usages("key, time, document, source, text, start, end", word, period, limit, offset)
        return (
            create(StoredUsage, (key, time, document, source, create(Usage, (text, start, end))))
            for key, time, document, source, text, start, end in rows
        )

    def list_usages(self, word: str, period: str, limit: int, offset: int = 0) -> list[Usage]:
        """Return only the text and span of each usage of `list_sample`."""
        return list(map(Usage._make, self._select_usages("text, start, end", word, period, limit, offset)))

    def list_times(self, word: str, period: str) -> list[str]:
        return [time for (time,) in self._select_usages("time", word, period, NO_LIMIT, 0)]

    def list_any_usages(self, limit: int) -> list[Usage]:
        """Return `limit` usages of any words and periods."""
        return list(map(Usage._make, self._execute("SELECT text, start, end FROM usages LIMIT ?", limit)))

    def iterate_output_rows(self, word: str, period: str, offset: int = 0) -> Iterator[Row]:
        """Yield rows with `USAGE_FIELDS`. The caller fills in "cluster" and "sense"."""
        rows = self._select_usages(_VALUE_COLUMNS, word, period, NO_LIMIT, offset)
        for time, document, source, text, start, end, fields in rows:
            yield {
                "id": document,
                "word": word,
                "period": period,
                "time": time or None,
                "source": source or None,
                "text": text,
                "start": start,
                "end": end,
                "cluster": None,
                "sense": None,
                "fields": json.loads(fields) if fields else None,
            }

    def iterate_table_rows(self, period: str) -> Iterator[UsageRow]:
        return self._execute(f"SELECT period, word, key, {_VALUE_COLUMNS} FROM usages WHERE period = ?", period)

    def get_first_ranks(self) -> dict[str, str]:
        """Return the rank of the first period with a usage, by word."""
        return dict(self._execute("SELECT word, min(rank) FROM usages JOIN periods ON name = period GROUP BY word"))

    def add_usages(self, rows: Iterable[UsageRow]) -> None:
        """Of rows with the same key the earliest is stored, so the order of insertion has no effect."""
        self._execute_many(
            "INSERT INTO usages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            f"SET ({_VALUE_COLUMNS}) = ({_NEW_VALUES}) WHERE ({_NEW_VALUES}) < ({_VALUE_COLUMNS})",
            rows,
        )

    def delete_usages(self, words: Iterable[str], periods: Iterable[str] | None = None) -> None:
        """Delete the usages of `words` in `periods`, or in all periods for None."""
        if periods is None:
            periods = self._fetch_column("SELECT name FROM periods")
        self._execute_many(f"DELETE {_FROM_WORD_PERIOD}", product(words, periods))

    def _select_usages(self, columns: str, word: str, period: str, limit: int, offset: int) -> Cursor:
        query = f"SELECT {columns} {_FROM_WORD_PERIOD} ORDER BY key LIMIT ? OFFSET ?"
        return self._execute(query, word, period, limit, offset)
