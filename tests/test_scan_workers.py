"""Extraction in worker processes, with thresholds lowered so that tiny files use them."""

import json
import multiprocessing
import os
import signal

import pytest
from corpus import generate_records, read_all_results, write_jsonl

from stream_lscd import Tracker
from stream_lscd.domain import records
from stream_lscd.domain.errors import WorkerError
from stream_lscd.executors.processes import count_available_processes, open_process_executor
from stream_lscd.ingestion import batches, finite_sources


@pytest.fixture
def pool_sizes(monkeypatch):
    """Return a list that receives the process count of each executor that is opened."""
    sizes = []

    def open_and_record(create_context, process_count):
        sizes.append(process_count)
        return open_process_executor(create_context, process_count)

    monkeypatch.setattr(batches, "open_process_executor", open_and_record)
    monkeypatch.setattr(batches, "count_available_processes", lambda: 2)
    monkeypatch.setattr(batches, "MIN_BYTES_PER_WORKER", 1000)
    monkeypatch.setattr(batches, "_MIN_TASK_BYTES", 1000)
    monkeypatch.setattr(records, "MAX_BATCH_RECORDS", 10)
    monkeypatch.setattr(finite_sources, "_COMMIT_SECONDS", 0)
    return sizes


def raise_interrupt(_progress):
    raise KeyboardInterrupt


def kill_workers(_progress):
    for child in multiprocessing.active_children():
        if child.name.startswith("LokyProcess"):
            os.kill(child.pid, signal.SIGKILL)


def test_workers_match_writer_on_appended_late_invalid_and_repeated_records(
    create_tracker, tmp_path, pool_sizes, monkeypatch
):
    stream, nested_list = generate_records(5), []
    for _ in range(600):
        nested_list = [nested_list]
    nested_record = {"time": "2020-05-09", "text": "A bank.", "extra": nested_list}
    late_record = {"time": "2020-01-05", "text": "Late bank."}
    extra_path = tmp_path / "extra.json"
    extra_path.write_text(json.dumps([nested_record, {"time": "soon", "text": "bank"}, *stream[:30]]))

    def build_store():
        tracker, path = create_tracker(sed="off"), tmp_path / "news.jsonl"
        tracker.run(write_jsonl(path, stream[: len(stream) // 2]))
        tracker.run(write_jsonl(path, [*stream, late_record]), extra_path, close=True, allow_late=True)
        return read_all_results(tracker), tracker.rejects(), tracker.status()["records"]

    results, rejects, counts = build_store()
    monkeypatch.setattr(batches, "MIN_BYTES_PER_WORKER", 1 << 40)
    assert (results, rejects, counts) == build_store()
    assert all(results[:2]) and pool_sizes == [2, 2]
    assert (counts["late"], counts["rejected"], counts["repeated"]) == (1, 1, 30)


def test_interrupted_ingestion_retains_old_rejects_and_resumes_in_workers(create_tracker, tmp_path, pool_sizes):
    tracker, small_path = create_tracker(sed="off"), tmp_path / "small.jsonl"
    valid_record, invalid_record = {"time": "2020-01-01", "text": "A bank."}, {"time": "soon"}
    tracker.run(write_jsonl(small_path, [valid_record, invalid_record]))
    write_jsonl(small_path, [valid_record, invalid_record, valid_record])
    large_path = write_jsonl(tmp_path / "large.jsonl", generate_records(1, 30))
    with pytest.raises(KeyboardInterrupt):
        tracker.run(large_path, small_path, on_progress=raise_interrupt)
    counts = tracker.status()["records"]
    assert counts["rejected"] == 1 and 1 < counts["used"] < 31
    assert tracker.run().records["used"] == 31 - counts["used"]
    assert pool_sizes == [2, 2]


def test_killed_worker_raises_and_next_run_loses_no_records(create_tracker, tmp_path, pool_sizes, monkeypatch):
    tracker, reference = create_tracker(sed="off"), create_tracker(sed="off")
    path = write_jsonl(tmp_path / "news.jsonl", generate_records(3, 56))
    with pytest.raises(WorkerError, match=r"Run again to resume\.$"):
        tracker.run(path, on_progress=kill_workers)
    Tracker(tracker.state).run()
    monkeypatch.setattr(batches, "MIN_BYTES_PER_WORKER", 1 << 40)
    reference.run(path)
    assert len(reference.scores()) == 4
    assert read_all_results(tracker) == read_all_results(reference)


def test_daemon_process_has_no_available_processes():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(count_available_processes) == 0 < count_available_processes()
