"""A Redis stream. Access is read-only: no consumer group, acknowledgement or trimming."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import RawRecord, RecordLocation
from stream_lscd.sources.addresses import Address
from stream_lscd.sources.live import Delivery, SourceUnavailableError
from stream_lscd.sources.live.queues import QueueSource, decode_message, decode_text

_TIMEOUT_SECONDS = 10
# Both precede every entry id. After _RESTART_ID, entries that are already trimmed count as expired.
_START_ID, _RESTART_ID = "0-0", "00-0"
_logger = logging.getLogger(__name__)


class RedisStream(QueueSource):
    """A position is the id of the last entry read, and the number of entries added up to that id."""

    def __init__(self, address: Address, skip_expired: bool) -> None:
        options = dict(address.options)
        self._stream, field = options.pop("stream", ""), options.pop("field", "")
        if not self._stream or not (address.path or "0").isdecimal():
            raise SourceError("A Redis URL must have the form redis://HOST:PORT/DB?stream=NAME.")
        super().__init__(f"{address.base_url}?stream={quote(self._stream, ':/')}", skip_expired)
        self._address, self._field = address, field.encode()
        try:
            self._client = redis.Redis.from_url(
                # redis-py converts the types of URL options, which override the keyword arguments.
                f"{address.base_url}?{urlencode(options)}",
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                # The caller retries, and must observe every outage.
                retry=Retry(NoBackoff(), 0),
                username=address.user or None,
                password=address.password or None,
            )
            # Constructing a connection validates the options without connecting.
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)
        except (TypeError, ValueError, redis.RedisError) as error:
            raise SourceError(f"Cannot use {self.name}: {address.redact_secrets(error)}") from None

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        saved_id, consumed_count = positions.get(self.name) or (_START_ID, 0)
        entries, info = self._fetch_entries(saved_id)
        added_count, newest_id = info["entries-added"], decode_text(info["last-generated-id"])
        removed_count = added_count - info["length"]
        oldest_id = info["first-entry"] and info["first-entry"][0]
        is_saved_id_trimmed = not oldest_id or _parse_id(oldest_id) > _parse_id(saved_id)
        if _parse_id(newest_id) < _parse_id(saved_id) or (is_saved_id_trimmed and removed_count < consumed_count):
            _logger.warning("%s was replaced, and is reread from its start.", self.name)
            self.backlog = {self.name: added_count or 1}
            yield Delivery(self.name, [], (_RESTART_ID, 0))
            return

        records: list[tuple[RecordLocation, RawRecord]] = []
        if is_saved_id_trimmed:
            # Only the counts show whether unread entries were trimmed too. Some of `entries` may have been
            # trimmed between XRANGE and XINFO; those are not lost.
            preceding_count = removed_count - sum(
                not oldest_id or _parse_id(entry_id) < _parse_id(oldest_id) for entry_id, _ in entries
            )
            expired_count = preceding_count - consumed_count
            if expired_count > 0 and saved_id not in (_START_ID, newest_id):
                records.append((saved_id, self._report_expired_records(self.name, expired_count)))
            consumed_count = preceding_count
        records += [(decode_text(entry_id), self._decode_entry(fields)) for entry_id, fields in entries]
        last_id = decode_text(entries[-1][0]) if entries else saved_id
        consumed_count += len(entries)
        # `newest_id` may belong to a deleted entry.
        if last_id == newest_id or not oldest_id or _parse_id(info["last-entry"][0]) <= _parse_id(last_id):
            last_id, consumed_count, self.backlog = newest_id, added_count, {self.name: 0}
        else:
            # A partial batch contains every entry that existed when the poll began.
            is_full_batch = len(entries) == self._fetch_count
            self.backlog = {self.name: max(added_count - consumed_count, 1) if is_full_batch else 0}
        self._adjust_fetch_count([sum(map(len, fields.values())) for _, fields in entries])
        if _parse_id(last_id) != _parse_id(saved_id):
            yield Delivery(self.name, records, (last_id, consumed_count))

    def close(self) -> None:
        self._client.close()

    def _fetch_entries(self, after_id: str) -> tuple[list[tuple[bytes, dict[bytes, bytes]]], dict[str, Any]]:
        """Return the entries after `after_id`, and the XINFO STREAM reply from just after they were read."""
        try:
            # A server that is out of memory rejects transactions, but still serves reads.
            pipeline = self._client.pipeline(transaction=False)
            pipeline.xrange(self._stream, f"({after_id}", "+", self._fetch_count)
            pipeline.xinfo_stream(self._stream)
            entries, info = pipeline.execute()
        except redis.RedisError as error:
            cause = self._address.redact_secrets(str(error).rpartition("caused error: ")[2])
            if "no such key" in cause:
                raise SourceUnavailableError("the stream does not exist") from None
            # After one successful poll, which sets `backlog`, a `ResponseError` is retried.
            is_misconfigured = isinstance(error, redis.ResponseError) and not self.backlog
            if is_misconfigured or isinstance(error, redis.AuthenticationError):
                raise SourceError(f"Cannot read {self.name}: {cause}") from None
            raise SourceUnavailableError(cause) from None
        if "entries-added" not in info:
            raise SourceError(f"{self.name} requires Redis 7 or later, to detect trimmed entries.")
        return entries, info

    def _decode_entry(self, fields: dict[bytes, bytes]) -> RawRecord:
        # A record has at least two fields, so a single field contains a serialized record.
        if self._field in fields or len(fields) == 1:
            return decode_message(fields.get(self._field) or next(iter(fields.values())))
        return {decode_text(name): decode_text(value) for name, value in fields.items()}


def _parse_id(entry_id: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, decode_text(entry_id).split("-")))
