"""Shared by the service benchmarks: a local Redis server, a record producer, and a serving writer."""

import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from itertools import count, cycle, islice
from pathlib import Path
from threading import Event, Thread

from redis import Redis

from benchmarks.common import CLI_COMMAND
from benchmarks.datasets import Record

HOST, STREAM_NAME = "127.0.0.1", "news"
_STARTUP_TIMEOUT_SECONDS = 30
_BATCHES_PER_SECOND, _MAX_STREAM_LENGTH = 5, 200_000


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port: int) -> None:
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.05)
    sys.exit(f"No process listens on port {port} after {_STARTUP_TIMEOUT_SECONDS} seconds.")


@contextmanager
def start_server(*command: object) -> Iterator[tuple[int, int]]:
    """Run `command` with a free --port, and yield its PID and port once it listens."""
    port = find_free_port()
    with subprocess.Popen([*map(str, command), "--port", str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for_port(port)
            yield process.pid, port
        finally:
            process.terminate()


@contextmanager
def start_redis() -> Iterator[tuple[Redis, str]]:
    """Yield a client, and the source URL of the stream."""
    with start_server("redis-server", "--bind", HOST, "--save", "") as (_, port):
        yield Redis(HOST, port), f"redis://{HOST}:{port}/0?stream={STREAM_NAME}"


@contextmanager
def start_service(source: str, state: Path, *options: object) -> Iterator[tuple[int, int]]:
    """Follow `source` and serve the results. Yield the writer's PID and the HTTP port."""
    with start_server(*CLI_COMMAND, "run", source, "--follow", "--serve", "--state", state, *options) as server:
        yield server


def publish_records(client: Redis, records: Iterable[Record], max_length: int | None = None) -> None:
    with client.pipeline(transaction=False) as pipeline:
        for record in records:
            pipeline.xadd(STREAM_NAME, {"date": record["date"], "text": record["text"]}, maxlen=max_length)
        pipeline.execute()


@contextmanager
def start_producer(
    client: Redis, records: list[Record], records_per_second: int, seconds_per_day: int
) -> Iterator[None]:
    """Publish shuffled `records` at a constant rate, advancing their date every `seconds_per_day`."""
    stop_event, shuffled = Event(), cycle(random.Random(0).sample(records, len(records)))

    def publish_batches() -> None:
        for batch_index in count():
            day = str(date(2021, 1, 1) + timedelta(batch_index // (_BATCHES_PER_SECOND * seconds_per_day)))
            batch = islice(shuffled, records_per_second // _BATCHES_PER_SECOND)
            publish_records(client, [record | {"date": day} for record in batch], _MAX_STREAM_LENGTH)
            if stop_event.wait(1 / _BATCHES_PER_SECOND):
                return

    thread = Thread(target=publish_batches)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
