"""The parts that Redis and Kafka share: fetch sizing, expiry handling and message decoding."""

from collections.abc import Sequence

import msgpack

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import MAX_BATCH_RECORDS, RawRecord, UnreadableRecord

_INITIAL_FETCH_COUNT = 16
_FETCH_BYTES = 2 << 20
# The first bytes of msgpack maps. UTF-8 text cannot start with 0x80..0x8F, nor JSON with 0xDE or 0xDF.
_MSGPACK_MAP_MARKERS = {*range(0x80, 0x90), 0xDE, 0xDF}


class QueueSource:
    poll_interval_seconds = 0.1

    def __init__(self, name: str, skip_expired: bool) -> None:
        self.name, self._skip_expired = name, skip_expired
        self.backlog: dict[str, int] = {}
        self._fetch_count = _INITIAL_FETCH_COUNT

    def _adjust_fetch_count(self, message_sizes: Sequence[int]) -> None:
        """Aim the next fetch at `_FETCH_BYTES`, given the last fetch's `message_sizes` in bytes."""
        if message_sizes:
            target_count = _FETCH_BYTES * len(message_sizes) // (sum(message_sizes) + 1)
            self._fetch_count = max(1, min(4 * self._fetch_count, MAX_BATCH_RECORDS, target_count))

    def _report_expired_records(self, name: str, count: int) -> UnreadableRecord:
        """Return a reject for `count` records that expired unread, or raise without --skip-expired."""
        cause = f"{count:,} records were dropped from {name} before they had been read"
        if not self._skip_expired:
            raise SourceError(f"{cause}. Load them from a backup if one exists, then resume with --skip-expired.")
        return UnreadableRecord(cause, cause)


def decode_message(message: bytes) -> RawRecord:
    """Decode a msgpack map, or return any other `message` as a JSON line."""
    if not message or message[0] not in _MSGPACK_MAP_MARKERS:
        return decode_text(message).removeprefix("\ufeff")
    try:
        record = msgpack.unpackb(message, timestamp=3, unicode_errors="surrogateescape")
    except (ValueError, OverflowError) as error:
        return UnreadableRecord(decode_text(message), f"the message is not valid msgpack: {error}")
    return {decode_text(name): decode_text(value) if type(value) is bytes else value for name, value in record.items()}


def decode_text(data: bytes | str) -> str:
    # Undecodable bytes become surrogates, so that only the record that contains them is rejected.
    return data if isinstance(data, str) else data.decode(errors="surrogateescape")
