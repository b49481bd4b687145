"""A Kafka topic. Partitions are assigned, not subscribed to, and no offset is committed to the broker."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import RawRecord, RecordLocation
from stream_lscd.sources.addresses import Address
from stream_lscd.sources.live import Delivery, SourceUnavailableError
from stream_lscd.sources.live.queues import QueueSource, decode_message

_TIMEOUT_SECONDS = 10
# Polls are time-limited, so that the end offsets of idle partitions are refreshed during a long replay.
_MAX_POLL_SECONDS = 1
_FATAL_ERROR_CODES = (
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError._INVALID_ARG,
)
# URL options can override the defaults, but not the required values.
_CONSUMER_DEFAULTS = {"group.id": "stream-lscd", "queued.max.messages.kbytes": 16_384, "fetch.queue.backoff.ms": 10}
_CONSUMER_REQUIRED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
_logger = logging.getLogger(__name__)
# librdkafka would log each outage many times per second.
_disabled_logger = logging.Logger("librdkafka", logging.CRITICAL + 1)


class KafkaTopic(QueueSource):
    """Each partition has a position: the offset of its next message."""

    def __init__(self, address: Address, skip_expired: bool) -> None:
        if not address.path or "/" in address.path:
            raise SourceError("A Kafka URL must have the form kafka://HOST:PORT/TOPIC.")
        super().__init__(address.base_url, skip_expired)
        self._address, self._topic = address, address.path
        self._offsets: dict[int, int] = {}  # of the next message, by assigned partition
        self._fatal_error: KafkaError | None = None
        config: dict[str, Any] = {"bootstrap.servers": address.hosts, "allow.auto.create.topics": False}
        if address.user:
            config |= {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
            config |= {"sasl.username": address.user, "sasl.password": address.password}
        config |= address.options | {"logger": _disabled_logger, "error_cb": self._record_fatal_error}
        try:
            # Offset queries through the consumer would wait behind its long polls, 0.5 s per partition.
            self._admin = AdminClient(dict(config))
            self._consumer = Consumer(_CONSUMER_DEFAULTS | config | _CONSUMER_REQUIRED)
        except KafkaException as error:
            raise self._convert_error(error.args[0]) from None

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        try:
            # Fetch the ends first: a partition that reaches its end then has nothing older than this poll.
            starts, ends = self._fetch_offset_bounds()
            has_same_partitions = self._offsets.keys() == ends.keys()
            if not has_same_partitions or any(self._offsets[partition] > end for partition, end in ends.items()):
                yield from self._assign_partitions(positions, starts, ends)
            deadline = time.monotonic() + _MAX_POLL_SECONDS
            while time.monotonic() < deadline:
                has_lag = any(self._offsets[partition] < end for partition, end in ends.items())
                yield from self._create_deliveries(self._consumer.consume(self._fetch_count, 0.02 if has_lag else 0))
                if not has_lag or not self._offsets:
                    break
        except KafkaException as error:
            self._offsets = {}
            raise self._convert_error(error.args[0]) from None
        self.backlog = {
            self._format_name(partition): max(end - self._offsets.get(partition, -1), 0)
            for partition, end in ends.items()
        }

    def close(self) -> None:
        self._consumer.close()

    def _fetch_offset_bounds(self) -> tuple[dict[int, int], dict[int, int]]:
        """Return the start offsets and the end offsets, by partition."""
        self._admin.poll(0)
        topic = self._admin.list_topics(self._topic, timeout=_TIMEOUT_SECONDS).topics[self._topic]
        if topic.error:
            raise KafkaException(topic.error)
        start_futures, end_futures = (
            self._admin.list_offsets(
                {TopicPartition(self._topic, partition): spec for partition in topic.partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=_TIMEOUT_SECONDS,
            )
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        return _wait_for_offsets(start_futures), _wait_for_offsets(end_futures)

    def _assign_partitions(
        self, positions: Mapping[str, Any], starts: dict[int, int], ends: dict[int, int]
    ) -> Iterator[Delivery]:
        self._offsets = {}
        for partition, start in starts.items():
            name, rejects = self._format_name(partition), []
            offset = positions.get(name, start)
            if offset < start:
                rejects = [(f"offset {offset}", self._report_expired_records(name, start - offset))]
                offset = start
            elif offset > ends[partition]:
                _logger.warning("%s was truncated or replaced, and is reread from its start.", name)
                offset = start
            self._offsets[partition] = offset
            yield Delivery(name, rejects, offset)
        self._consumer.assign(
            [TopicPartition(self._topic, partition, offset) for partition, offset in self._offsets.items()]
        )

    def _create_deliveries(self, messages: list[Any]) -> Iterator[Delivery]:
        records_by_partition: dict[int, list[tuple[RecordLocation, RawRecord]]] = {}
        for message in messages:
            partition, offset, error = message.partition(), message.offset(), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                # The next poll reassigns the partitions from the saved positions, and detects expired ones.
                raise KafkaException(error)
            records = records_by_partition.setdefault(partition, [])
            # An EOF event's offset is after any transaction markers, which are never delivered.
            self._offsets[partition] = offset if error else offset + 1
            # A message without a value is a tombstone, not a record.
            if not error and (value := message.value()) is not None:
                records.append((f"offset {offset}", decode_message(value)))
        self._adjust_fetch_count(list(map(len, messages)))
        for partition, records in records_by_partition.items():
            yield Delivery(self._format_name(partition), records, self._offsets[partition])

    def _format_name(self, partition: int) -> str:
        return f"{self.name}#{partition}"

    def _record_fatal_error(self, error: KafkaError) -> None:
        # An authentication failure is reported only to this callback. The request itself times out.
        if error.code() in _FATAL_ERROR_CODES:
            self._fatal_error = error

    def _convert_error(self, error: KafkaError) -> SourceError:
        if error.code() not in _FATAL_ERROR_CODES:
            self._admin.poll(0)
        error, self._fatal_error = self._fatal_error or error, None
        cause = self._address.redact_secrets(error.str())
        # After one successful poll, which sets `backlog`, every error is retried.
        if error.code() in _FATAL_ERROR_CODES and not self.backlog:
            return SourceError(f"Cannot read {self.name}: {cause}")
        return SourceUnavailableError(cause)


def _wait_for_offsets(futures: Mapping[TopicPartition, Any]) -> dict[int, int]:
    return {key.partition: future.result().offset for key, future in futures.items()}
