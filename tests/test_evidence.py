import numpy as np
import pytest
from simulation import SimulatedWord

from stream_lscd.domain.word_state import FrequencyCounts, WordState
from stream_lscd.scoring.frequency import detect_frequency_event
from stream_lscd.scoring.joint_shift import detect_joint_shift
from stream_lscd.scoring.significance import compute_permutation_p_value, compute_separation


def create_stable_word(*counts, n_periods=4, n_words=200, **options) -> SimulatedWord:
    word = SimulatedWord(n_words)
    for _ in range(n_periods):
        word.close_period(*counts, **options)
    return word


@pytest.mark.parametrize(("n", "max_change"), [(10, 0.03), (40, 0.01), (400, 0.002)])
def test_change_is_near_zero_for_a_stationary_word(n, max_change):
    word = SimulatedWord(200)
    rows = [word.close_period(*word.rng.multinomial(n, [0.6, 0.3, 0.1])) for _ in range(16)][1:]
    assert np.mean([row["change"] for row in rows]) < max_change
    assert np.mean([row["baseline_change"] for row in rows]) < max_change
    assert not any(row["alert"] for row in rows)
    assert word.events == []


def test_change_increases_with_the_changed_share():
    changes = [create_stable_word(100, n_periods=1).close_period(100 - n, n)["change"] for n in (0, 20, 50, 100)]
    assert changes == sorted(changes)
    assert changes[0] < 0.01 < 0.7 < changes[-1] <= 1


def test_slow_drift_alerts_once_and_accumulates_in_baseline_change():
    word = SimulatedWord(200)
    rows = [word.close_period(95 - 4 * step, 5 + 4 * step) for step in range(20)]
    assert max(row["change"] for row in rows[1:] if not row["alert"]) < 0.01
    [alert_row], [event] = [row for row in rows if row["alert"]], word.events
    assert alert_row["change"] == event["change"] > 0.03
    assert (rows[-1]["baseline"], rows[-1]["baseline_change"] > 0.4) == ("2000", True)


def test_is_baseline_selects_the_baseline_period():
    word = SimulatedWord()
    rows = [
        word.close_period(*counts, is_baseline=index == 1) for index, counts in enumerate([(30, 0), (0, 30), (0, 30)])
    ]
    assert "baseline" not in rows[1]
    assert (rows[2]["baseline"], rows[2]["baseline_change"] < 0.02) == ("2001", True)


def test_p_values_are_calibrated_for_correlated_usages_in_a_document():
    word = SimulatedWord()
    p_values = [
        word.close_period(60, document=lambda index, _: f"d{index // 5}", document_noise=0.1).get("p_value")
        for _ in range(120)
    ]
    assert 0 < np.mean(np.less(p_values[1:], 0.1)) < 0.13


def test_extrapolated_p_values_are_not_too_small():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 3)) * [1, 0.6, 0.3]
    similarity = features @ features.T * (1 - np.eye(60))
    assignments = rng.permuted(np.tile(np.arange(60) < 20, (300_000, 1)), axis=1)
    extreme = assignments[np.argsort(compute_separation(similarity, assignments))[-30]]
    estimates = [compute_permutation_p_value(similarity, extreme, np.zeros(60, int), seed) for seed in range(9)]
    assert 0.7e-4 < np.median(estimates) < 4e-4


def test_ten_documents_per_side_can_alert_among_1000_words():
    row = create_stable_word(10, n_periods=1, n_words=1000).close_period(0, 10)
    assert row["alert"]
    assert row["p_value"] <= 0.05 / 1000


def test_alert_threshold_tightens_with_the_number_of_words():
    assert [create_stable_word(36, 4, n_words=n).close_period(24, 16)["alert"] for n in (1, 1000)] == [True, False]


def test_significant_change_below_min_change_raises_no_alert():
    row = create_stable_word(250, 250, n_periods=1, n_words=1).close_period(310, 190)
    assert row["p_value"] < 0.01
    assert not row["alert"]


def test_periods_with_few_documents_are_pooled_until_significant():
    def assign_document(index, _):
        return f"d{index % 3}"

    word = create_stable_word(15, n_periods=8, document=assign_document)
    assert [word.close_period(0, 15, document=assign_document)["alert"] for _ in range(8)].count(True) == 1
    assert word.event_kinds[0] == "new_sense"


def test_new_sense_alerts_once_with_evidence():
    word = create_stable_word(40)
    row = word.close_period(32, 8, day=lambda index, sense: 15 + index % 10 if sense else 1 + index % 16)
    word.close_period(32, 8)
    [event] = word.events
    assert row["alert"]
    assert (event["kind"], event["sense"], event["keywords"][0]) == ("new_sense", 1, "money")
    assert (event["before"]["n"], event["after"]["n"], event["after"]["share"]) == (0, 8, 0.2)
    assert "2004-01-14" <= event["onset"] <= "2004-01-18"
    assert ["money" in quotation["text"] for quotation in event["quotations"]] == [True] * 3


def test_single_document_creates_no_sense():
    word = create_stable_word(40, n_words=1)
    assert not word.close_period(40, 60, document=lambda _, sense: sense and "long")["alert"]
    assert (word.events, len(word.state.senses)) == ([], 1)


def test_near_duplicates_create_no_sense():
    word = create_stable_word(40, n_words=1)
    report = "officials said on monday that the new rules would take effect across the region in"
    row = word.close_period(40, 40, text=lambda index, sense: sense and f"{'x' * (index + 1)} {report}"[-88:])
    assert (row["alert"], word.events, len(word.state.senses)) == (False, [], 1)
    assert row["n_documents"] == 41


@pytest.mark.parametrize(("only_in_new_source", "expected"), [(True, False), (False, True)])
def test_alert_reports_significance_within_sources(only_in_new_source, expected):
    word = create_stable_word(40, source=lambda index, _: "ab"[index % 2])
    row = word.close_period(
        40, 25, source=lambda index, sense: "new" if sense and only_in_new_source else "ab"[index % 2]
    )
    assert (row["alert"], row["within_sources"], word.events[0]["within_sources"]) == (True, expected, expected)


def test_within_sources_is_none_without_sources():
    assert create_stable_word(40).close_period(20, 20)["within_sources"] is None


def test_sense_is_lost_and_revived_under_its_id():
    word = create_stable_word(25, 15)
    [sense_id] = word.get_sense_ids(1)
    for counts in [(40,)] * 4 + [(25, 15)]:
        word.close_period(*counts)
    assert [(event["kind"], event["sense"]) for event in word.events if event["kind"] != "shift"] == [
        ("lost_sense", sense_id),
        ("revived", sense_id),
    ]
    lost = next(event for event in word.events if event["kind"] == "lost_sense")
    assert (lost["onset"][:4], lost["after"]["n"], lost["keywords"][0]) == ("2004", 0, "money")


def test_revival_counts_only_documents_since_the_loss_after_history_is_thinned():
    word = SimulatedWord(200)
    for counts in [(100, 60)] * 3 + [(180,)] * 22 + [(19, 1)]:
        word.close_period(*counts)
    [lost] = [event for event in word.events if event["kind"] == "lost_sense"]
    assert lost["after"]["from"] not in [observations.period for observations in word.state.history]
    assert "revived" not in word.event_kinds
    word.close_period(100, 60)
    assert word.event_kinds[-1] == "revived"


def test_movement_within_a_sense_is_one_topic_event_without_an_alert():
    word = create_stable_word(60)
    word.directions[0, 5] = 0.5
    assert not word.close_period(60, text=lambda index, _: f"video {'z' * (index + 3)}")["alert"]
    word.directions[0, 5] = 0
    assert not word.close_period(60)["alert"]
    [event] = word.events
    assert (event["kind"], event["sense"], event["keywords"], event["onset"][:4]) == ("topic", 0, ["video"], "2004")


def test_converging_senses_merge_under_the_older_id():
    word = SimulatedWord(200)
    word.directions[1, 0] = 1
    for step in range(60):
        word.directions[0, 1], word.directions[1, 1] = min(step / 40, 0.5), max(1 - step / 40, 0.6)
        word.close_period(20, 20)
    assert [(event["sense"], event["merged_sense"]) for event in word.events if event["kind"] == "merged"] == [(0, 1)]


def test_each_frequency_event_is_reported_once():
    state = WordState()
    counts = [0, 0, 0, 20, 22, 18, 21, 120, 130, 125, 0, 0, 0, 40]
    events = [
        detect_frequency_event(state, FrequencyCounts(str(index), n, n, 1000, 10**6), 1e-5)
        for index, n in enumerate(counts)
    ]
    kinds_by_index = {index: event["kind"] for index, event in enumerate(events) if event}
    assert kinds_by_index == {3: "appeared", 7: "surge", 10: "vanished", 13: "appeared"}


def test_repetition_in_one_document_is_no_surge():
    state = WordState()
    history = [*[FrequencyCounts("p", 20, 20, 1000, 10**6)] * 4, FrequencyCounts("p", 500, 21, 1000, 10**6)]
    assert [detect_frequency_event(state, counts, 0.01) for counts in history] == [None] * 5


def test_joint_shift_requires_a_majority_of_at_least_three_words():
    changed, unchanged = (
        {"alert": False, "p_value": 0.001, "change": 0.03},
        {"alert": False, "p_value": 0.4, "change": 0},
    )
    periods = ([changed, changed, unchanged], [changed, unchanged, unchanged], [changed, changed])
    assert [detect_joint_shift(rows, 0.04) for rows in periods] == [True, False, None]


@pytest.mark.parametrize(("has_surge", "expected_kinds"), [(True, ["surge"]), (False, ["lost_sense"])])
def test_surge_of_other_senses_causes_no_lost_sense_event(has_surge, expected_kinds):
    word = create_stable_word(32, 8, n_tokens=10**6, n_documents=10**4)
    for _ in range(4):
        word.close_period(40, n_tokens=10**4 if has_surge else 10**6, n_documents=100 if has_surge else 10**4)
    assert [kind for kind in word.event_kinds if kind not in ("shift", "sense_surge")] == expected_kinds
    assert [event["alert"] for event in word.events if event["kind"] in expected_kinds] == [False]


def test_recurring_boilerplate_causes_no_new_sense_event():
    word = create_stable_word(10, n_periods=14, n_words=1)
    for _ in range(9):
        word.close_period(10, 1, text=lambda _, sense: sense and "all rights reserved")
    assert "new_sense" not in word.event_kinds


def test_single_document_causes_no_revived_event():
    word = create_stable_word(25, 15)
    for _ in range(4):
        word.close_period(40)
    word.close_period(0, 12, document=lambda *_: "long")
    assert word.event_kinds[-1] == "lost_sense"


def test_period_with_few_documents_is_not_pooled_with_a_large_one():
    def assign_document(index, _):
        return f"d{index % 9}"

    word = create_stable_word(200)
    assert word.close_period(0, 36, document=assign_document)["change"] > 0.5
    word.close_period(0, 200)
    assert word.close_period(0, 36, document=assign_document)["change"] < 0.02


def test_lost_sense_is_reported_without_pruning():
    word = SimulatedWord(max_idle=None)
    for counts in [(25, 15)] * 3 + [(40,)] * 3:
        word.close_period(*counts)
    assert word.event_kinds[-1] == "lost_sense"
