"""`Tracker.run` on finite sources: closing periods, determinism, late records, outlier dates and settings."""

import json
import random
import shlex
from itertools import batched

import pytest
from corpus import FILLER, generate_records, generate_sentence, read_all_results, write_jsonl

from stream_lscd import LscdError, Tracker
from stream_lscd.models import int8


def run_and_read_results(tracker, *sources):
    tracker.run(*sources, close=True)
    assert tracker.scores()
    return read_all_results(tracker)


def read_results_and_status(tracker):
    assert tracker.scores()
    return read_all_results(tracker), tracker.status()


def test_period_closes_after_event_time_passes_it(create_tracker):
    tracker, records, rows = create_tracker(), generate_records(3), []
    assert tracker.run(records, on_close=rows.extend).closed == ["2020-01", "2020-02"]
    assert tracker.status()["periods"]["open"] == ["2020-03"]
    assert rows == tracker.scores()
    assert [(row["seq"], row["word"], row["status"], row["previous"]) for row in rows] == [
        (1, "bank", "first", None),
        (2, "garden", "first", None),
        (3, "bank", "ok", "2020-01"),
        (4, "garden", "ok", "2020-01"),
    ]
    for field in ("jsd", "pdis", "pdiv", "sed"):
        assert rows[0][field] is None and rows[2][field] is not None
    token_count = sum(len(record["text"].split()) for record in records[:14])
    assert rows[0]["per_million"] == pytest.approx(14e6 / token_count)

    assert Tracker(tracker.state).run(close=True).closed == ["2020-03"]
    assert [row["seq"] for row in tracker.scores(after=4)] == [5, 6]
    assert tracker.scores(after=4) == tracker.scores(period="2020-03") == tracker.scores(last=2)


def test_lateness_delays_close(create_tracker):
    tracker = create_tracker()
    assert tracker.run(generate_records(2), lateness="30d").closed == []
    assert tracker.run([{"time": "2020-03-01T23:59", "text": "Soon."}]).closed == []
    assert tracker.run([{"time": "2020-03-02", "text": "Now."}]).closed == ["2020-01"]


@pytest.mark.parametrize("options", [{"max_usages": 10}, {"preset": "widid", "sed": "exact", "sed_usages": 2}])
def test_results_are_independent_of_record_order_and_batching(tmp_path, create_tracker, options):
    records = generate_records(4)
    records += [record | {"id": "copy", "time": record["time"][:8] + "28"} for record in records[::5]]
    records.sort(key=lambda record: record["time"])
    expected = run_and_read_results(create_tracker(**options), records)
    assert run_and_read_results(create_tracker(**options), records[::-1]) == expected

    shuffled = random.Random(0).sample(records, len(records))
    sources = shuffled[:20], write_jsonl(tmp_path / "rest.jsonl", shuffled[20:])
    assert run_and_read_results(create_tracker(**options), *sources) == expected

    incremental = create_tracker(**options)
    for batch in batched(records, 11):
        incremental.run(batch)
    assert run_and_read_results(incremental) == expected


def test_scores_are_independent_of_other_targets(create_tracker):
    scores = []
    for targets in ("bank", "bank,garden,river,money"):
        tracker = create_tracker(targets=targets)
        tracker.run(generate_records(3), close=True)
        scores.append([row | {"seq": 0} for row in tracker.scores("bank")])
    assert len(scores[0]) == 3 and scores[0] == scores[1]


def test_repeated_records_change_no_result(tmp_path, create_tracker):
    tracker, path = create_tracker(), write_jsonl(tmp_path / "a.jsonl", generate_records(3))
    tracker.run(path)
    results, status = read_results_and_status(tracker)
    assert tracker.run(path).n_unchanged_files == 1
    assert read_results_and_status(tracker) == (results, status)
    assert tracker.run(generate_records(3)).records == {"repeated": 42}
    assert read_all_results(tracker) == results


@pytest.mark.parametrize(
    ("change", "repeated_count"), [("appended", 0), ("truncated", 0), ("reordered", 20), ("overlapping", 10)]
)
def test_changed_file_contributes_each_record_once(tmp_path, create_tracker, change, repeated_count):
    tracker, records = create_tracker(), generate_records(3)
    path = write_jsonl(tmp_path / "a.jsonl", records[:20])
    if change == "truncated":
        path.write_text(path.read_text() + json.dumps(records[20])[:30])
    tracker.run(path)
    new_content = {"reordered": records[::-1], "overlapping": records[10:]}.get(change, records)
    counts = tracker.run(write_jsonl(path, new_content)).records
    assert (counts["used"], counts.get("repeated", 0)) == (22, repeated_count)
    assert tracker.rejects() == []
    assert run_and_read_results(tracker) == run_and_read_results(create_tracker(), records)


def test_many_late_records_roll_back_and_error_suggests_working_command(tmp_path, create_tracker):
    late_records = generate_records(3, seed=1)
    first_path = write_jsonl(tmp_path / "a.jsonl", generate_records(3))
    late_path = write_jsonl(tmp_path / "b.jsonl", late_records)
    tracker = create_tracker()
    tracker.run(first_path)
    snapshot, scores = read_results_and_status(tracker), tracker.scores()
    with pytest.raises(LscdError, match="28 new records") as error_info:
        tracker.run(late_path)
    assert read_results_and_status(tracker) == snapshot

    command = next(line for line in str(error_info.value).splitlines() if "stream-lscd run" in line)
    _, _, *paths, _, like_directory, _, state_directory = shlex.split(command)
    expected = run_and_read_results(create_tracker(), first_path, late_path)
    assert run_and_read_results(Tracker(state_directory, like=like_directory), *paths) == expected

    assert tracker.run(late_path, allow_late=True).records == {"used": 14, "late": 28}
    assert tracker.scores() == scores
    assert json.loads(tracker.rejects()[0]["record"]) == late_records[0]


def test_late_records_error_names_overwritten_files(tmp_path, create_tracker):
    tracker = create_tracker()
    for records in batched(generate_records(2), 14):
        tracker.run(write_jsonl(tmp_path / "today.jsonl", records))
    with pytest.raises(LscdError, match=r"today\.jsonl held before it was overwritten"):
        tracker.run(generate_records(1, seed=1))


def test_rare_late_record_is_stored_without_error(create_tracker):
    tracker, late_record = create_tracker(), {"time": "2020-01-09", "text": "An old bank."}
    tracker.run(generate_records(2))
    february_records = generate_records(2, 150, seed=1)[150:]
    assert tracker.run([*february_records, late_record]).records == {"used": 150, "late": 1}
    assert tracker.run([late_record]).records == {"repeated": 1}


def test_late_outlier_date_in_small_batch_raises_no_error(create_tracker):
    tracker, records = create_tracker(), generate_records(3)
    tracker.run(records[:30])
    outlier = {"time": "1970-01-01", "text": "bank"}
    assert tracker.run([*records[30:], outlier]).records == {"used": 12, "late": 1}


@pytest.mark.parametrize("close", [False, True])
def test_outlier_date_is_held_and_changes_no_score(create_tracker, close):
    rng, reference = random.Random(1), create_tracker()
    text = " ".join(generate_sentence(rng, "bank", FILLER) for _ in range(12))
    expected_periods = reference.run(generate_records(3), close=close).closed
    assert len(expected_periods) == (3 if close else 2)
    for date in ("1970-01-01", "2002-02-11", "2021-02-11", "2920-02-11"):
        tracker = create_tracker()
        summary = tracker.run([{"time": date, "text": text}, *generate_records(3)], close=close)
        assert (summary.closed, tracker.scores()) == (expected_periods, reference.scores()), date
        (reject,) = tracker.rejects()
        assert (reject["kind"], reject["line"]) == ("held", 1) and date in reject["cause"]


def test_trust_dates_accepts_outlier_date(create_tracker):
    records = [{"time": "1970-01-01", "text": "bank"}, *generate_records(2)]
    assert create_tracker().run(records, trust_dates=True).closed[0] == "1970-01"


def test_held_date_stays_held_as_event_time_approaches(create_tracker):
    tracker, january_records = create_tracker(), generate_records(1, 54)
    tracker.run([*january_records[:20], {"time": "2020-02-05", "text": "A typo."}])
    for records in batched(january_records[20:], 2):
        assert tracker.run(records).closed == []
    assert tracker.run([{"time": "2020-02-01", "text": "February."}]).closed == ["2020-01"]


def test_sparse_dates_are_not_outliers(create_tracker):
    records = [{"time": f"{year}-12-01", "text": "The bank."} for year in range(1900, 1930)]
    assert len(create_tracker().run(records).closed) == 29


def test_small_first_period_is_not_an_outlier(create_tracker):
    later_records = [
        {"time": f"2020-0{1 + index % 2}-{1 + index % 27:02}", "text": f"Item {index}."} for index in range(2000)
    ]
    assert create_tracker().run(generate_records(1, year=2019), later_records).closed == ["2019-01", "2020-01"]


@pytest.mark.parametrize(
    ("texts", "usage_count"), [(["The bank fell."] * 8, 1), (["The bank fell."], 1), (["Nothing."], 0)]
)
def test_too_few_usages_give_null_scores(create_tracker, texts, usage_count):
    tracker = create_tracker(targets="bank")
    february_records = [{"time": f"2020-02-0{day}", "text": text} for day, text in enumerate(texts, 1)]
    tracker.run([*generate_records(1), *february_records], close=True)
    row = tracker.scores()[-1]
    assert (row["status"], row["n"]) == ("too_few", usage_count)
    assert (row["jsd"], row["pdis"], row["sed"]) == (None, None, None)
    clustered_times = [usage["time"] for usage in tracker.usages(period="2020-02") if usage["sense"] is not None]
    assert clustered_times == ["2020-02-01"] * usage_count


def test_burst_of_50_000_usages_is_fully_counted_and_sampled(create_tracker):
    tracker, rng = create_tracker(targets="bank"), random.Random(0)
    texts = (generate_sentence(rng, f"bank {index}", FILLER) for index in range(50_000))
    burst = ({"time": "2020-02-01", "text": text} for text in texts)
    tracker.run(generate_records(1), burst, close=True, trust_dates=True)
    row = tracker.scores()[-1]
    assert (row["status"], row["n"], row["n_sampled"]) == ("ok", 50_000, 500)
    assert sum(usage["sense"] is not None for usage in tracker.usages(period="2020-02")) == 500


def test_max_usages_all_clusters_every_usage(create_tracker):
    tracker = create_tracker(max_usages="all", targets="bank")
    tracker.run(generate_records(2, 2300), close=True)
    assert [(row["n"], row["n_sampled"]) for row in tracker.scores()] == [(2300, 2300)] * 2
    assert sum(sense["n"] for sense in tracker.senses()) == 4600


def test_located_usages_with_period_labels_need_no_targets_or_dates(create_tracker):
    records = []
    for era in (10, 2):
        for text in (record["text"] for record in generate_records(1, seed=era)):
            start = text.index("garden")
            records.append({"word": "garden_nn", "period": f"era{era}", "text": text, "start": start, "end": start + 6})
    tracker = create_tracker(targets=None, period="label")
    assert tracker.run(records, close=True).closed == ["era2", "era10"]
    spans = {usage["text"][usage["start"] : usage["end"]] for usage in tracker.usages("garden_nn")}
    assert spans == {"garden"}
    with pytest.raises(LscdError, match="--targets"):
        create_tracker(targets=None).run(generate_records(1))


def test_baseline_option_selects_baseline_periods(create_tracker):
    tracker = create_tracker(baseline="2020-02..2020-03", targets="bank")
    tracker.run(generate_records(5), close=True)
    assert [row["baseline"] for row in tracker.scores()] == [None, None, "2020-02", *["2020-02..2020-03"] * 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [("period", "year"), ("targets", "bank"), ("max_usages", "all"), ("model", "other"), ("preset", "widid")],
)
def test_option_that_conflicts_with_store_is_named_in_error(create_tracker, name, value):
    tracker = create_tracker()
    tracker.run(generate_records(1))
    with pytest.raises(LscdError, match="--" + name.replace("_", "-")):
        Tracker(tracker.state, **{name: value}).run(generate_records(2))


@pytest.mark.parametrize(
    ("name", "value"), [("period", "fortnight"), ("max_usages", 0), ("damping", 1), ("colour", "red")]
)
def test_constructor_rejects_invalid_option(create_tracker, name, value):
    with pytest.raises(LscdError, match=name.replace("_", "-")):
        create_tracker(**{name: value})


@pytest.mark.skipif(not int8.is_available(), reason="needs two precisions")
def test_precision_change_between_runs_scores_no_change(create_tracker, monkeypatch):
    tracker, records = create_tracker(device="cpu"), generate_records(1)
    tracker.run(records, close=True)
    monkeypatch.setattr(int8, "is_available", lambda: False)
    tracker.run([record | {"time": record["time"].replace("-01-", "-02-")} for record in records], close=True)
    assert tracker.status()["model"]["precision"] == "cpu-fp32"
    distances = {row["word"]: max(row["cd"], row["sed"]) for row in tracker.scores(period="2020-02")}
    assert distances.keys() == {"bank", "garden"}
    assert max(distances.values()) < 1e-9
