import pytest
from corpus import MONEY, TARGETS, generate_records

from stream_lscd import LscdError, Results, Tracker


@pytest.fixture(scope="module")
def results(tmp_path_factory, tiny_model):
    """Six closed months, in which "bank" drifts from rivers to money."""
    state_directory = tmp_path_factory.mktemp("state")
    tracker = Tracker(state_directory, model=tiny_model, targets=TARGETS, sed="off")
    tracker.run(generate_records(6, 20), close=True)
    return Results(state_directory)


def test_compare_of_adjacent_periods_matches_published_scores(results):
    published = results.scores("bank")[-1]
    expected = {name: published[name] for name in ("jsd", "sense_jsd", "pdis", "cd", "apd", "change")}
    assert None not in expected.values()
    [row] = results.compare("2020-05", "2020-06", "bank")
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_compare_accepts_inclusive_ranges_of_dates_or_periods(results):
    [row] = results.compare("2020-Q1", "2020-05-01..2020-06", "bank")
    assert (row["n_earlier"], row["n_later"]) == (60, 40)
    assert sum(sense["later"] for sense in row["senses"]) == pytest.approx(1)
    assert set(MONEY) & set(row["rising"])
    assert results.compare("2020-01-01..2020-01-05", "2020-06")[0]["status"] == "too_few"


@pytest.mark.parametrize(
    ("earlier", "later", "message"),
    [
        ("2020-Q1", "2020-03", "and 2020-03 overlap"),
        ("1990s", "2020", "No closed period"),
        ("soon", "2020", "not a date"),
        ("2020-03..2020-01", "2020-05", "ends before"),
    ],
)
def test_compare_rejects_invalid_ranges(results, earlier, later, message):
    with pytest.raises(LscdError, match=message):
        results.compare(earlier, later)


def test_compare_of_label_periods_accepts_labels_or_dates(create_tracker):
    tracker = create_tracker(period="label", sed="off")
    records = [record | {"period": "era" + record["time"][6]} for record in generate_records(3)]
    tracker.run(records, close=True)
    by_label, by_date = (
        {row["word"]: (row["n_later"], row["change"]) for row in tracker.compare(*ranges)}
        for ranges in (("era1", "era2..era3"), ("2020-01", "2020-02..2020-03"))
    )
    assert {word: count for word, (count, _) in by_label.items()} == {"bank": 28, "garden": 28}
    assert by_label == by_date
