"""One event for one change, its kind, and the false discovery rate across words."""

import itertools
import random
import string

import numpy as np
import pytest
from corpus import MONEY, RIVER
from simulation import SimulatedWord

from stream_lscd.domain.thresholds import HEAD_THRESHOLDS
from stream_lscd.output.tables import format_event
from stream_lscd.scoring.alerts import compute_alert_threshold


def close_periods(word, counts_by_period, **options):
    return [word.close_period(*counts, **options) for counts in counts_by_period]


def create_candidates(*p_values):
    return [[{"event": {"p_value": p_value}}] for p_value in p_values]


def test_slow_arrival_is_reported_early_and_once():
    word = SimulatedWord(200)
    rows = close_periods(word, [(60,)] * 8 + [(60 - count, count) for count in range(1, 50, 2)])
    [event] = word.events
    [alert_index] = [index for index, row in enumerate(rows) if row["alert"]]
    assert (event["kind"], event["sense"], event["alert"], event["before"]["share"] < 0.01) == (
        "new_sense",
        1,
        True,
        True,
    )
    assert alert_index <= 12
    assert event["before"]["to"] < event["after"]["from"] < event["after"]["to"]
    assert rows[alert_index]["change"] >= event["change"] > 0.02
    assert rows[alert_index]["p_value"] == event["p_value"]


def test_arrival_slower_than_the_recent_periods_is_a_new_sense():
    word = SimulatedWord(200)
    close_periods(word, [(300 - step // 2, step // 2) for step in range(50)])
    assert word.event_kinds == ["new_sense"]
    assert word.events[0]["before"]["from"] == "2000"


def test_new_sense_alerts_among_10000_words():
    word = SimulatedWord(10_000)
    close_periods(word, [(40,)] * 4 + [(32, 8)] * 2)
    assert word.event_kinds == ["new_sense"]
    assert word.events[0]["p_value"] <= 0.05 / 10_000


def test_old_sense_that_multiplies_is_a_surge_and_its_return_raises_no_alert():
    word = SimulatedWord(200)
    rows = close_periods(word, [(48, 12)] * 6 + [(48, 90)] + [(48, 12)] * 4, n_tokens=10**6, n_documents=10**4)
    [event] = word.events
    assert (event["kind"], event["sense"], event["before"]["share"]) == ("sense_surge", 1, 0.2)
    assert event["after"]["share"] == 90 / 138
    assert [index for index, row in enumerate(rows) if row["alert"]] == [6]


def test_shift_names_the_sense_whose_frequency_fell():
    word = SimulatedWord(200)
    close_periods(word, [(50, 40)] * 4 + [(50, 4)], n_tokens=10**6, n_documents=10**4)
    [event] = word.events
    assert (event["kind"], {event["sense"]}) == ("shift", word.get_sense_ids(1))
    assert event["after"]["share"] < 0.1 < 0.4 < event["before"]["share"]


def test_small_shift_is_described_by_its_shares():
    word = SimulatedWord(min_change=0.005)
    close_periods(word, [(420, 60)] * 4 + [(420, 20)])
    [event] = word.events
    assert format_event(event) == 'sense fell "word money": 13% to 5% of usages'
    del event["alert"]  # In store format 1, a shift could be a movement within the sense.
    assert "within the sense" in format_event(event)


def test_second_rise_alerts_only_after_a_plateau():
    word = SimulatedWord(200)
    rows = close_periods(word, [(90, 10)] * 4 + [(60, 40)] * 8 + [(25, 75), (2, 98), (2, 98)])
    assert [index for index, row in enumerate(rows) if row["alert"]] == [4, 12]


@pytest.mark.parametrize(
    ("cosine", "noise_scale", "expected_kind", "sense_count"),
    [(0.7, 1.2, "new_sense", 2), (0.7, 0.5, "topic", 1), (0.83, 1.2, "new_sense", 2), (0.83, 0.88, "topic", 2)],
    ids=["far and varied", "fixed phrase", "near and varied", "near and narrow"],
)
def test_usages_with_narrow_contexts_are_a_topic(cosine, noise_scale, expected_kind, sense_count):
    word = SimulatedWord(200, thresholds=HEAD_THRESHOLDS._asdict())
    word.directions[1, :2], word.noise_scales[:2] = (cosine, (1 - cosine**2) ** 0.5), (1.2, noise_scale)
    rows = close_periods(word, [(100,)] * 4 + [(30, 70)])
    assert (word.event_kinds, rows[-1]["alert"]) == ([expected_kind], expected_kind == "new_sense")
    assert (len(word.state.senses), word.events[0]["keywords"][0]) == (sense_count, "money")


def test_minor_sense_that_surges_with_other_usages_is_new():
    word = SimulatedWord(200)
    close_periods(word, [(50, 10)] * 6)
    word.directions[1, 2] = 0.45
    word.close_period(50, 70)
    assert [(event["kind"], event["sense"]) for event in word.events] == [("new_sense", 1)]


def test_seasonal_sense_stops_alerting():
    word = SimulatedWord(200)
    rows = close_periods(word, [(54, 6), (54, 6), (54, 6), (30, 30)] * 6)
    assert [index for index, row in enumerate(rows) if row["alert"]] == [3]


@pytest.mark.parametrize(
    ("p_values", "published_count", "expected"),
    [((0.0004,), 0, 0.0005), ((0.0009,), 0, 0), ((0.0009, 0.0008, 0.04), 0, 0.001), ((0.0009,), 1, 0.001), ((), 0, 0)],
)
def test_alert_threshold_rises_with_the_number_of_discoveries(p_values, published_count, expected):
    assert compute_alert_threshold(create_candidates(*p_values), 100, 0.05, published_count) == pytest.approx(expected)


def test_false_discovery_rate_is_bounded_among_10000_words():
    rng = np.random.default_rng(0)
    changed, unchanged = rng.uniform(0, 2e-4, 300), rng.uniform(0, 1, 9700)
    threshold = compute_alert_threshold(create_candidates(*changed, *unchanged), 10_000, 0.05)
    false_count = (unchanged <= threshold).sum()
    assert (changed <= threshold).all()
    assert 0 < false_count / (300 + false_count) < 0.08


WORDS = ["first", "second", "third", "fourth"]


def run_tracker(create_tracker, words, changed_counts):
    """Run three months of 20 documents per word. `changed_counts` gives those of a new sense, by word and month."""
    rng, records = random.Random(0), []
    for month, word, index in itertools.product(range(3), words, range(20)):
        topic = MONEY if word in changed_counts and index < changed_counts[word][month] else RIVER
        context = " ".join(rng.choices(topic[:2], k=9))
        # Distinct last words keep the records from being near duplicates.
        filler = " ".join("".join(rng.choices(string.ascii_lowercase, k=3)) for _ in range(7))
        span = {"word": word, "start": len(context) + 1, "end": len(context) + 5}
        records.append({"time": f"2020-{month + 1:02}-01", "text": f"{context} bank {context} {filler}"} | span)
    tracker = create_tracker(targets=None, sed="off", alpha=0.02)
    tracker.run(records, close=True)
    return tracker


def list_events(tracker, word=None):
    return sorted((event["word"], event["period"], event["kind"]) for event in tracker.events(word))


def test_store_confirms_alerts_across_words_and_reports_them_once(create_tracker):
    # Six of 20 documents are significant only if other words change too. 16 of 40 are significant alone.
    tracker = run_tracker(create_tracker, WORDS, {"first": (0, 6, 10)})
    assert list_events(tracker) == [("first", "2020-03", "new_sense")]
    tracker = run_tracker(create_tracker, WORDS, dict.fromkeys(WORDS, (0, 6, 10)))
    assert list_events(tracker) == [(word, "2020-02", "new_sense") for word in sorted(WORDS)]


def test_backfill_does_not_count_alerts_of_retired_words(create_tracker):
    retired_words = ["fifth", "sixth", "seventh"]
    changed_counts = {"first": (0, 6, 10)} | dict.fromkeys(retired_words, (0, 12, 12))
    tracker = run_tracker(create_tracker, WORDS + retired_words, changed_counts)
    assert list_events(tracker, "fifth") == [("fifth", "2020-02", "new_sense")]
    tracker.retire_words(*retired_words)
    tracker.redo_words("first")
    assert list_events(tracker, "first") == [("first", "2020-03", "new_sense")]


@pytest.mark.parametrize(("is_migrated", "expected_kinds"), [(True, ["new_sense"]), (False, [])])
def test_state_of_format_1_reports_no_change_of_its_past(is_migrated, expected_kinds):
    # With so many words nothing alerts, as if an earlier release had missed the change.
    word = SimulatedWord(10**100)
    close_periods(word, [(40,)] * 4 + [(25, 15)] * 4)
    word.n_words, word.state.is_migrated = 200, is_migrated
    close_periods(word, [(25, 15)] * 2)
    assert word.event_kinds == expected_kinds
    assert word.close_period(39, 1)["alert"]
