"""Sense edits and similarity search, with the default model."""

import shutil

import pytest
from corpus import PEOPLE, find_main_sense, generate_month, write_jsonl
from serving import run_cli

from stream_lscd import LscdError, Tracker


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """A store with two closed months, in which three quarters of the usages have the river sense."""
    directory = tmp_path_factory.mktemp("edits")
    records = generate_month(1, river=30, money=10) + generate_month(2, river=30, money=10)
    path = write_jsonl(directory / "a.jsonl", records)
    Tracker(directory / "state", targets="bank", sed_usages=12).run(path, close=True)
    return directory / "state"


@pytest.fixture
def tracker(template_directory, tmp_path):
    return Tracker(shutil.copytree(template_directory, tmp_path / "state"))


def close_money_month(tracker):
    """Close a third month in which the money sense dominates, and return its score row."""
    earlier_scores = tracker.scores()
    tracker.run(generate_month(3, river=10, money=40), close=True)
    assert tracker.scores()[:-1] == earlier_scores
    return tracker.scores()[-1]


def test_sense_name_persists_in_later_periods(tracker):
    money_id, river_id = find_main_sense(tracker, "loan"), find_main_sense(tracker, "muddy")
    assert "finance" in run_cli("sense", "name", "bank", money_id, "finance", "--state", tracker.state).stdout
    assert close_money_month(tracker)["sense_jsd"] > 0.15
    assert find_main_sense(tracker, "loan") == money_id
    assert {row["sense"]: row["name"] for row in tracker.senses()} == {money_id: "finance", river_id: None}
    with pytest.raises(LscdError, match=r"no sense 'cash'.*finance"):
        tracker.name_sense("bank", "cash", "x")


def test_merged_senses_stay_merged(tracker):
    tracker.merge_senses("bank", find_main_sense(tracker, "loan"), find_main_sense(tracker, "muddy"))
    assert close_money_month(tracker)["sense_jsd"] == 0
    assert find_main_sense(tracker, "loan") == find_main_sense(tracker, "muddy")
    assert sorted((row["status"], row["n"]) for row in tracker.senses()) == [("active", 130), ("merged", 0)]


def test_ignored_sense_is_excluded_from_scores(tracker, template_directory, tmp_path):
    unedited_row = close_money_month(Tracker(shutil.copytree(template_directory, tmp_path / "unedited")))
    tracker.ignore_sense("bank", find_main_sense(tracker, "loan"))
    row = close_money_month(tracker)
    assert unedited_row["alert"] and not row["alert"] and row["n"] == 50
    for field in ("change", "cd", "sed"):
        assert row[field] < unedited_row[field] / 2

    tracker.run(generate_month(4, money=20), close=True)
    last_row = tracker.scores()[-1]
    assert (last_row["status"], last_row["change"]) == ("too_few", None)
    tracker.ignore_sense("bank", find_main_sense(tracker, "loan"), ignore=False)
    assert {row["status"] for row in tracker.senses()} == {"active"}


def test_seed_names_existing_sense_or_creates_dormant_one_and_survives_redo(tracker):
    money_id = find_main_sense(tracker, "loan")
    examples = ["The [bank] lent her money.", "He paid cash into the [bank]."]
    assert tracker.seed_sense("bank", "finance", examples) == money_id
    turn_id = tracker.seed_sense("bank", "turn", "The pilot began to [bank] the aircraft to the left.")
    assert [row["status"] for row in tracker.senses() if row["name"] == "turn"] == ["dormant"]

    texts = [f"{person} had to bank the jet sharply to the right." for person in PEOPLE[:5]]
    tracker.run({"time": "2020-03-01", "text": text} for text in texts)
    close_money_month(tracker)
    assert find_main_sense(tracker, "jet") == turn_id

    tracker.redo_words("bank", allow_gaps=True)
    assert find_main_sense(tracker, "loan") == money_id
    assert {row["name"] for row in tracker.senses()} == {"finance", "turn", None}


def test_similar_returns_nearest_and_earliest_usages(tracker):
    query, money_id = "The [banks] refused to lend.", find_main_sense(tracker, "loan")
    rows = tracker.similar(query, count=4)
    assert [row["sense"] for row in rows] == [money_id] * 8
    similarities = [row["similarity"] for row in rows[:4]]
    assert similarities == sorted(similarities, reverse=True)
    money_times = sorted(usage["time"] for usage in tracker.usages() if usage["sense"] == money_id)
    earliest_times = [row["time"] for row in rows[4:]]
    assert earliest_times == sorted(earliest_times) and set(earliest_times) <= set(money_times[:8])

    tracker.run([{"time": "2020-03-01", "text": "The banks refused to lend."}])
    assert tracker.similar(query)[0]["similarity"] < 0.999
    assert tracker.similar(query, all_usages=True)[0]["similarity"] > 0.999
    for sentence, message in (("No brackets.", "square brackets"), ("A [zebra].", "does not track")):
        with pytest.raises(LscdError, match=message):
            tracker.similar(sentence)
