"""Test fixtures with a common `publish_records` method for each kind of live source. Servers bind to loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from threading import Event, Thread
from xml.sax.saxutils import escape

import msgpack
import redis
from confluent_kafka import Producer
from redis.backoff import NoBackoff
from redis.retry import Retry

from stream_lscd import LscdError
from stream_lscd.output.formats import format_csv_lines


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(LscdError, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} seconds"
        time.sleep(0.02)


@contextmanager
def follow_in_background(tracker, *sources, **options):
    """Run `tracker` with follow=True in a thread. On exit, stop it and re-raise its exception."""
    stop, errors = Event(), []

    def run_tracker():
        try:
            tracker.run(*sources, follow=True, stop=stop, **{"feed_interval": "0.05s"} | options)
        except BaseException as error:
            errors.append(error)

    (thread := Thread(target=run_tracker)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Redis:
    def __init__(self, directory, password=None):
        self.port = find_free_port()
        userinfo = f":{password}@" if password else ""
        self.source = f"redis://{userinfo}127.0.0.1:{self.port}/0?stream=news"
        self.client = redis.Redis("127.0.0.1", self.port, password=password, retry=Retry(NoBackoff(), 0))
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--dir", directory]
        self._command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        if password:
            self._command += ["--requirepass", password]
        self.reconnect()

    def publish_records(self, records):
        with self.client.pipeline() as pipeline:
            for index, record in enumerate(records):
                encodings = (record, {"json": json.dumps(record)}, {"data": msgpack.packb(record)})
                pipeline.xadd("news", encodings[index % 3])
            pipeline.execute()

    def reconnect(self):
        self._server = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping)

    def disconnect(self):
        self._server.kill()
        self._server.wait()

    close = disconnect


class Kafka:
    """librdkafka's mock broker, in a separate process so that SIGSTOP can simulate an outage."""

    _BROKER_SCRIPT = (
        "import sys, confluent_kafka; broker = confluent_kafka.Producer({'test.mock.num.brokers': 1});"
        "print(broker.list_topics('news', timeout=10).brokers[1].port, flush=True); sys.stdin.read()"
    )

    def __init__(self, _directory):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._server = subprocess.Popen([sys.executable, "-c", self._BROKER_SCRIPT], **pipes)
        address = f"127.0.0.1:{int(self._server.stdout.readline())}"
        self.source = f"kafka://{address}/news"
        self.producer = Producer({"bootstrap.servers": address, "log_level": 0})

    def publish_records(self, records, partitions=(0, 1, 2)):
        for index, record in enumerate(records):
            message = msgpack.packb(record) if index % 2 else json.dumps(record)
            self.producer.produce("news", message, partition=partitions[index % len(partitions)])
        assert not self.producer.flush(30)

    def disconnect(self):
        self._server.send_signal(signal.SIGSTOP)

    def reconnect(self):
        self._server.send_signal(signal.SIGCONT)

    def close(self):
        self._server.kill()
        self._server.communicate()


class AtomFeed:
    """An HTTP server for one feed. `response`, if set, overrides it with (status, headers, body)."""

    _FEED = '<feed xmlns="http://www.w3.org/2005/Atom"><title>Wire</title>{entries}</feed>'
    _ENTRY = '<entry><id>{id}</id><published>{time}</published><summary type="html">{html}</summary></entry>'

    def __init__(self, _directory):
        self.entries, self.request_headers, self.response = [], [], None
        feed = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                feed.request_headers.append(self.headers)
                entries = feed.entries[::-1]
                etag = f'"{len(entries)}"'
                response = (200, {"ETag": etag}, feed._FEED.format(entries="".join(entries)).encode())
                if self.headers["If-None-Match"] == etag:
                    response = (304, {}, b"")
                status, headers, body = feed.response or response
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.source = f"http://127.0.0.1:{self._server.server_port}/feed"
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def publish_records(self, records):
        self.entries += [
            self._ENTRY.format(**record, html=escape(f"<p>{escape(record['text'])}")) for record in records
        ]

    def disconnect(self):
        self.response = (503, {}, b"")

    def reconnect(self):
        self.response = None

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class JsonLinesFile:
    """A JSON-lines file that is written in chunks, and rotated before every second batch."""

    name = "news.jsonl"

    def __init__(self, directory):
        self.source = directory / self.name
        self.source.touch()
        self._batch_count = 0

    def publish_records(self, records):
        self._batch_count += 1
        if is_rotated := self._batch_count % 2 == 0:
            self.source.rename(f"{self.source}.{self._batch_count}")
        data = self.format_records(records, is_new_file=is_rotated or self._batch_count == 1).encode()
        with self.source.open("ab", buffering=0) as file:
            for start in range(0, len(data), 1001):
                file.write(data[start : start + 1001])
                time.sleep(0.02)

    def format_records(self, records, is_new_file):
        return "".join(json.dumps(record) + "\n" for record in records)

    def close(self):
        pass


class CsvFile(JsonLinesFile):
    name = "news.csv"

    def format_records(self, records, is_new_file):
        header, *rows = format_csv_lines(records)
        return "".join([header, *rows] if is_new_file else rows)


class Directory(JsonLinesFile):
    def __init__(self, directory):
        self.source = directory

    def publish_records(self, records):
        path = self.source / f"{len(os.listdir(self.source)):03}.jsonl"
        path.write_text(self.format_records(records, is_new_file=True).strip())


class QueueIterator:
    def __init__(self, _directory):
        self._queue = Queue()
        self.source = iter(self._queue.get, None)

    def publish_records(self, records):
        for record in records:
            self._queue.put(record)

    def close(self):
        self._queue.put(None)


REMOTE_BROKERS = [Redis, Kafka, AtomFeed]
DURABLE_BROKERS = [*REMOTE_BROKERS, JsonLinesFile, CsvFile, Directory]
ALL_BROKERS = [*DURABLE_BROKERS, QueueIterator]
