"""Behaviour that is specific to one kind of live source."""

import gzip
import json
import os
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime

import msgpack
import pytest
from brokers import AtomFeed, Kafka, Redis, follow_in_background, wait_until
from corpus import generate_records, write_jsonl
from xopen import xopen

from stream_lscd import LscdError, Tracker
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import UnreadableRecord, parse_fields
from stream_lscd.sources.addresses import Address
from stream_lscd.sources.live import SourceUnavailableError
from stream_lscd.sources.live.feeds import Feed
from stream_lscd.sources.live.followed_files import FollowedPath

RECORDS = generate_records(1, 30)
RSS = """<?xml version="1.0" encoding="windows-1252"?><rss version="2.0"><channel><title>Wire</title>
<item><title>Café &amp; bank</title>
<description><![CDATA[<p>It’s <b>sh</b>ut.</p><script>x()</script>]]></description>
<guid>1</guid><pubDate>Fri, 05 Mar 2021 21:05:00 EST</pubDate></item><item><title>Undated</title></item>
</channel></rss>""".encode("cp1252")
TEXTS = ["Un café", 'two\nlines, "quoted"', "三"]
CONTENT_BY_NAME = {
    "a.jsonl": "".join(json.dumps({"text": text}, ensure_ascii=False) + "\r\n" for text in TEXTS).encode(),
    "b.csv": 'Title\ndate,text\n1,Un café\n2,"two\nlines, ""quoted"""\n3,三\n'.encode(),
    "c.csv": 'date,text\r\n1,Un café\r\n2,"two\nlines, ""quoted"""\r\n3,三\r\n'.encode("utf-16"),
}


class Poller:
    """Polls `source_type(*arguments)` and tracks its positions, as ingestion does."""

    def __init__(self, source_type, *arguments):
        self._open_source = lambda: source_type(*arguments)
        self.source, self._positions = self._open_source(), {}

    def poll_texts(self):
        """Return the text of each new record, or the cause if it is unreadable."""
        texts = []
        for delivery in self.source.poll_records(self._positions):
            self._positions[delivery.name] = delivery.position
            texts += [
                raw.cause if isinstance(raw, UnreadableRecord) else parse_fields(raw)["text"]
                for line, raw in delivery.records
                if line != delivery.reread_line
            ]
        return texts

    def reopen_source(self):
        self.source.close()
        self.source = self._open_source()

    def close(self):
        self.source.close()


def follow_path(path):
    return closing(Poller(FollowedPath, path, ReadOptions()))


def append_texts(path, *texts):
    with path.open("a") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)


def copy_and_truncate(path, destination):
    shutil.copy(path, destination)
    os.truncate(path, 0)


def test_redis_trimming_of_consumed_entries_is_not_an_error(start_broker, create_tracker):
    broker, tracker = start_broker(Redis), create_tracker()
    broker.publish_records(RECORDS[:10])
    broker.client.xtrim("news", 6, approximate=False)
    assert tracker.run(broker.source).records == {"used": 6}
    broker.publish_records(RECORDS[10:])
    broker.client.xtrim("news", 20, approximate=False)
    assert tracker.run(broker.source).records == {"used": 20}


@pytest.mark.parametrize("retained_count", [0, 17])
def test_redis_trimming_of_unread_entries_raises(start_broker, create_tracker, retained_count):
    broker, tracker = start_broker(Redis), create_tracker()
    broker.publish_records(RECORDS[:10])
    tracker.run(broker.source)
    broker.publish_records(RECORDS[10:])
    broker.client.xtrim("news", retained_count, approximate=False)
    with pytest.raises(LscdError, match=f"{20 - retained_count} records were dropped.*--skip-expired"):
        tracker.run(broker.source, follow=True)
    assert tracker.run(broker.source, skip_expired=True).records.get("used", 0) == retained_count
    assert "dropped" in tracker.rejects()[0]["cause"]
    assert tracker.run(broker.source).records == {}


def test_recreated_redis_stream_with_lower_ids_is_reread(start_broker, create_tracker):
    broker, tracker = start_broker(Redis), create_tracker()
    broker.publish_records(RECORDS[:3])
    tracker.run(broker.source)
    broker.client.delete("news")
    broker.client.xadd("news", RECORDS[3], id="1-1")
    assert tracker.run(broker.source).records == {"used": 1}


def test_recreated_and_trimmed_redis_stream_raises(start_broker, create_tracker):
    broker, tracker = start_broker(Redis), create_tracker()
    broker.publish_records(RECORDS[:20])
    tracker.run(broker.source)
    broker.client.delete("news")
    broker.publish_records(RECORDS[20:])
    broker.client.xtrim("news", 4, approximate=False)
    with pytest.raises(LscdError, match="6 records were dropped"):
        tracker.run(broker.source)


def test_malformed_messages_are_rejected_individually(start_broker, create_tracker):
    broker = start_broker(Redis)
    valid = msgpack.packb({"time": datetime(2020, 1, 2, tzinfo=UTC), "text": b"A bank."}, datetime=True)
    for message in (valid, valid[:-3], b"", b"\xff\xfe", b"[1]", b'{"time": "2020-01-02", "text": "\xff"}'):
        broker.client.xadd("news", {"type": "story", "payload": message})
    assert create_tracker().run(broker.source + "&field=payload").records == {"used": 1, "rejected": 5}


def test_redis_at_memory_limit_is_read_with_url_options(start_broker, create_tracker):
    (broker := start_broker(Redis)).publish_records(RECORDS)
    broker.client.config_set("maxmemory", 1)
    url = broker.source + "&socket_timeout=30&health_check_interval=5"
    assert create_tracker().run(url).records == {"used": 30}


def test_unknown_filter_field_does_not_advance_queue_position(start_broker, create_tracker):
    (broker := start_broker(Redis)).publish_records([record | {"desk": "world"} for record in RECORDS])
    tracker = create_tracker(where="dsek=world")
    with pytest.raises(LscdError, match="No record has the field 'dsek'"):
        tracker.run(broker.source)
    corrected = Tracker(tracker.state, targets="bank", where="desk=world")
    assert corrected.run(broker.source).records == {"used": 30}


def test_expired_kafka_offsets_raise(start_broker, create_tracker):
    broker, tracker = start_broker(Kafka), create_tracker()
    broker.publish_records(RECORDS[:3], [0])
    tracker.run(broker.source)
    # The mock broker retains 5 MB per partition.
    for record in RECORDS[3:12]:
        broker.publish_records([record | {"padding": "x" * 900_000}], [0])
    with pytest.raises(LscdError, match=r"records were dropped from kafka://.*/news#0"):
        tracker.run(broker.source)
    assert 0 < tracker.run(broker.source, skip_expired=True).records["used"] < 9


def test_lagging_kafka_partition_keeps_periods_open(start_broker, create_tracker):
    broker, tracker, records = start_broker(Kafka), create_tracker(max_usages=20), generate_records(3, 1500)
    broker.publish_records(records[3000:3200], [0])
    broker.publish_records(records[:3000], [3])
    broker.producer.produce("news", None, partition=1)
    broker.producer.flush()
    with follow_in_background(tracker, broker.source):
        wait_until(lambda: len(tracker.status()["periods"]["closed"]) == 2)
    assert tracker.status()["records"]["used"] == 3200
    assert tracker.rejects() == []


def test_credentials_are_absent_from_store_logs_and_errors(start_broker, create_tracker, caplog):
    queue, feed, tracker = start_broker(Redis, password="s3cr/e#t@"), start_broker(AtomFeed), create_tracker()
    queue.publish_records(RECORDS[:3])
    feed.publish_records(RECORDS[3:6])
    feed_url = feed.source.replace("//", "//me:s3cret@") + "?topic=a&api_key=s3cr%20et"
    with follow_in_background(tracker, queue.source, feed_url):
        wait_until(lambda: tracker.status()["records"]["used"] == 6)
        assert feed.request_headers[0]["Authorization"] == "Basic bWU6czNjcmV0"
        feed.close()
        wait_until(lambda: tracker.status()["live"]["sources"][1]["problem"])
        output = json.dumps(tracker.status()) + caplog.text
    invalid_urls = ("amqp://a:s3cr@h/q", "http://a:s3cr/x@h", "redis:/a:s3cr@h")
    for url in (queue.source.replace("#", "x"), feed_url, *invalid_urls):
        with pytest.raises(LscdError) as error:
            tracker.run(url)
        output += str(error.value)
    assert "topic=a" in output and "s3cr" not in output
    stored_bytes = b"".join(path.read_bytes() for path in tracker.state.iterdir())
    assert b"topic=a" in stored_bytes and b"s3cr" not in stored_bytes


def test_rss_entry_is_converted_and_not_redelivered_after_edit(start_broker):
    server = start_broker(AtomFeed)
    server.response = (200, {"Content-Encoding": "gzip"}, gzip.compress(RSS))
    feed = Feed(Address(server.source), 1)
    [delivery] = feed.poll_records({})
    undated, record = (raw for _, raw in delivery.records)
    assert record == {
        "time": "2021-03-06T02:05:00+00:00",
        "id": "1",
        "source": "Wire",
        "text": "Café & bank\n\nIt’s shut.",
    }
    assert "no valid date" in undated.cause
    server.response = (200, {}, RSS.replace(b"ut.", b"ut again."))
    assert next(feed.poll_records({feed.name: delivery.position})).records == []


def test_feed_uses_conditional_requests_and_retry_after(start_broker):
    (server := start_broker(AtomFeed)).publish_records(RECORDS[:2])
    poller = Poller(Feed, Address(server.source), 1)
    assert len(poller.poll_texts()) == 2
    assert poller.poll_texts() == []
    assert server.request_headers[-1]["If-None-Match"] == '"2"'
    for response, expected_seconds in (
        ((429, {"Retry-After": "90"}, b""), 90),
        ((404, {}, b""), 0),
        ((200, {}, RSS[:230]), 0),
    ):
        server.response = response
        with pytest.raises(SourceUnavailableError) as error:
            poller.poll_texts()
        assert error.value.min_retry_seconds == expected_seconds


@pytest.mark.parametrize(("response", "message"), [((404, {}, b""), "404"), ((200, {}, b"<html>Hi"), "not an RSS")])
def test_invalid_feed_url_fails_without_retry(start_broker, create_tracker, response, message):
    (server := start_broker(AtomFeed)).response = response
    with pytest.raises(LscdError, match=message):
        create_tracker().run(server.source, follow=True)


def test_malformed_feed_entry_does_not_affect_other_entries(start_broker):
    entries = [("A &#55357;&#56832;&#99999999;&#128512;", "2020-01-02"), ("B", "2020-01-02"), ("C", "0000-00-00")]
    items = "".join(
        f"<item><title>{title}</title><link>x</link><pubDate>{date}</pubDate></item>" for title, date in entries
    )
    (server := start_broker(AtomFeed)).response = (200, {}, f"<rss version='2.0'>{items}</rss>".encode())
    assert Poller(Feed, Address(server.source), 1).poll_texts()[1:] == ["B", "A 😀"]


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
@pytest.mark.parametrize("restarts", [False, True])
def test_file_written_bytewise_yields_each_record_once(tmp_path, name, restarts):
    texts = []
    with (tmp_path / name).open("wb", buffering=0) as file, follow_path(tmp_path) as poller:
        for byte in CONTENT_BY_NAME[name]:
            file.write(bytes([byte]))
            texts += poller.poll_texts()
            if restarts:
                poller.reopen_source()
    assert texts == TEXTS


def test_unterminated_last_row_is_read_when_file_is_idle(tmp_path):
    (path := tmp_path / "a.csv").write_text("date,text\n1,terminated\n2,unterminated")
    with follow_path(path) as poller:
        assert poller.poll_texts() == ["terminated"]
        os.utime(path, (0, time.time() - 4000))
        assert poller.poll_texts() == ["unterminated"]
        assert poller.poll_texts() == []


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("rotated_name", ["a.jsonl.1", "a-0101.jsonl"])
@pytest.mark.parametrize("rotate_file", [os.rename, copy_and_truncate])
def test_rotation_yields_each_record_once(tmp_path, rotate_file, rotated_name, restarts):
    append_texts(path := tmp_path / "a.jsonl", "one")
    with follow_path(path) as poller:
        assert poller.poll_texts() == ["one"]
        append_texts(path, "two")
        rotate_file(path, tmp_path / rotated_name)
        append_texts(path, "three", "four", "five")
        if restarts:
            poller.reopen_source()
        assert poller.poll_texts() == ["two", "three", "four", "five"]
        # A writer may briefly continue to append to the rotated file.
        append_texts(tmp_path / rotated_name, "six")
        assert poller.poll_texts() == ["six"]


@pytest.mark.parametrize("pattern", ["a.jsonl.{}.gz", "a-010{}.jsonl", "a.{}.jsonl.gz"])
def test_rotations_between_runs_lose_no_records(tmp_path, pattern):
    append_texts(path := tmp_path / "a.jsonl", "one")
    with follow_path(path) as poller:
        assert poller.poll_texts() == ["one"]
        poller.close()
        for number in (1, 2):
            append_texts(path, f"rotated {number}")
            with xopen(tmp_path / pattern.format(number), "wb") as rotated_file:
                rotated_file.write(path.read_bytes())
            path.unlink()
        append_texts(path, "last")
        poller.reopen_source()
        assert [text for text in poller.poll_texts() if text != "one"] == ["rotated 1", "rotated 2", "last"]


def test_truncated_file_is_backlog_while_recent_and_then_rejected(tmp_path):
    compressed = gzip.compress(write_jsonl(tmp_path / ".hidden.jsonl", RECORDS).read_bytes())
    (path := tmp_path / "a.jsonl.gz").write_bytes(compressed[:200])
    with follow_path(tmp_path) as poller:
        assert poller.poll_texts() == []
        assert poller.source.backlog == {"": 1}
        os.utime(path, (0, time.time() - 60))
        assert "ended before" in poller.poll_texts()[0]
        assert poller.source.backlog == {"": 0}
        path.write_bytes(compressed)
        assert len(poller.poll_texts()) == len(RECORDS)


def test_missing_directory_raises_source_unavailable(tmp_path):
    (directory := tmp_path / "in").mkdir()
    with follow_path(directory) as poller:
        directory.rmdir()
        with pytest.raises(SourceUnavailableError, match="missing"):
            poller.poll_texts()


def test_records_yielded_before_iterable_raises_are_stored(create_tracker):
    def yield_then_raise():
        yield from RECORDS
        raise OSError

    tracker = create_tracker()
    with pytest.raises(OSError):
        tracker.run(yield_then_raise(), follow=True)
    assert tracker.status()["records"]["used"] == len(RECORDS)
    assert not tracker.status()["live"]["is_running"]
