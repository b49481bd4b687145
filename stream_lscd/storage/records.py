"""What has been read: source positions, record fingerprints, and the raw records of live sources."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgpack

from stream_lscd.domain.records import RawRecord
from stream_lscd.storage.metadata import MetadataRepository
from stream_lscd.storage.repository import MAX_INTEGER, Repository

# Fields that no parser has read can contain undecodable bytes, as lone surrogates.
_UNICODE_ERRORS = "surrogatepass"
_OUTCOMES = ("used", "without_target", "filtered", "repeated", "late", "rejected")
_SELECT_KNOWN = "SELECT value FROM json_each(?) JOIN records ON fingerprint = value"


class SourceRepository(Repository):
    """How far each source has been read. A position is any JSON value; each type of source defines its own."""

    def get_position(self, source: str) -> Any:
        return json.loads(self._fetch_value("SELECT position FROM sources WHERE name = ?", source) or "null")

    def get_positions(self) -> dict[str, Any]:
        rows = self._execute("SELECT name, position FROM sources")
        return {source: json.loads(position) for source, position in rows}

    def put_position(self, source: str, position: Any) -> None:
        if position is not None:
            self._execute("REPLACE INTO sources VALUES (?, ?)", source, json.dumps(position))


class RecordRepository(Repository):
    """A fingerprint of every record that has been read, for deduplication."""

    def add_fingerprints(self, fingerprints: Iterable[int]) -> set[int]:
        """Insert `fingerprints`, and return those that are new."""
        statement = "INSERT OR IGNORE INTO records SELECT value FROM json_each(?) RETURNING fingerprint"
        return set(self._fetch_column(statement, json.dumps(sorted(fingerprints))))

    def select_known_fingerprints(self, fingerprints: list[int]) -> set[int]:
        return set(self._fetch_column(_SELECT_KNOWN, json.dumps(fingerprints)))

    @contextmanager
    def track_visits(self) -> Iterator[None]:
        """Create the temporary table that `visit_fingerprints` needs."""
        self._execute("CREATE TEMP TABLE visited (fingerprint INTEGER PRIMARY KEY)")
        yield
        self._execute("DROP TABLE visited")

    def visit_fingerprints(self, fingerprints: list[int]) -> set[int]:
        """Return the known `fingerprints` that had not been visited."""
        statement = f"INSERT OR IGNORE INTO visited {_SELECT_KNOWN} RETURNING fingerprint"
        return set(self._fetch_column(statement, json.dumps(fingerprints)))

    def count_outcomes(self) -> dict[str, int]:
        """Return the number of records with each outcome, and their total as "read"."""
        counts = dict.fromkeys(_OUTCOMES, 0) | MetadataRepository(self._connection).record_counts
        counts.update(self._execute("SELECT kind, count(*) FROM rejects GROUP BY kind"))
        return {"read": sum(counts.values()), **counts}


class DocumentRepository(Repository):
    """The raw records of live sources, which cannot be read a second time."""

    def add_batch(self, source: str, records: Sequence[RawRecord]) -> None:
        data = msgpack.packb(records, default=_convert_to_builtin, unicode_errors=_UNICODE_ERRORS)
        self._execute("INSERT INTO documents VALUES (NULL, ?, ?, ?)", time.time(), source, zlib.compress(data, 1))

    def delete_expired_batches(self, retention_seconds: float) -> None:
        # Rows are in order of arrival, so the scan ends at the first unexpired one.
        first_unexpired = "SELECT id FROM documents WHERE arrived > ? ORDER BY id LIMIT 1"
        statement = f"DELETE FROM documents WHERE id < coalesce(({first_unexpired}), ?)"
        self._execute(statement, time.time() - retention_seconds, MAX_INTEGER)

    def iterate_batches(self) -> Iterator[tuple[str, list[RawRecord]]]:
        """Yield the source and the records of each batch, oldest first."""
        for source, compressed in self._execute("SELECT source, data FROM documents ORDER BY id"):
            try:
                data = zlib.decompress(compressed)
            except zlib.error as error:
                raise sqlite3.DatabaseError("a stored document fails its checksum") from error
            yield source, msgpack.unpackb(data, unicode_errors=_UNICODE_ERRORS, strict_map_key=False)


def _convert_to_builtin(value: Any) -> object:
    return dict(value) if hasattr(value, "keys") else str(value)
