"""Rebuilding a store, backing it up, and expiring its vectors."""

import pytest
from corpus import generate_records, read_all_results, write_jsonl
from serving import run_cli

from stream_lscd import LscdError, Results, Tracker
from stream_lscd.models.encoder import TransformerEncoder

RECORDS = generate_records(month_count=5, records_per_month=24)


def test_rebuild_ingests_late_records_and_embeds_only_those(tmp_path, create_tracker, monkeypatch):
    late_records = RECORDS[3::40]
    original, reference = create_tracker(min_change=0), create_tracker(period="quarter", min_change=0)
    original.run([record for record in RECORDS if record not in late_records], close=True)
    original.run([*late_records, {"time": "2020", "text": "An undated bank."}], allow_late=True)
    reference.run(RECORDS, close=True)
    embedded_usages, embed_samples = [], TransformerEncoder.embed_samples

    def record_and_embed(encoder, samples):
        embedded_usages.extend(usage for sample in samples for usage in sample)
        return embed_samples(encoder, samples)

    monkeypatch.setattr(TransformerEncoder, "embed_samples", record_and_embed)
    rebuilt = Tracker(tmp_path / "rebuilt", period="quarter")
    rebuilt.rebuild(original.state, close=True)

    assert len(embedded_usages) == 2 * len(late_records)
    assert rebuilt.status()["settings"] == reference.status()["settings"]
    assert len(rebuilt.scores()) == 4
    for row, expected in zip(rebuilt.scores(), reference.scores(), strict=True):
        for field in ("period", "n", "per_million"):
            assert row[field] == expected[field]
        assert row["cd"] == pytest.approx(expected["cd"], abs=0.005)
    assert rebuilt.status()["records"] == reference.status()["records"] | {"read": 121, "rejected": 1}
    assert rebuilt.run(RECORDS).records == {"repeated": 120}
    with pytest.raises(LscdError, match="already holds a store"):
        rebuilt.rebuild(original.state)


def test_rebuild_with_same_settings_gives_same_results_and_resumes_sources(tmp_path, create_tracker):
    path, original = write_jsonl(tmp_path / "a.jsonl", RECORDS[:110]), create_tracker()
    original.run(path)
    assert run_cli("rebuild", tmp_path / "rebuilt", "--state", original.state).returncode == 0
    rebuilt = Tracker(tmp_path / "rebuilt")
    for tracker in (original, rebuilt):
        assert tracker.run(write_jsonl(path, RECORDS), close=True).records == {"used": 10}
    assert len(rebuilt.scores()) == 10 and read_all_results(rebuilt) == read_all_results(original)
    assert rebuilt.status()["store"] != original.status()["store"]


def test_custom_eras_work_in_run_and_rebuild(tmp_path, create_tracker):
    eras = "before=2020-01..2020-02,2020-04..2020-05"
    monthly, reference = create_tracker(), create_tracker(period=eras)
    monthly.run(RECORDS, close=True)
    reference.run(RECORDS, close=True)
    rebuilt = Tracker(tmp_path / "rebuilt", period=eras)
    assert rebuilt.rebuild(monthly.state).closed == ["before", "2020-04..2020-05"]
    assert rebuilt.status()["records"] == reference.status()["records"]
    assert reference.status()["records"]["filtered"] == 24
    assert reference.compare("before", "2020-05", "bank")[0]["n_earlier"] == 48
    with pytest.raises(LscdError, match="needs the sources"):
        Tracker(tmp_path / "quarters", period="quarter").rebuild(reference.state)
    with pytest.raises(LscdError, match="overlaps"):
        create_tracker(period="1800..1850,1850..1900")


def test_rebuild_rejects_unsupported_options_without_creating_store(tmp_path, create_tracker):
    path = write_jsonl(tmp_path / "a.jsonl", [record | {"time": "2020"} for record in RECORDS])
    original, directory = create_tracker(period="year"), tmp_path / "rebuilt"
    original.run(path, close=True)
    for options, message in (
        ({"period": "month"}, "--coarse-dates middle"),
        ({"targets": "river"}, "needs the sources"),
        ({"text_field": "id"}, "needs the sources"),
    ):
        with pytest.raises(LscdError, match=message):
            Tracker(directory, **options).rebuild(original.state)
    assert Tracker(directory, period="month", coarse_dates="middle").rebuild(original.state).closed == ["2020-07"]
    assert Tracker(directory).add_words("river")["periods"] == ["2020-07"]


def test_rebuild_keeps_date_order_of_late_records_and_leaves_extended_period_open(tmp_path, create_tracker):
    original, late_path = create_tracker(), tmp_path / "late.csv"
    original.run(RECORDS[:96], close=True)
    late_path.write_text("date,text\n13/01/2020,One bank\n02/03/2020,Two banks\n")
    original.run(late_path, allow_late=True)
    late_path.unlink()
    rebuilt = Tracker(tmp_path / "rebuilt", period="quarter")
    assert rebuilt.rebuild(original.state).closed == ["2020-Q1"]
    assert rebuilt.scores("bank")[0]["n"] == 74


def test_backup_during_run_is_consistent_and_resumable(tmp_path, create_tracker):
    tracker = create_tracker()
    summary = tracker.run(RECORDS, on_close=lambda rows: tracker.backup(tmp_path / rows[0]["period"]))
    backups = [tmp_path / period for period in summary.closed]
    assert [len(Results(backup).scores()) for backup in backups] == [2, 4, 6, 8]
    restored = Tracker(backups[0])
    restored.run()
    assert read_all_results(restored) == read_all_results(tracker)
    assert "already holds a store" in run_cli("backup", backups[1], "--state", tracker.state).stderr


def test_keep_vectors_changes_no_score(create_tracker):
    records = generate_records(month_count=42, records_per_month=6)
    tracker, reference = (create_tracker(min_usages=3, sed="off", baseline="2020-01") for _ in range(2))
    tracker.run(records, keep_vectors=2)
    reference.run(records)
    assert tracker.scores() == reference.scores()
    retained_periods = {row["period"] for row in tracker.usages("bank", vectors=True) if row["vector"]}
    # The last 24 periods, and 12 of the 17 older ones.
    assert len(retained_periods) == 36
    assert "2020-01" in retained_periods and "2020-02" not in retained_periods
    with pytest.raises(LscdError, match="vectors of 2020-02"):
        tracker.compare("2020", "2021")
