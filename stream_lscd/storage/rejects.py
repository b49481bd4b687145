"""The `rejects` table: late and unreadable records."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from stream_lscd.domain.records import RecordLocation
from stream_lscd.domain.rows import REJECT_FIELDS, Row
from stream_lscd.domain.usage import compute_hash
from stream_lscd.storage.repository import NO_LIMIT, Repository

# Rejects that a rebuild with other periods may accept. The pattern is part of the store format.
IS_RETRYABLE = "kind = 'late' OR cause LIKE 'the date % is coarser than %'"


class Reject(NamedTuple):
    kind: Literal["rejected", "late"]
    location: RecordLocation
    cause: str
    record: str
    fingerprint: int | None = None  # of a late record

    def format_message(self, source: str) -> str:
        location = f"line {self.location}" if isinstance(self.location, int) else self.location
        return f"{source}, {location}: {self.cause}"


class RejectRepository(Repository):
    def get_last_id(self) -> int:
        return self._fetch_value("SELECT max(id) FROM rejects") or 0

    def add_rejects(self, source: str, rejects: Iterable[Reject], max_old_id: int, first_line: int) -> None:
        """Insert `rejects`, replacing equal records with an id up to `max_old_id` from `first_line` on.

        A record that an earlier run rejected may have moved to another line of a rewritten file.
        """
        delete = "DELETE FROM rejects WHERE source = ? AND hash = ? AND id <= ? AND line >= ?"
        insert = "REPLACE INTO rejects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        for kind, location, cause, record, fingerprint in rejects:
            record_hash = compute_hash(record.encode())
            if isinstance(location, int):
                self._execute(delete, source, record_hash, max_old_id, first_line)
            self._execute(insert, kind, source, location, record_hash, cause, record, fingerprint)

    def delete_unreadable_records(self, source: str, first_line: int | None) -> None:
        """Delete the unreadable records of `source` from `first_line` on, or all of them for None."""
        is_in_range = "?2 IS NULL OR typeof(line) = 'integer' AND line >= ?2"
        statement = f"DELETE FROM rejects WHERE source = ?1 AND kind = 'rejected' AND ({is_in_range})"
        self._execute(statement, source, first_line)

    def detach_line_numbers(self, source: str) -> None:
        """Convert line numbers to text, after another file has replaced the one named `source`."""
        self._execute(
            "UPDATE OR IGNORE rejects SET line = 'line ' || line || ' of a former file' "
            "WHERE source = ? AND typeof(line) = 'integer'",
            source,
        )

    def get_late_fingerprints(self) -> set[int]:
        return set(self._fetch_column("SELECT fingerprint FROM rejects WHERE kind = 'late'"))

    def list_rows(self, after: int = 0, limit: int | None = None) -> list[Row]:
        """Return the first `limit` rejects with a seq above `after`."""
        query = "SELECT id, kind, source, line, cause, record FROM rejects WHERE id > ? ORDER BY id LIMIT ?"
        rows = self._execute(query, after, NO_LIMIT if limit is None else limit)
        return [dict(zip(REJECT_FIELDS, row, strict=True)) for row in rows]

    def iterate_retryable_records(self) -> Iterator[tuple[str, int, str]]:
        """Yield (source, location, record), grouped by source."""
        return self._execute(f"SELECT source, line, record FROM rejects WHERE {IS_RETRYABLE} ORDER BY source, id")
