"""Commands that are issued while another writer holds the store."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from brokers import follow_in_background, wait_until
from corpus import generate_records, read_word_results, write_jsonl
from serving import FORK_CONTEXT, PRELOADED_MODULES, run_cli

from stream_lscd import LscdError, Tracker
from stream_lscd.commands import senses
from stream_lscd.domain.commands import AddWords, NameSense
from stream_lscd.domain.errors import NotFoundError
from stream_lscd.storage import command_queue
from stream_lscd.storage.command_queue import QUEUE_FILE_NAME, CommandQueue
from stream_lscd.storage.store import Store, open_writer

RECORDS = generate_records(month_count=5)


@pytest.fixture
def tracker(create_tracker):
    """A tracker whose store has one closed period and one open period."""
    tracker = create_tracker(sed="off")
    tracker.run(RECORDS[:28])
    return tracker


@pytest.fixture
def call_in_thread():
    with ThreadPoolExecutor() as executor:
        yield executor.submit


def open_queue(tracker):
    return CommandQueue(tracker.state, tracker.status()["store"])


def list_sense_names(tracker):
    return [row["name"] for row in tracker.senses("bank") if row["name"]]


@contextmanager
def follow_file(tracker, path):
    """Follow `path` in a thread, and wait until that run holds the writer lock."""
    path.touch()
    with follow_in_background(tracker, path, lateness="0"):
        wait_until(lambda: tracker.status()["live"])
        yield


def test_word_added_during_live_run_equals_tracking_from_start(create_tracker, tmp_path):
    tracker, reference = create_tracker(targets="garden"), create_tracker()
    path = write_jsonl(tmp_path / "a.jsonl", RECORDS)
    reference.run(path)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:30]))

    def append_lines():
        for line in lines[30:]:
            with path.open("a") as file:
                file.write(line)
            time.sleep(0.03)

    with follow_file(tracker, path), ThreadPoolExecutor() as executor:
        wait_until(lambda: len(tracker.scores()) == 2)
        executor.submit(append_lines)
        backfill = Tracker(tracker.state).add_words("bank")
        assert (backfill["periods"][:2], backfill["gaps"]) == (["2020-01", "2020-02"], [])
        assert len(tracker.scores("bank")) >= 2
        wait_until(lambda: tracker.status()["records"]["used"] == len(RECORDS) and len(tracker.scores()) == 8)
    assert read_word_results(tracker, "bank") == read_word_results(reference, "bank")


def test_live_run_applies_every_command_type(create_tracker, tmp_path):
    tracker = create_tracker(sed="off")
    dictionary_path = tmp_path / "dictionary.csv"
    dictionary_path.write_text("word,definition\nbank,the shore of a river\n")
    with follow_file(tracker, write_jsonl(tmp_path / "a.jsonl", RECORDS[:28])):
        wait_until(tracker.scores)
        labels = [
            usage | {"proposition": "It is even.", "label": index % 2}
            for index, usage in enumerate(tracker.usages("bank"))
        ]
        assert len(tracker.probe(write_jsonl(tmp_path / "labels.jsonl", labels))) == 1
        assert [row["period"] for row in tracker.find_substitutes("bank")] == ["2020-01"]

        assert run_cli("define", dictionary_path, "--state", tracker.state).returncode == 0
        assert tracker.senses("bank")[0]["definition"]["text"] == "the shore of a river"

        tracker.name_sense("bank", 0, "first")
        sense_id = tracker.seed_sense("bank", "second", "A loan from the [bank].")
        tracker.ignore_sense("bank", sense_id)
        assert tracker.senses("bank")[sense_id]["status"] == "ignored"
        tracker.merge_senses("bank", "first", "second")
        assert tracker.senses("bank")[sense_id]["merged_into"] == 0
        assert tracker.redo_words("bank")["periods"] == ["2020-01"]
        assert [row["revision"] for row in tracker.scores("bank")] == [2]
        tracker.retire_words("garden")
        assert tracker.status()["retired_words"] == ["garden"] and tracker.status()["live"]["is_running"]


def test_failed_command_rolls_back_and_run_continues(tracker, tmp_path, monkeypatch):
    with follow_file(tracker, tmp_path / "a.jsonl"):
        with pytest.raises(NotFoundError, match="does not track 'zebra'"):
            tracker.retire_words("garden", "zebra")
        with pytest.raises(LscdError, match="--allow-gaps"):
            tracker.redo_words("bank")
        (tmp_path / "broken.jsonl.gz").write_bytes(b"\x1f\x8b is not a gzip stream")
        with pytest.raises(LscdError, match=r"broken\.jsonl\.gz"):
            tracker.add_words("river", [tmp_path / "broken.jsonl.gz"])
        with pytest.raises(LscdError, match="A pipe or an iterable cannot be passed"):
            tracker.add_words("river", [RECORDS])
        with pytest.raises(LscdError, match="A pipe or an iterable cannot be passed"):
            tracker.define("/dev/stdin")
        with monkeypatch.context() as patch, pytest.raises(LscdError, match="ZeroDivisionError"):
            patch.setattr(senses, "edit_sense", lambda *_: 1 / 0)
            tracker.name_sense("bank", 0, "first")
        assert tracker.redo_words("garden", [write_jsonl(tmp_path / "b.jsonl", RECORDS)])["gaps"] == []
    assert tracker.status()["retired_words"] == []
    assert [(row["word"], row["revision"]) for row in tracker.scores()] == [("bank", 1), ("garden", 2)]


def test_command_is_applied_between_periods_of_one_close(create_tracker, call_in_thread):
    tracker, reference, futures = create_tracker(), create_tracker(), []

    def retire_after_first_period(_rows):
        if not futures:
            futures.append(call_in_thread(tracker.retire_words, "garden"))
            wait_until(open_queue(tracker).get_next_command)

    summary = tracker.run(RECORDS, on_close=retire_after_first_period)
    futures[0].result()
    assert summary.closed == reference.run(RECORDS).closed
    assert [row["period"] for row in tracker.scores("garden")] == ["2020-01"]
    assert read_word_results(tracker, "bank") == read_word_results(reference, "bank")


def test_command_from_run_callback_raises_instead_of_deadlocking(tracker):
    with pytest.raises(LscdError, match="Another run is writing"):
        tracker.run(close=True, on_close=lambda _: tracker.name_sense("bank", 0, "first"))


def test_waiting_caller_applies_command_when_lock_is_released(create_tracker, tmp_path, call_in_thread):
    tracker = create_tracker(targets="garden")
    tracker.run(write_jsonl(tmp_path / "a.jsonl", RECORDS[:28]))
    with open_writer(tracker.state):
        future = call_in_thread(tracker.add_words, "bank")
        wait_until(open_queue(tracker).get_next_command)
    assert future.result() == {"words": ["bank"], "periods": ["2020-01"], "gaps": []}
    assert [row["n"] for row in tracker.scores("bank")] == [14]


def follow_until_killed(state_directory, path, is_killed_after_commit):
    """Send SIGKILL to this process just before or just after it commits a queued command."""
    commit_transaction = Store.commit_transaction

    def commit_and_kill(store):
        has_applied_command = store.metadata.last_command is not None
        if is_killed_after_commit or not has_applied_command:
            commit_transaction(store)
        if has_applied_command:
            os.kill(os.getpid(), signal.SIGKILL)

    Store.commit_transaction = commit_and_kill
    Tracker(state_directory).run(path, follow=True)


@pytest.mark.parametrize("is_killed_after_commit", [False, True])
def test_command_is_applied_once_if_writer_is_killed(create_tracker, tmp_path, is_killed_after_commit):
    tracker, path = create_tracker(sed="off"), write_jsonl(tmp_path / "a.jsonl", RECORDS[:28])
    tracker.run(path)
    FORK_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
    writer = FORK_CONTEXT.Process(target=follow_until_killed, args=(tracker.state, path, is_killed_after_commit))
    writer.start()
    try:
        wait_until(lambda: tracker.status()["live"])
        assert tracker.redo_words("bank") == {"words": ["bank"], "periods": ["2020-01"], "gaps": []}
        writer.join(10)
        assert writer.exitcode == -signal.SIGKILL
    finally:
        writer.kill()
    assert [row["revision"] for row in tracker.scores("bank")] == [2]


def test_interrupted_caller_withdraws_command(tracker, call_in_thread, monkeypatch):
    def raise_interrupt(queue, _command_id):
        assert queue.get_next_command()
        raise KeyboardInterrupt

    monkeypatch.setattr(CommandQueue, "poll_result", raise_interrupt)
    with open_writer(tracker.state), pytest.raises(KeyboardInterrupt):
        call_in_thread(tracker.name_sense, "bank", 0, "first").result()
    tracker.run()
    assert list_sense_names(tracker) == []


def test_command_withdrawn_while_running_is_rolled_back(tracker, monkeypatch):
    queue, edit_sense = open_queue(tracker), senses.edit_sense

    def withdraw_and_edit_sense(store, command):
        queue.delete_command(command_id)
        edit_sense(store, command)

    monkeypatch.setattr(command_queue, "LEASE_SECONDS", 600)
    monkeypatch.setattr(senses, "edit_sense", withdraw_and_edit_sense)
    command_id = queue.enqueue_command(NameSense("bank", "0", "first"))
    tracker.run()
    assert not queue.has_command(command_id) and list_sense_names(tracker) == []


@pytest.mark.parametrize(("lease_seconds", "expected_names"), [(600, ["first"]), (0, [])])
def test_command_is_applied_only_within_its_lease(tracker, monkeypatch, lease_seconds, expected_names):
    monkeypatch.setattr(command_queue, "LEASE_SECONDS", lease_seconds)
    open_queue(tracker).enqueue_command(NameSense("bank", "0", "first"))
    tracker.run()
    assert list_sense_names(tracker) == expected_names


def test_other_store_ignores_queued_commands(tracker, tmp_path, monkeypatch):
    monkeypatch.setattr(command_queue, "LEASE_SECONDS", 600)
    open_queue(tracker).enqueue_command(NameSense("bank", "0", "first"))
    restored = Tracker(tmp_path / "backup")
    tracker.backup(restored.state)
    assert not (restored.state / QUEUE_FILE_NAME).exists()
    shutil.copy(tracker.state / QUEUE_FILE_NAME, restored.state)
    restored.run()
    assert restored.senses("bank") and list_sense_names(restored) == []


def test_waiting_caller_fails_if_store_is_replaced(tracker, call_in_thread):
    with open_writer(tracker.state) as store:
        future = call_in_thread(tracker.name_sense, "bank", 0, "first")
        wait_until(open_queue(tracker).get_next_command)
        store.metadata.store_id = "another"
        store.commit_transaction()
        with pytest.raises(LscdError, match="was replaced"):
            future.result()


def test_relative_path_is_queued_as_absolute_path(tmp_path, monkeypatch):
    queue = CommandQueue(tmp_path, "store")
    monkeypatch.setattr(command_queue, "LEASE_SECONDS", 600)
    monkeypatch.chdir(tmp_path)
    queue.enqueue_command(AddWords({"bank": []}, [Path("a.jsonl")]))
    assert queue.get_next_command().decode_command() == AddWords({"bank": []}, [tmp_path / "a.jsonl"])


def test_corrupt_queue_fails_command_but_not_run(tracker, tmp_path):
    (tracker.state / QUEUE_FILE_NAME).write_text("not a database")
    with follow_file(tracker, tmp_path / "a.jsonl"):
        with pytest.raises(LscdError, match="Cannot use the command queue"):
            tracker.name_sense("bank", 0, "first")
        (tracker.state / QUEUE_FILE_NAME).unlink()
        tracker.name_sense("bank", 0, "first")
    assert list_sense_names(tracker) == ["first"]
