"""Stores written by released versions return the same rows and accept new runs. See stores/README.md."""

import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from corpus import generate_month
from serving import serve_store

from stream_lscd import Results, Tracker
from stream_lscd.storage.connection import FORMAT_VERSION

STORES_DIRECTORY = Path(__file__).with_name("stores")
ARCHIVED_DIRECTORY = "/srv/fixture"
PATH_COLUMNS = {"meta": "value", "sources": "name", "rejects": "source", "days": "source", "documents": "source"}
KILLED_STORES = ["1-killed-close", "1-killed-backfill", "1-killed-rebuild"]
# Later versions may compute these fields differently, so in new rows only their presence is compared.
RECOMPUTED_FIELDS = (
    "sed replacements change noise p_value alert moved_together baseline_change sense_jsd jsd pdis pdiv apdp cluster "
    "sense"
).split()
# Floating-point kernels differ between CPUs.
FLOAT_TOLERANCE = 1e-3


def extract_store(name, directory):
    """Extract the store `name` and the model into `directory`, and return the recorded results."""
    for archive_name in (name, "model"):
        with tarfile.open(STORES_DIRECTORY / f"{archive_name}.tar.xz") as archive:
            archive.extractall(directory, filter="data")
    return json.loads((directory / "expected.json").read_text())


def relocate_store(directory):
    """Replace ARCHIVED_DIRECTORY with `directory` in the stored paths, so that a run finds its files."""
    with closing(sqlite3.connect(directory / "state/store.db")) as connection, connection:
        for table, column in PATH_COLUMNS.items():
            statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            connection.execute(statement, (ARCHIVED_DIRECTORY, str(directory)))


def assert_matches(actual, expected, path, presence_fields=()):
    """Compare recursively. `actual` may have additional fields; `presence_fields` must agree on None."""
    if isinstance(expected, dict):
        for field, value in expected.items():
            assert field in actual, f"{path}.{field}"
            if field in presence_fields:
                assert (actual[field] is None) == (value is None), f"{path}.{field}"
            else:
                assert_matches(actual[field], value, f"{path}.{field}", presence_fields)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, f"{path}[{index}]", presence_fields)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=FLOAT_TOLERANCE), path
    else:
        assert actual == expected, path


def assert_results_match(results, expected_by_method, presence_fields=()):
    """Compare the return value of each `Results` method that `expected_by_method` names."""
    assert expected_by_method["scores"]
    for method, expected in expected_by_method.items():
        actual = getattr(results, method)()
        assert_matches(actual if method == "status" else list(actual), expected, method, presence_fields)


def assert_continuation_matches(results, expected_by_method):
    """Senses may be regrouped, but no alert, event, edit or usage may be lost, and no false alert added."""
    exact = {method: rows for method, rows in expected_by_method.items() if method not in ("events", "senses")}
    assert_results_match(results, exact, RECOMPUTED_FIELDS)
    added_alerts = set()
    for row, expected in zip(results.scores(), expected_by_method["scores"], strict=True):
        if row["alert"] != expected["alert"]:
            assert row["alert"] and expected["change"] > 0.2
            added_alerts.add((row["word"], row["period"]))

    def summarize_rows(events, senses):
        edited = [row for row in senses if row["name"] or row["status"] == "ignored"]
        return (
            {
                (row["word"], row["period"], row["kind"])
                for row in events
                if (row["word"], row["period"]) not in added_alerts
            },
            [(row["word"], row["sense"], row["name"], row["status"], row["n"]) for row in edited],
            sum(row["n"] for row in senses),
        )

    expected = summarize_rows(expected_by_method["events"], expected_by_method["senses"])
    assert summarize_rows(results.events(), results.senses()) == expected


@pytest.mark.parametrize("name", ["1-edited", "1-rejects", *KILLED_STORES])
def test_released_store_returns_recorded_rows(tmp_path, name):
    expected = extract_store(name, tmp_path)
    assert_results_match(Results(tmp_path / "state"), expected["opened"])


@pytest.mark.parametrize("name", KILLED_STORES)
def test_killed_store_completes_with_rows_of_uninterrupted_run(tmp_path, name):
    expected = extract_store(name, tmp_path)
    assert (tmp_path / "state/store.db-wal").stat().st_size > 0
    relocate_store(tmp_path)
    tracker = Tracker(tmp_path / "state")
    published_scores = tracker.scores()

    assert tracker.run().closed
    assert tracker.scores()[: len(published_scores)] == published_scores
    assert_continuation_matches(tracker, expected["completed"])


def test_edited_store_resumes_file_applies_edits_and_backfills_word(tmp_path):
    expected = extract_store("1-edited", tmp_path)
    relocate_store(tmp_path)
    tracker = Tracker(tmp_path / "state")
    with (tmp_path / "records.jsonl").open("ab") as file:
        file.write((tmp_path / "appended.jsonl").read_bytes())

    summary = tracker.run(tmp_path / "records.jsonl", close=True)
    # Reading from the start of the file would count its first 288 records as repeated.
    assert (summary.records["used"], summary.records.get("repeated", 0)) == (68, 0)
    assert summary.closed == ["2020-07", "2020-08"]
    assert tracker.add_words("cloud")["gaps"] == ["2020-01"]
    assert_continuation_matches(tracker, expected["completed"])


@pytest.mark.parametrize(
    ("name", "reject_kinds", "remaining_records"),
    [
        ("1-edited", ["late"], []),
        ("1-rejects", ["rejected", "rejected", "late"], ['{"time": "soon", "text": "The old bank."}']),
    ],
    ids=["1-edited", "1-rejects"],
)
def test_rebuild_retries_late_and_too_coarse_rejects(tmp_path, name, reject_kinds, remaining_records):
    expected = extract_store(name, tmp_path)
    relocate_store(tmp_path)
    assert [row["kind"] for row in Results(tmp_path / "state").rejects()] == reject_kinds

    tracker = Tracker(tmp_path / "rebuilt", period="year")
    tracker.rebuild(tmp_path / "state", close=True)
    assert [row["record"] for row in tracker.rejects()] == remaining_records
    assert_continuation_matches(tracker, expected["rebuilt"])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_store_of_each_format_is_read_served_and_extended(tmp_path, version):
    (tmp_path / "store.db").write_bytes(lzma.decompress((STORES_DIRECTORY / f"{version}.db.xz").read_bytes()))
    expected = json.loads(lzma.decompress((STORES_DIRECTORY / f"{version}.json.xz").read_bytes()))
    assert all(expected.values())
    expected["status"] = {"records": expected.pop("records")}
    tracker = Tracker(tmp_path)
    assert_results_match(tracker, expected)
    assert tracker.status()["format"] == version
    with serve_store(tmp_path) as http_get:
        assert "finance" in http_get("word", name="bank").text

    summary = tracker.run(generate_month(3, river=3, money=25), generate_month(4, money=20), close=True)
    assert (summary.records["repeated"], summary.closed) == (28, ["2020-03", "2020-04"])
    assert tracker.status()["format"] == FORMAT_VERSION
    assert tracker.scores()[: len(expected["scores"])] == expected["scores"]
    assert tracker.scores()[-1]["previous"] == "2020-03"
    assert [row["last_period"] for row in tracker.senses() if row["name"] == "finance"] == ["2020-04"]
