"""Opening and locking the SQLite file, and translating its errors."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from stream_lscd.domain.errors import StoreError
from stream_lscd.domain.settings import STORE_FILE_NAME

FORMAT_VERSION = 2
_APPLICATION_ID = 0x4C534344  # "LSCD"
# An integrity check reads the whole file. Larger stores rely on SQLite's page checks and on record checksums.
_MAX_CHECKED_BYTES = 256 << 20
# The (directory, thread id) of each writer lock that this process holds.
_held_locks: set[tuple[Path, int]] = set()


class StoreLockedError(StoreError):
    """Another process or thread holds the writer lock."""


def prepare_writer(connection: sqlite3.Connection, directory: Path) -> None:
    """Check the database and upgrade its format, or create it."""
    is_new = not has_schema(connection, directory)
    if (directory / STORE_FILE_NAME).stat().st_size < _MAX_CHECKED_BYTES:
        (check_result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if check_result != "ok":
            raise _create_corruption_error(directory, check_result.splitlines()[-1])
    connection.executescript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;"
    )
    if is_new:
        schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
        header = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        connection.executescript(f"BEGIN; {schema} {header} COMMIT;")
    elif get_format_version(connection) < FORMAT_VERSION:
        # Format 2 only adds keys, which earlier releases cannot read. Each word's state is migrated at its next close.
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def get_format_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(directory / "writer.lock", blocking=False)
    holder = directory.resolve(), threading.get_ident()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        # A thread that waited for its own lock, for example in `on_close`, would deadlock.
        error_type = StoreError if holder in _held_locks else StoreLockedError
        message = f"Another run is writing to {directory}. Wait for it or stop it, or use another --state."
        raise error_type(message) from None
    except OSError as error:
        raise StoreError(f"Cannot write a store in {directory}: {error.strerror}.") from error
    _held_locks.add(holder)
    try:
        yield
    finally:
        _held_locks.discard(holder)
        lock.release()


@contextmanager
def translate_errors(directory: Path) -> Iterator[None]:
    """Convert SQLite errors to StoreError, except for those that indicate a bug."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _create_corruption_error(directory, error) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise StoreError(
                f"The disk of {directory} is full or failing ({error}). Committed data is intact: "
                "free some disk space, then run the same command again."
            ) from error
        raise StoreError(f"Cannot use the store in {directory}: {error}.") from error


def connect_database(directory: Path, mode: str) -> sqlite3.Connection:
    uri = (directory / STORE_FILE_NAME).absolute().as_uri()
    return sqlite3.connect(f"{uri}?mode={mode}", uri=True, timeout=10)


def has_schema(connection: sqlite3.Connection, directory: Path) -> bool:
    """Return False for an empty database. Raise StoreError for another application or format version."""
    if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise StoreError(f"{directory / STORE_FILE_NAME} belongs to another program. Choose another --state.")
    if not 1 <= (version := get_format_version(connection)) <= FORMAT_VERSION:
        raise StoreError(
            f"The store in {directory} has format {version}, and this stream-lscd reads formats 1 to "
            f"{FORMAT_VERSION}. Upgrade stream-lscd."
        )
    return True


def close_writer(connection: sqlite3.Connection, directory: Path) -> None:
    """Truncate the WAL but preserve its files, which a reader without write access needs."""
    # SQLite deletes those files only if the last connection to close is writable.
    with suppress(sqlite3.Error), closing(connect_database(directory, "ro")) as reader:
        connection.rollback()
        connection.executescript("PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE);")
        reader.execute("SELECT count(*) FROM meta").fetchall()
        connection.close()


def _create_corruption_error(directory: Path, cause: object) -> StoreError:
    return StoreError(
        f"The store in {directory} is corrupt ({cause}). "
        "Restore it from a backup, or run your sources into a new --state."
    )
