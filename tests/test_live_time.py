"""When the periods of a live stream are sealed, and the previews that are computed before that."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from brokers import AtomFeed, QueueIterator, Redis, follow_in_background, wait_until
from corpus import generate_records

from stream_lscd import LscdError
from stream_lscd.domain.periods import SECONDS_PER_DAY, create_label_period
from stream_lscd.inference.requests import CandidateRequest, DistanceRequest, EmbeddingRequest
from stream_lscd.ingestion import live_sources, sealing
from stream_lscd.ingestion.sealing import PartitionWatermarks
from stream_lscd.storage.store import open_reader


@pytest.fixture
def set_clock(monkeypatch):
    """Return a function that sets the wall-clock time, and shorten the grace period to 0."""
    monkeypatch.setattr(live_sources, "_GRACE_PERIOD_SECONDS", 0)

    def set_time(timestamp):
        seconds = (datetime.fromisoformat(timestamp) - datetime.min).total_seconds() + SECONDS_PER_DAY
        for module in (sealing, live_sources):
            monkeypatch.setattr(module, "get_current_seconds", lambda: seconds)

    return set_time


@pytest.fixture
def assert_nothing_sealed(monkeypatch):
    """Return a function that waits for a complete, committed sealing pass and checks the period states."""
    calls, seal_periods = [], sealing.PeriodSealer.seal_periods

    def record_call(sealer, **options):
        calls.append(options)
        seal_periods(sealer, **options)

    def assert_open(tracker):
        # The first pass is committed before the second one starts.
        expected_count = len(calls) + 2
        wait_until(lambda: len(calls) >= expected_count)
        periods = tracker.status()["periods"]
        assert periods["open"] and not periods["sealed"] and not periods["closed"]

    monkeypatch.setattr(sealing.PeriodSealer, "seal_periods", record_call)
    return assert_open


def get_read_count(tracker):
    return tracker.status()["records"]["read"]


def wait_for_states(tracker, *expected_states):
    def has_states():
        live_status = tracker.status()["live"]
        return live_status and tuple(source["state"] for source in live_status["sources"]) == expected_states

    wait_until(has_states)


def test_clock_seals_idle_live_source_except_during_outage(
    start_broker, create_tracker, set_clock, assert_nothing_sealed
):
    broker, tracker = start_broker(Redis), create_tracker(sed="off")
    set_clock("2020-01-26T12:00")
    broker.publish_records([record | {"time": "2020-01-26T11:00"} for record in generate_records(1)])
    with follow_in_background(tracker, broker.source):
        wait_for_states(tracker, "caught_up")
        set_clock("2020-02-01T23:00")
        assert_nothing_sealed(tracker)
        assert tracker.status()["next_close"]["due"] == "2020-02-02T00:00:00Z"
        broker.disconnect()
        wait_for_states(tracker, "disconnected")
        set_clock("2020-02-02T00:01")
        assert_nothing_sealed(tracker)
        broker.reconnect()
        assert wait_until(tracker.scores)[0]["n"] == 14


def test_clock_does_not_seal_paused_replay(start_broker, create_tracker, set_clock, assert_nothing_sealed):
    broker, tracker = start_broker(Redis), create_tracker(sed="off")
    set_clock("2020-02-10")
    broker.publish_records(generate_records(1))
    with follow_in_background(tracker, broker.source):
        wait_for_states(tracker, "caught_up")
        assert_nothing_sealed(tracker)


def test_postdated_record_does_not_seal_current_period(start_broker, create_tracker, set_clock, assert_nothing_sealed):
    broker, tracker = start_broker(Redis), create_tracker(sed="off")
    set_clock("2020-01-31T12:00")
    broker.publish_records([*generate_records(1), {"time": "2020-02-01T09:00", "text": "Under embargo."}])
    with follow_in_background(tracker, broker.source, lateness="0"):
        wait_for_states(tracker, "caught_up")
        assert_nothing_sealed(tracker)
        assert get_read_count(tracker) == 15


def test_current_record_after_long_gap_is_not_an_outlier(start_broker, create_tracker, set_clock):
    broker, tracker = start_broker(Redis), create_tracker(max_usages=20, sed="off")
    tracker.run(generate_records(1, 400))
    set_clock("2020-06-10T12:00")
    broker.publish_records([{"time": "2020-06-10T11:00", "text": "A bank."}])
    with follow_in_background(tracker, broker.source):
        wait_until(tracker.scores)
    assert tracker.status()["held"] == []


def test_disconnected_source_blocks_sealing(start_broker, create_tracker, assert_nothing_sealed):
    queue, feed = start_broker(Redis), start_broker(AtomFeed)
    tracker, records = create_tracker(sed="off"), generate_records(2)
    feed.publish_records(records[:5])
    feed.disconnect()
    queue.publish_records(records[5:])
    with follow_in_background(tracker, queue.source, feed.source):
        wait_for_states(tracker, "caught_up", "disconnected")
        assert_nothing_sealed(tracker)
        feed.reconnect()
        assert wait_until(tracker.scores)[0]["n"] == 14


def test_partition_without_backlog_advances_to_watermark_at_poll_start():
    watermarks = PartitionWatermarks(lambda rank, _seconds: rank[0])
    for partition, label, count in (("busy", "c", 200), ("slow", "a", 200), ("slow", "z", 3)):
        watermarks.add_documents(partition, [create_label_period(label)] * count, [None] * count)
    for backlog, stream_watermark, expected in (
        ({"busy": 5, "slow": 1}, "b", "a"),
        ({"busy": 5, "slow": 0}, "b", "b"),
        ({"busy": 5, "slow": 0}, "d", "c"),
        ({"busy": 5, "slow": 0, "new": 1}, "d", ""),
    ):
        watermarks.advance_watermarks(backlog, stream_watermark)
        assert watermarks.min_watermark == expected


def test_partly_read_queue_blocks_later_close(start_broker, create_tracker, monkeypatch):
    broker, tracker = start_broker(Redis), create_tracker(sed="off")
    broker.publish_records(generate_records(3))

    def interrupt_after_first_delivery(_progress):
        if get_read_count(tracker):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(live_sources, "_MAX_INGEST_SECONDS", 1e-4)
        tracker.run(broker.source, on_progress=interrupt_after_first_delivery)
    with pytest.raises(LscdError, match="stopped before it had read all of redis://"):
        tracker.run(close=True)
    assert tracker.run(broker.source).closed == ["2020-01", "2020-02"]


def test_preview_equals_published_row_and_caches_all_inference(start_broker, create_tracker, monkeypatch):
    broker, tracker, records = start_broker(QueueIterator), create_tracker(), generate_records(3, 80)

    def reject_inference(*_arguments):
        raise AssertionError("the result was not cached")

    def wait_for_previews(usage_count):
        wait_until(lambda: [row["n"] for row in tracker.preview()] == [usage_count] * 2 and tracker.scores())

    with follow_in_background(tracker, broker.source):
        broker.publish_records(records[:120])
        wait_for_previews(40)
        broker.publish_records(records[120:160])
        wait_for_previews(80)
        previews = tracker.preview()
        assert {row["period"] for row in tracker.scores()} == {"2020-01"}
        assert {sense["last_period"] for sense in tracker.senses()} == {"2020-01"}
        assert not {"seq", "alert"} & previews[0].keys()
        for request_type in (EmbeddingRequest, CandidateRequest, DistanceRequest):
            monkeypatch.setattr(request_type, "run_batch", reject_inference)
        broker.publish_records([{"time": "2020-03-02", "text": "No target."}])
        rows = wait_until(lambda: tracker.scores(period="2020-02"))
    assert rows[0]["sed"] is not None and not tracker.preview()
    for preview, row in zip(previews, rows, strict=True):
        del preview["as_of"]
        if row["alert"]:
            # An alert is decided at the close, and its row then has the evidence of its cause.
            cause = next(event for event in tracker.events(word=row["word"]) if event["alert"])
            preview |= {name: cause[name] for name in ("p_value", "within_sources")}
            if cause["change"] > preview["change"]:
                preview |= {"change": cause["change"], "noise": row["noise"]}
        assert preview == {name: row[name] for name in preview}


def test_status_reports_next_close_and_words_below_min_usages(create_tracker):
    tracker = create_tracker(targets=["bank", "zebra"])
    tracker.run([{"time": "1970", "text": ""}, *generate_records(1)], lateness="6h")
    next_close = tracker.status()["next_close"]
    assert (next_close["period"], next_close["due"]) == ("2020-01", "2020-02-01T06:00:00Z")
    assert next_close["thin_words"] == {"zebra": 0}


def test_stored_documents_expire_after_90_days(start_broker, create_tracker, monkeypatch):
    broker, tracker, now = start_broker(Redis), create_tracker(), datetime.now(UTC)
    for elapsed_days, offset, expected_count in ((0, 0, 5), (89, 5, 10), (91, 10, 9)):
        monkeypatch.setattr(time, "time", (now + timedelta(elapsed_days)).timestamp)
        broker.publish_records(generate_records(1)[offset : offset + 5])
        tracker.run(broker.source)
        with open_reader(tracker.state) as store:
            assert sum(len(records) for _, records in store.documents.iterate_batches()) == expected_count
