"""Contract tests that run against each kind of live source."""

import random
import time

import pytest
from brokers import (
    ALL_BROKERS,
    DURABLE_BROKERS,
    REMOTE_BROKERS,
    AtomFeed,
    JsonLinesFile,
    Kafka,
    Redis,
    follow_in_background,
    wait_until,
)
from corpus import TARGETS, generate_records, read_all_results, write_jsonl
from serving import FORK_CONTEXT, PRELOADED_MODULES

from stream_lscd import LscdError, Results, Tracker
from stream_lscd.sources.live import kafka_topic
from stream_lscd.storage.store import open_reader

RECORDS = generate_records(4)


def get_read_count(results):
    return results.status()["records"]["read"]


def get_source_states(results):
    return [source["state"] for source in (results.status()["live"] or {"sources": []})["sources"]]


def add_source_field(records, broker_type):
    """A feed adds its title to each record as the source."""
    return [record | {"source": "Wire"} for record in records] if broker_type is AtomFeed else records


def compute_expected_results(create_tracker, tmp_path, records, broker_type):
    tracker = create_tracker()
    tracker.run(write_jsonl(tmp_path / "all.jsonl", add_source_field(records, broker_type)), close=True)
    assert tracker.scores()
    return read_all_results(tracker)


@pytest.mark.parametrize("broker_type", ALL_BROKERS)
def test_live_results_equal_file_results_and_documents_are_stored(start_broker, create_tracker, tmp_path, broker_type):
    broker, tracker = start_broker(broker_type), create_tracker()
    with follow_in_background(tracker, broker.source):
        wait_until(lambda: get_source_states(tracker) in (["caught_up"], ["disconnected"]))
        for offset in range(0, len(RECORDS), 8):
            broker.publish_records(RECORDS[offset : offset + 8])
        wait_until(lambda: get_read_count(tracker) == len(RECORDS) and len(tracker.status()["periods"]["closed"]) == 3)
        wait_until(lambda: len(tracker.preview()) == 2 and not tracker.status()["unfinished_sources"])
    tracker.run(close=True)
    assert read_all_results(tracker) == compute_expected_results(create_tracker, tmp_path, RECORDS, broker_type)
    assert tracker.status()["records"]["used"] == get_read_count(tracker)
    with open_reader(tracker.state) as store:
        assert sum(len(batch) for _, batch in store.documents.iterate_batches()) == len(RECORDS)


@pytest.mark.parametrize("broker_type", DURABLE_BROKERS)
def test_restart_reads_each_new_record_once(start_broker, create_tracker, broker_type):
    broker, tracker, records = start_broker(broker_type), create_tracker(), generate_records(1, 40)
    for offsets in ([0], [10, 20, 30]):
        for offset in offsets:
            broker.publish_records(records[offset : offset + 10])
        with follow_in_background(tracker, broker.source):
            wait_until(lambda: get_source_states(tracker) == ["caught_up"])
        assert tracker.status()["records"]["used"] == get_read_count(tracker) == offset + 10


@pytest.mark.parametrize("broker_type", ALL_BROKERS)
def test_invalid_and_late_records_are_rejected_without_stopping(start_broker, create_tracker, broker_type):
    broker, tracker = start_broker(broker_type), create_tracker()
    with follow_in_background(tracker, broker.source):
        broker.publish_records([RECORDS[0] | {"id": "bad", "time": "soon"}, *RECORDS[:20]])
        wait_until(tracker.scores)
        broker.publish_records([RECORDS[0] | {"id": "late", "text": "A late bank."}, RECORDS[20]])
        wait_until(lambda: get_read_count(tracker) == 23)
    invalid, late = tracker.rejects()
    assert invalid["kind"] == "rejected" and "late bank" not in invalid["record"]
    assert late["kind"] == "late" and "late bank" in late["record"]


@pytest.mark.parametrize("broker_type", REMOTE_BROKERS)
def test_queue_continues_store_built_from_overlapping_records(start_broker, create_tracker, tmp_path, broker_type):
    broker, tracker = start_broker(broker_type), create_tracker()
    tracker.run(add_source_field(RECORDS[:30], broker_type))
    broker.publish_records(RECORDS[20:])
    assert tracker.run(broker.source, close=True).records == {"repeated": 10, "used": 26}
    assert tracker.run(broker.source).records == {}
    assert read_all_results(tracker) == compute_expected_results(create_tracker, tmp_path, RECORDS, broker_type)


@pytest.mark.parametrize("broker_type", REMOTE_BROKERS)
def test_outage_is_reported_and_source_reconnects(start_broker, create_tracker, monkeypatch, caplog, broker_type):
    monkeypatch.setattr(kafka_topic, "_TIMEOUT_SECONDS", 1)
    broker, tracker = start_broker(broker_type), create_tracker()
    broker.publish_records(RECORDS[:5])
    with follow_in_background(tracker, broker.source):
        wait_until(lambda: get_source_states(tracker) == ["caught_up"])
        broker.disconnect()
        wait_until(lambda: get_source_states(tracker) == ["disconnected"])
        broker.reconnect()
        broker.publish_records(RECORDS[5:10])
        wait_until(lambda: tracker.status()["records"]["used"] == 10 and get_source_states(tracker) == ["caught_up"])
    assert get_read_count(tracker) == 10 and "will keep trying" in caplog.text
    broker.disconnect()
    with pytest.raises(LscdError, match=f"Cannot read {broker.source[:15]}"):
        tracker.run(broker.source)


@pytest.mark.parametrize("broker_type", [Redis, Kafka, JsonLinesFile])
def test_missing_text_field_raises_without_losing_records(start_broker, create_tracker, broker_type):
    broker, tracker = start_broker(broker_type), create_tracker()
    broker.publish_records([{"time": record["time"], "story": record["text"]} for record in generate_records(1, 110)])
    with pytest.raises(LscdError, match=r"could be read.*--text-field"):
        tracker.run(broker.source, follow=True)
    with follow_in_background(Tracker(tracker.state, targets=TARGETS, sed="off", text_field="story"), broker.source):
        wait_until(lambda: get_read_count(tracker) == 110)
    assert not tracker.rejects()


def follow_with_frequent_commits(state, options, source, started):
    pytest.MonkeyPatch().setattr("stream_lscd.storage.store.COMMIT_INTERVAL_SECONDS", 0)
    started.set()
    Tracker(state, **options).run(source, follow=True)


@pytest.mark.parametrize("broker_type", [Redis, Kafka, JsonLinesFile])
def test_results_after_twenty_kills_equal_file_results(start_broker, create_tracker, tiny_model, tmp_path, broker_type):
    rng, broker, records = random.Random(0), start_broker(broker_type), generate_records(7, 18)
    arguments = (tmp_path / "killed", {"model": tiny_model, "targets": TARGETS}, broker.source)

    FORK_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)

    def start_writer():
        started = FORK_CONTEXT.Event()
        (process := FORK_CONTEXT.Process(target=follow_with_frequent_commits, args=(*arguments, started))).start()
        assert started.wait(120)
        return process

    broker.publish_records(records[:6])
    process, results = start_writer(), Results(tmp_path / "killed")
    try:
        wait_until(lambda: get_read_count(results))
        for offset in range(6, len(records), 6):
            broker.publish_records(records[offset : offset + 6])
            if offset == 60:
                # Ensure that kills also follow a closed period, however slow the machine is.
                wait_until(results.scores)
            time.sleep(rng.uniform(0, 0.8))
            assert process.is_alive()
            if broker_type is Redis and rng.random() < 0.4:
                broker.disconnect()
                broker.reconnect()
            else:
                process.kill()
                process.join()
                process = start_writer()
        wait_until(lambda: get_read_count(results) == len(records) and not results.status()["unfinished_sources"])
    finally:
        process.kill()
        process.join()
    Tracker(results.state).run(close=True)
    assert read_all_results(results) == compute_expected_results(create_tracker, tmp_path, records, broker_type)
    assert results.status()["records"]["used"] == get_read_count(results) == len(records)
