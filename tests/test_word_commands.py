"""Adding, redoing and retiring words."""

import pytest
from brokers import Redis
from corpus import generate_records, read_word_results, write_jsonl
from serving import run_cli

from stream_lscd import LscdError
from stream_lscd.engine import period_processor

RECORDS = generate_records(month_count=5, records_per_month=24)


def raise_interrupt(*_):
    raise KeyboardInterrupt


def test_interrupted_add_words_resumes_and_equals_tracking_from_start(
    start_broker, tmp_path, create_tracker, monkeypatch
):
    path, broker = write_jsonl(tmp_path / "a.jsonl", RECORDS[:60]), start_broker(Redis)
    late_record = {"time": "2020-01-02", "text": "A late bank."}
    broker.publish_records([*RECORDS[60:110], late_record])
    tracker, reference = create_tracker(targets="garden"), create_tracker()
    for current in (tracker, reference):
        current.run(path)
        current.run(broker.source)
    write_jsonl(path, [*RECORDS[:60], late_record, late_record | {"text": "A bank that was never read."}])
    earlier_scores = tracker.scores()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(period_processor, "update_words", raise_interrupt)
        tracker.add_words("bank")
    for current in (tracker, reference):
        current.run(RECORDS[110:], close=True)

    assert read_word_results(tracker, "bank") == read_word_results(reference, "bank")
    assert earlier_scores and tracker.scores()[: len(earlier_scores)] == earlier_scores
    assert [row["seq"] for row in tracker.scores()] == list(range(1, 11))


def test_backfill_reports_gaps_and_extra_sources_fill_them(tmp_path, create_tracker):
    tracker = create_tracker(targets="garden")
    tracker.run(RECORDS[:40])
    tracker.run(write_jsonl(tmp_path / "a.jsonl", RECORDS[40:]))

    output = run_cli("word", "add", "bank", "--state", tracker.state).stdout
    assert "Scored back to 2020-03" in output and "Gaps: 2020-01, 2020-02" in output
    statuses = {row["period"]: row["status"] for row in tracker.scores("bank")}
    assert statuses == {"2020-03": "first", "2020-04": "ok"}

    assert tracker.redo_words("bank", [RECORDS[:40]])["gaps"] == []
    with pytest.raises(LscdError, match="--allow-gaps"):
        tracker.redo_words("bank")
    assert [row["n"] for row in tracker.scores("bank")] == [24] * 4


def test_redo_words_with_new_forms_supersedes_rows(tmp_path, create_tracker):
    path = write_jsonl(tmp_path / "a.jsonl", RECORDS)
    tracker, reference = create_tracker(), create_tracker(targets="bank: banks; garden", min_usages=10)
    tracker.run(path)
    reference.run(path)
    old_rows, old_sense_ids = tracker.scores("bank"), {row["sense"] for row in tracker.senses("bank")}

    tracker.redo_words("bank: banks")

    new_rows = tracker.scores(after=8)
    expected = [(row["n"], row["jsd"]) for row in reference.scores("bank")]
    assert [(row["n"], row["jsd"]) for row in new_rows] == expected
    assert [row["revision"] for row in new_rows] == [2] * 4
    assert (tracker.scores("bank"), tracker.superseded("bank")) == (new_rows, old_rows)
    assert min(row["sense"] for row in tracker.senses("bank")) > max(old_sense_ids)
    assert run_cli("words", "--state", tracker.state).stdout.startswith("bank: banks\ngarden: garden, ")


def test_retired_word_keeps_its_rows_and_original_targets_stay_valid(create_tracker):
    tracker = create_tracker()
    tracker.run(RECORDS[:60])
    tracker.retire_words("garden")
    tracker.run(RECORDS[60:], close=True)
    assert (len(tracker.scores("garden")), len(tracker.scores("bank"))) == (2, 5)
    with pytest.raises(LscdError, match="at least one"):
        tracker.retire_words("bank")
    with pytest.raises(LscdError, match="word redo"):
        tracker.add_words("bank")


def test_redo_words_restores_forms_of_retired_word(tmp_path, create_tracker):
    tracker = create_tracker(targets="bank: banks; garden")
    tracker.run(write_jsonl(tmp_path / "a.jsonl", RECORDS))
    usage_counts = [row["n"] for row in tracker.scores("bank")]
    assert len(usage_counts) == 4 and max(usage_counts) < 24
    tracker.retire_words("bank")
    tracker.redo_words("bank")
    assert [row["n"] for row in tracker.scores("bank")] == usage_counts


def test_redo_words_rescores_located_usages(create_tracker):
    starts = [record["text"].index("garden") for record in RECORDS]
    tracker = create_tracker(targets=None)
    tracker.run(
        record | {"word": "x", "start": start, "end": start + 6} for record, start in zip(RECORDS, starts, strict=True)
    )
    expected = [(row["cd"], 2) for row in tracker.scores()]
    tracker.redo_words("x")
    assert len(expected) == 4 and [(row["cd"], row["revision"]) for row in tracker.scores()] == expected
    with pytest.raises(LscdError, match="has no forms"):
        tracker.add_words("bank")
