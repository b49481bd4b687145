import os
import random
import resource
import signal
import sqlite3
import time

import pytest
from corpus import TARGETS, generate_records, read_all_results, write_jsonl, yield_then_interrupt
from serving import FORK_CONTEXT, PRELOADED_MODULES

from stream_lscd import LscdError, Results, Tracker
from stream_lscd.domain.settings import STORE_FILE_NAME
from stream_lscd.engine import period_processor
from stream_lscd.inference import scheduler

FREQUENT_COMMITS = {
    "stream_lscd.domain.records.MAX_BATCH_RECORDS": 3,
    "stream_lscd.ingestion.finite_sources._COMMIT_SECONDS": 0,
    "stream_lscd.storage.store.COMMIT_INTERVAL_SECONDS": 0,
}


def run_with_frequent_commits(state, options, sources, started):
    for constant, value in FREQUENT_COMMITS.items():
        pytest.MonkeyPatch().setattr(constant, value)
    tracker = Tracker(state, **options)
    started.set()
    tracker.run(*sources, close=True)


def run_in_child(state, options, sources, kill_after_seconds=None):
    """Return the duration of the run, or None if it was killed."""
    FORK_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
    started = FORK_CONTEXT.Event()
    child = FORK_CONTEXT.Process(target=run_with_frequent_commits, args=(state, options, sources, started))
    child.start()
    assert started.wait(120)
    start_time = time.monotonic()
    child.join(kill_after_seconds)
    child.kill()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return time.monotonic() - start_time if child.exitcode == 0 else None


@pytest.mark.parametrize("seed", range(3))
def test_run_killed_at_random_times_equals_uninterrupted_run(tmp_path, tiny_model, seed):
    rng, records = random.Random(seed), generate_records(10, 70)
    rng.shuffle(records)
    sources = [write_jsonl(tmp_path / f"{part}.jsonl", records[part::2]) for part in (0, 1)]
    options = {"model": tiny_model, "targets": TARGETS}
    duration = run_in_child(tmp_path / "uninterrupted", options, sources)
    kill_count = 0
    while not run_in_child(tmp_path / "killed", options, sources, rng.uniform(0, duration * (0.2 + kill_count / 30))):
        kill_count += 1
    assert kill_count >= 2
    killed, uninterrupted = Results(tmp_path / "killed"), Results(tmp_path / "uninterrupted")
    assert len(killed.scores()) == 20
    assert read_all_results(killed) == read_all_results(uninterrupted)
    assert killed.status() | {"store": ""} == uninterrupted.status() | {"store": ""}


def test_no_period_closes_until_unfinished_sources_are_read(tmp_path, create_tracker):
    tracker, path = create_tracker(), write_jsonl(tmp_path / "a.jsonl", generate_records(2))
    with pytest.raises(KeyboardInterrupt):
        tracker.run(yield_then_interrupt(generate_records(2, seed=1)), path)
    with pytest.raises(LscdError, match="stopped before it had read all of its piped input"):
        tracker.run(close=True)
    assert tracker.run(generate_records(2, seed=1)).records == {"used": 56}


def test_unfinished_sources_can_be_skipped(create_tracker):
    tracker = create_tracker()
    with pytest.raises(KeyboardInterrupt):
        tracker.run(yield_then_interrupt(generate_records(2)))
    assert tracker.status()["unfinished_sources"] == ["-"]
    tracker.run(skip_unfinished=True)
    assert tracker.status()["unfinished_sources"] == []


def test_resumed_close_repeats_no_committed_inference(create_tracker, monkeypatch):
    tracker = create_tracker()
    monkeypatch.setattr("stream_lscd.storage.store.COMMIT_INTERVAL_SECONDS", 0)
    tracker.run(generate_records(2))
    with monkeypatch.context() as patch:
        patch.setattr(period_processor, "update_words", lambda *_: next(yield_then_interrupt([])))
        with pytest.raises(KeyboardInterrupt):
            tracker.run(close=True)
    assert tracker.status()["periods"]["sealed"] == ["2020-02"]
    monkeypatch.delattr(scheduler, "_run_batch")
    assert tracker.run().closed == ["2020-02"]
    assert tracker.scores("bank")[-1]["sed"] > 0


def test_second_writer_is_refused_while_readers_continue(create_tracker):
    tracker, row_counts = create_tracker(), []

    def check_concurrent_access(rows):
        with pytest.raises(LscdError, match="Another run is writing"):
            Tracker(tracker.state).run(generate_records(1))
        row_counts.append(len(Results(tracker.state).scores()))

    tracker.run(generate_records(3), on_close=check_concurrent_access)
    assert row_counts == [2, 4]


def test_full_disk_loses_no_data(create_tracker):
    records, limited, unlimited = generate_records(6, 60), create_tracker(), create_tracker()
    limited.run(records[:70])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, limits[1]))
    try:
        with pytest.raises(LscdError, match="full or failing"):
            limited.run(records)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for tracker in (limited, unlimited):
        tracker.run(records)
    assert len(limited.scores()) == 10 and read_all_results(limited) == read_all_results(unlimited)


CORRUPTIONS = {
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: os.urandom(len(data)),
    "zeroed": lambda data: data[:32768] + bytes(len(data) // 2) + data[32768 + len(data) // 2 :],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_store_is_reported_and_not_modified(create_tracker, corruption):
    tracker = create_tracker()
    tracker.run(generate_records(2))
    path = tracker.state / STORE_FILE_NAME
    path.write_bytes(corrupted := CORRUPTIONS[corruption](path.read_bytes()))
    for action in (lambda: tracker.run(generate_records(3)), tracker.status):
        with pytest.raises(LscdError, match="is corrupt"):
            action()
    assert path.read_bytes() == corrupted


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("UPDATE memories SET data = substr(data, 1, 500)", "is corrupt"), ("PRAGMA user_version = 99", "format 99")],
)
def test_corrupt_record_or_newer_format_is_refused(create_tracker, statement, cause):
    tracker = create_tracker()
    tracker.run(generate_records(2))
    connection = sqlite3.connect(tracker.state / STORE_FILE_NAME)
    connection.executescript(statement)
    connection.close()
    with pytest.raises(LscdError, match=cause):
        tracker.run(close=True)


def test_resumed_run_uses_options_of_interrupted_run(tmp_path, create_tracker):
    tracker = create_tracker()
    tracker.run(generate_records(1))
    path = write_jsonl(tmp_path / "a.jsonl", [{"time": "2020-02-01", "text": "None.", "story": "A bank."}])
    with pytest.raises(KeyboardInterrupt):
        Tracker(tracker.state, text_field="story").run(
            path, lateness="30d", on_progress=lambda _: next(yield_then_interrupt([]))
        )
    summary = tracker.run()
    assert (summary.records, summary.closed) == ({"used": 1}, [])
