"""Labels, first attestations, and the explanation of an alert."""

import random
import string

import numpy as np
import pytest
from serving import run_cli, serve_store

from stream_lscd import Tracker
from stream_lscd.analysis.sense_classifier import SenseClassifier
from stream_lscd.domain.cluster_summary import ClusterSummary, WordCounts, build_members, describe_summaries
from stream_lscd.domain.collocations import extract_collocations
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.domain.word_classes import CLASS_WEIGHTS, predict_part_of_speech
from stream_lscd.domain.word_state import Cluster, WordState
from stream_lscd.storage.store import open_reader

MAX_USAGES = 40


@pytest.mark.parametrize(
    ("sentence", "language", "expected"),
    [
        ("A Big [Bank] Loan Fails", "en", ["big [bank]", "[bank] loan"]),
        ("Closed, at the [bank] of England", "en", ["…at the [bank]", "[bank] of…", "[bank] of england"]),
        ("The [bank] and the", "en", []),
        ("People’s [banks]: a history", "en", ["people's [banks]"]),
        ("Auf grüner [Bank]", "de", ["grüner [bank]"]),
        ("他去中国[银行]存款了", "zh", ["中国[银行]", "[银行]存款"]),
    ],
)
def test_collocations_end_at_first_content_word_or_punctuation(sentence, language, expected):
    assert extract_collocations(parse_bracketed_usage(sentence), language) == expected


def describe_sentences(*senses):
    summaries = {}
    for sense_id, sentences in enumerate(senses):
        usages = [StoredUsage(0, "", str(i), "", parse_bracketed_usage(text)) for i, text in enumerate(sentences)]
        counts = WordCounts.from_members(build_members(usages, "en", n_checked=0))
        summaries[sense_id] = ClusterSummary(counts.n_documents, word_counts=counts.select_most_frequent())
    return describe_summaries(summaries)


def test_label_ranks_adjacent_words_first_and_omits_shared_and_repeated_ones():
    money, river = describe_sentences(
        ["Fraud, at the old [bank]."] * 8 + ["Fraud: [bank] loans"] * 6 + ["[bank] loan"] * 4,
        ["Mud, on the old [bank]."] * 9 + ["river [bank]"] * 9,
    ).values()
    assert (money["label"], river["label"]) == ("bank loans, fraud", "river bank, mud")
    assert (money["collocations"], money["keywords"]) == (["bank loans", "bank loan"], ["fraud", "loans", "loan"])


def test_part_of_speech_is_most_probable_class_other_than_name():
    assert predict_part_of_speech(7 * CLASS_WEIGHTS * np.array([0.5, 0.1, 0.3, 0.1, 0])) == "verb"


def test_classifier_margin_is_zero_between_senses_but_not_between_manually_merged_ones():
    state = WordState()
    for vector in np.eye(3):
        state.create_sense(vector).pruned = Cluster(-1, vector, count=1)
    state.senses[2].merged_into = 1
    senses, margins, _ = SenseClassifier(state).classify_vectors(np.array([[1, 0, 0], [1, 1, 0], [0, 0.99, 1]]))
    assert senses.tolist() == [0, 0, 1]
    assert margins == pytest.approx([1, 0, 0.71], abs=0.01)


def create_record(rng, time, topic, phrase="bank", **fields):
    context = " ".join([topic] * 9)
    names = " ".join("".join(rng.choices(string.ascii_lowercase, k=3)) for _ in range(3))
    return {"time": time, "text": f"{context}, {phrase}, {context} {names}"} | fields


@pytest.fixture(scope="module")
def tracker(tmp_path_factory, tiny_model):
    """The money sense is common from March. January has three earlier usages of it, all outside the sample."""
    rng = random.Random(0)
    records = [
        create_record(rng, f"2020-{month:02}-{index % 20 + 8:02}", *arguments)
        for month in range(1, 6)
        for index in range(200 if month == 1 else MAX_USAGES)
        for arguments in [("money", "credit bank") if month > 2 and index % 4 else ("water", "river bank")]
    ]

    def create_unsampled_record(day, phrase, name):
        """The sample has the smallest keys, so the largest of many keys is outside it."""
        candidates = [create_record(rng, f"2020-01-0{day}", "money", phrase, id=name) for _ in range(20)]
        return max(candidates, key=lambda record: compute_key(record["text"], phrase))

    def compute_key(text, phrase):
        return parse_bracketed_usage(text.replace(phrase, f"{phrase[:-4]}[{phrase[-4:]}]")).compute_key("bank")

    records += [
        create_unsampled_record(1, "credit Bank", "name"),
        create_unsampled_record(2, "money bank", "without collocation"),
        create_unsampled_record(3, "credit bank", "with collocation"),
    ]
    tracker = Tracker(tmp_path_factory.mktemp("state"), targets="bank", model=tiny_model, max_usages=MAX_USAGES)
    tracker.run(records, close=True)
    return tracker


def get_money_sense(tracker, **options):
    (sense_id,) = {usage["sense"] for usage in tracker.usages(period="2020-04") if "credit" in usage["text"]}
    return next(row for row in tracker.senses(**options) if row["sense"] == sense_id)


def test_first_attestation_is_found_outside_sample_and_is_not_a_name(tracker):
    sense = get_money_sense(tracker)
    assert sense["earliest_sampled_usage"]["period"] == "2020-03"
    assert sense["first_attestation"]["id"] == "with collocation"
    assert get_money_sense(tracker, all_usages=True)["first_attestation"]["id"] == "without collocation"
    assert sense["part_of_speech"] is None


def test_first_attestation_and_earliest_similar_usage_skip_ambiguous_early_usage(create_tracker):
    rng = random.Random(0)
    records = [
        create_record(rng, f"2020-{month:02}-{index % 20 + 8:02}", "money" if month > 2 and index % 4 else "water")
        for month in range(1, 6)
        for index in range(MAX_USAGES)
    ]
    stray = create_record(rng, "2020-01-01", "money", id="stray")
    stray["text"] = stray["text"].replace("money", "water", 8)
    tracker = create_tracker(targets="bank", sed="off")
    tracker.run([stray, *records], close=True)
    with open_reader(tracker.state) as store:
        classifier = SenseClassifier(store.word_states.get_state("bank"))
    [vector] = [usage["vector"] for usage in tracker.usages(vectors=True) if usage["id"] == "stray"]
    [nearest_id], [margin], _ = classifier.classify_vectors(np.array([vector]))
    [sense] = [row for row in tracker.senses() if row["sense"] == nearest_id]
    assert "money" in sense["label"] and margin < 0.2
    assert sense["first_attestation"]["period"] == "2020-03"
    query = create_record(rng, "", "money", "[bank]")["text"].replace("money", "water", 4)
    rows = tracker.similar(query, count=200)
    assert min(row["period"] for row in rows if row["kind"] == "earliest") == "2020-03"


def test_alert_is_explained_by_label_and_shares_of_its_sense(tracker):
    [event] = [event for event in tracker.events() if event["alert"]]
    assert event["label"].startswith("credit bank")
    evidence = "0% to 75% of usages"
    assert f'new sense "{event["label"]}": {evidence}' in run_cli("scores", "--state", tracker.state).stdout
    with serve_store(tracker.state) as http_get:
        for path in ("", "alerts.atom"):
            assert event["label"] in (text := http_get(path).text) and evidence in text
        assert "First attested 2020-01-03" in http_get("word", name="bank").text


def test_label_starts_with_substitutes_once_they_are_stored(tracker):
    before = get_money_sense(tracker)
    tracker.find_substitutes("bank", usages=10)
    after = get_money_sense(tracker)
    assert before["substitutes"] is None and len(after["substitutes"]) == 5
    assert after["label"].startswith(f"{', '.join(after['substitutes'][:2])}: credit bank")
