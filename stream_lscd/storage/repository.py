"""The base class of the repositories.

Reading commands import this package, so numpy and the modules that import it are loaded on first use only.
"""

import sqlite3
from collections.abc import Iterable
from typing import Any

NO_LIMIT = -1
MAX_INTEGER = (1 << 63) - 1


class Repository:
    """The SQL for one group of tables. No repository commits."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _execute(self, statement: str, *parameters: Any) -> sqlite3.Cursor:
        return self._connection.execute(statement, parameters)

    def _execute_many(self, statement: str, rows: Iterable[Any]) -> None:
        self._connection.executemany(statement, rows)

    def _fetch_value(self, query: str, *parameters: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self._execute(query, *parameters).fetchone()
        return row[0] if row else None

    def _fetch_column(self, query: str, *parameters: Any) -> list[Any]:
        return [value for (value,) in self._execute(query, *parameters)]


def encode_blob(value: Any) -> bytes:
    from stream_lscd.storage.serialization import pack_record

    return pack_record(value)


def decode_blob(data: bytes) -> Any:
    from stream_lscd.storage.serialization import unpack_record

    return unpack_record(data)
