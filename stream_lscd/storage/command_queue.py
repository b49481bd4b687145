"""`commands.db`: the commands whose callers wait for the writer.

It is a separate file because the writer can hold the write transaction of the store for a whole scan.
"""

import json
import os
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, get_args

from stream_lscd.domain.commands import Command
from stream_lscd.domain.errors import SourceError, StoreError

QUEUE_FILE_NAME = "commands.db"
# A command is pending only while its caller renews its lease, so one from a killed caller never starts.
LEASE_SECONDS = 3
_RETENTION_SECONDS = 7 * 86400
_COLUMNS = "id TEXT UNIQUE, store_id TEXT, payload TEXT, renewed_at REAL, result TEXT"
_COMMAND_TYPES = {command_type.__name__: command_type for command_type in get_args(Command)}


class CommandResult(NamedTuple):
    value: Any = None
    error_type: str | None = None  # the name of an exception class; `value` is then its message


class QueuedCommand(NamedTuple):
    id: str
    payload: str

    def decode_command(self) -> Command:
        type_name, fields = json.loads(self.payload, object_hook=_decode_path)
        command: Command = _COMMAND_TYPES[type_name](**fields)
        return command


class CommandQueue:
    """The commands for the store with `store_id`, not those for an earlier store in `directory`."""

    def __init__(self, directory: Path, store_id: str) -> None:
        self._path, self._store_id = directory / QUEUE_FILE_NAME, store_id

    def enqueue_command(self, command: Command) -> str:
        """Return the id of the queued command."""
        payload = json.dumps([type(command).__name__, command._asdict()], default=_encode_path)
        command_id, now = secrets.token_hex(8), time.time()
        self._execute("DELETE FROM commands WHERE renewed_at < ?", now - _RETENTION_SECONDS, create=True)
        self._execute("INSERT INTO commands VALUES (?, ?, ?, ?, NULL)", command_id, self._store_id, payload, now)
        return command_id

    def poll_result(self, command_id: str) -> CommandResult | None:
        """Renew the command's lease, and return its result if it has one."""
        statement = "UPDATE commands SET renewed_at = ? WHERE id = ? RETURNING result"
        if not (rows := self._execute(statement, time.time(), command_id)):
            raise StoreError(f"{self._path} was deleted while this command was in it. Check the store.")
        return CommandResult(*json.loads(rows[0][0])) if rows[0][0] else None

    def delete_command(self, command_id: str) -> None:
        self._execute("DELETE FROM commands WHERE id = ?", command_id)

    def has_command(self, command_id: str) -> bool:
        return bool(self._execute("SELECT 1 FROM commands WHERE id = ?", command_id))

    def get_next_command(self) -> QueuedCommand | None:
        """Return the oldest command that has a valid lease and no result."""
        is_pending = "store_id = ? AND result IS NULL AND renewed_at > ?"
        query = f"SELECT id, payload FROM commands WHERE {is_pending} ORDER BY rowid LIMIT 1"
        rows = self._execute(query, self._store_id, time.time() - LEASE_SECONDS)
        return QueuedCommand(*rows[0]) if rows else None

    def put_result(self, command_id: str, result: CommandResult) -> None:
        self._execute("UPDATE commands SET result = ? WHERE id = ?", json.dumps(result), command_id)

    def _execute(self, statement: str, *parameters: Any, create: bool = False) -> list[Any]:
        """Run `statement` in its own connection and transaction. A missing file is an empty queue."""
        if not create and not self._path.exists():
            return []
        try:
            with closing(sqlite3.connect(self._path, timeout=10)) as connection, connection:
                connection.execute(f"CREATE TABLE IF NOT EXISTS commands ({_COLUMNS})")
                return connection.execute(statement, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise StoreError(f"Cannot use the command queue {self._path}: {error}. Delete it and try again.") from error


def _encode_path(value: object) -> dict[str, str]:
    """Return the JSON form of a path that means the same in the writer's process, or raise SourceError."""
    if isinstance(value, Path):
        path = os.path.abspath(value)
        is_descriptor = path.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/"))
        if not is_descriptor and not value.is_fifo():
            return {"$path": path}
    raise SourceError(
        "A pipe or an iterable cannot be passed to the run that is writing to this store. "
        "Save its content to a file, or stop that run."
    )


def _decode_path(fields: dict[str, Any]) -> Any:
    return Path(fields["$path"]) if "$path" in fields else fields
