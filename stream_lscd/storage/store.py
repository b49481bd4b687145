"""The store: one connection, its repositories, and the operations that span several of them."""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from stream_lscd.domain.errors import StoreError
from stream_lscd.domain.periods import Period, format_timestamp, get_current_seconds
from stream_lscd.domain.rows import Row
from stream_lscd.domain.settings import STORE_FILE_NAME
from stream_lscd.storage import connection as database
from stream_lscd.storage.explanations import DictionaryRepository, ProbeRepository, SubstituteRepository
from stream_lscd.storage.metadata import MetadataRepository
from stream_lscd.storage.periods import DayRepository, PeriodRepository
from stream_lscd.storage.records import DocumentRepository, RecordRepository, SourceRepository
from stream_lscd.storage.rejects import IS_RETRYABLE, RejectRepository
from stream_lscd.storage.repository import Repository
from stream_lscd.storage.scores import PreviewRepository, PublishedRowRepository, ScoreRepository
from stream_lscd.storage.senses import LabelRepository, SenseRepository, WordStateRepository
from stream_lscd.storage.usages import UsageRepository
from stream_lscd.storage.vectors import InferenceCacheRepository, VectorRepository
from stream_lscd.storage.words import WordRepository

COMMIT_INTERVAL_SECONDS = 2


class Store(Repository):
    def __init__(self, connection: sqlite3.Connection, directory: Path) -> None:
        super().__init__(connection)
        self.directory, self._commit_time = directory, time.monotonic()
        self.format_version = database.get_format_version(connection)
        self.metadata = MetadataRepository(connection)
        self.sources = SourceRepository(connection)
        self.documents = DocumentRepository(connection)
        self.records = RecordRepository(connection)
        self.rejects = RejectRepository(connection)
        self.days = DayRepository(connection)
        self.periods = PeriodRepository(connection)
        self.words = WordRepository(connection)
        self.usages = UsageRepository(connection)
        self.vectors = VectorRepository(connection)
        self.inference_cache = InferenceCacheRepository(connection)
        self.word_states = WordStateRepository(connection)
        self.labels = LabelRepository(connection)
        self.senses = SenseRepository(connection)
        self.scores = ScoreRepository(connection, "scores")
        self.events = PublishedRowRepository(connection, "events")
        self.previews = PreviewRepository(connection)
        self.dictionary = DictionaryRepository(connection)
        self.substitutes = SubstituteRepository(connection)
        self.probes = ProbeRepository(connection)

    def commit_transaction(self) -> None:
        self._connection.commit()
        self._commit_time = time.monotonic()

    def commit_periodically(self) -> None:
        """Commit if the last commit is more than `COMMIT_INTERVAL_SECONDS` old."""
        if time.monotonic() - self._commit_time > COMMIT_INTERVAL_SECONDS:
            self.commit_transaction()

    def rollback_transaction(self) -> None:
        self._connection.rollback()

    def publish_period(self, period: Period, scores: Sequence[Row], events: Sequence[Row]) -> None:
        """Append the rows (setting "seq" and "revision"), apply their staged updates, and close `period`.

        The caller puts the labels and inventories in the same transaction, and commits it.
        """
        self.scores.append_rows(period.name, scores)
        self.events.append_rows(period.name, events)
        keep_vectors = self.metadata.keep_vectors
        for word in (row["word"] for row in scores):
            self._execute("REPLACE INTO memories SELECT word, data FROM work WHERE word = ? AND name = 'memory'", word)
            self._execute("DELETE FROM work WHERE word = ?", word)
            for table in ("owed", "inherited"):
                self._execute(f"DELETE FROM {table} WHERE period = ? AND word = ?", period.name, word)
            if keep_vectors is not None and keep_vectors != "all":
                self._delete_expired_vectors(word, period, int(keep_vectors))
        self._execute("DELETE FROM rehearsed WHERE period = ?", period.name)
        self._execute("DELETE FROM previews")
        # A period that is already closed keeps its timestamp.
        statement = "UPDATE periods SET state = 'closed', closed_at = ? WHERE rank = ? AND state = 'sealed'"
        self._execute(statement, format_timestamp(get_current_seconds()), period.rank)

    def discard_settings(self) -> None:
        """Undo a failed first run that stored no source position, so that a later run can use other options."""
        self.rollback_transaction()
        for table in ("meta", "words", "rejects"):
            self._execute(f"DELETE FROM {table}")
        self.commit_transaction()

    def copy_tables(self, origin: "Store", reuses_vectors: bool) -> None:
        """Copy the rows of `origin` that a rebuild does not change."""
        conditions = {"sources": "1", "documents": "1", "rejects": f"NOT ({IS_RETRYABLE})"}
        # Late records are excluded, so that they can be ingested again.
        conditions["records"] = "fingerprint NOT IN (SELECT fingerprint FROM rejects WHERE kind = 'late')"
        if reuses_vectors:
            conditions["dictionary"] = conditions["probes"] = "word NOT IN (SELECT word FROM words WHERE is_retired)"
        if not origin.metadata.forms:
            # Otherwise the next located usage of a retired word would reactivate it.
            conditions["words"] = "is_retired"
        for table, condition in conditions.items():
            rows = origin._execute(f"SELECT * FROM {table} WHERE {condition}")
            columns = [column[0] for column in rows.description]
            placeholders = ", ".join("?" for _ in columns)
            self._execute_many(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})", rows)

    def _delete_expired_vectors(self, word: str, period: Period, retained_count: int) -> None:
        """Delete the vectors from before the last `retained_count` periods up to `period`, unless still required."""
        last_expired = "SELECT rank FROM periods WHERE rank <= ? ORDER BY rank DESC LIMIT 1 OFFSET ?"
        query = f"SELECT period FROM vectors JOIN periods ON name = period WHERE word = ? AND rank <= ({last_expired})"
        if expired_periods := set(self._fetch_column(query, word, period.rank, retained_count)):
            for name in expired_periods - self.word_states.get_state(word).get_required_periods():
                self._execute("DELETE FROM vectors WHERE word = ? AND period = ?", word, name)
                self._execute("UPDATE samples SET precision = NULL WHERE word = ? AND period = ?", word, name)


@contextmanager
def open_reader(directory: Path) -> Iterator[Store]:
    """Yield a snapshot that concurrent writes do not affect. Raise StoreError if there is no store."""
    if (directory / STORE_FILE_NAME).is_file():
        with database.translate_errors(directory), closing(database.connect_database(directory, "ro")) as connection:
            connection.execute("BEGIN")
            store = Store(connection, directory)
            if database.has_schema(connection, directory) and store.metadata.has_settings():
                yield store
                return
    raise StoreError(f"There is no store in {directory}. Build one with `stream-lscd run SOURCE`, or set --state.")


@contextmanager
def open_writer(directory: Path) -> Iterator[Store]:
    """Yield the only writer, creating the store if necessary. Uncommitted changes are rolled back at exit."""
    with (
        database.translate_errors(directory),
        database.lock_directory(directory),
        closing(database.connect_database(directory, "rwc")) as connection,
    ):
        database.prepare_writer(connection, directory)
        try:
            yield Store(connection, directory)
        finally:
            database.close_writer(connection, directory)


def back_up_store(directory: Path, destination: Path) -> None:
    """Copy a snapshot of the store in `directory` to `destination`, atomically."""
    with open_reader(directory) as store, database.translate_errors(destination), database.lock_directory(destination):
        if (destination / STORE_FILE_NAME).exists():
            raise StoreError(f"{destination} already holds a store. Choose a new directory.")
        partial_path = destination / f"{STORE_FILE_NAME}.partial"
        partial_path.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial_path)) as connection:
            store._connection.backup(connection)
            # A run on the copy would publish other rows than the original, so it gets its own id.
            metadata = MetadataRepository(connection)
            metadata.store_id, metadata.heartbeat = secrets.token_hex(8), None
            connection.commit()
            connection.execute("PRAGMA journal_mode = DELETE")
        partial_path.rename(destination / STORE_FILE_NAME)
