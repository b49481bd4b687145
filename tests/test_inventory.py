"""Splits, merges, sub-senses and names."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from simulation import SimulatedWord

from stream_lscd.clustering.linkage import agglomerate_points
from stream_lscd.clustering.names import estimate_name_probabilities
from stream_lscd.domain.cluster_summary import Member
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.domain.word_classes import CLASS_WEIGHTS


def get_descriptions(word):
    return {
        sense_id: description for sense_id, merged_into, _, description in word.result.senses if merged_into is None
    }


def create_word_with_subsenses(*counts_by_period):
    """True senses 1 and 2 are close enough to be one sense. A high preference keeps their clusters apart."""
    word = SimulatedWord(200, thresholds={"preference": 0.85})
    word.directions[2] = 0.84 * word.directions[1] + 0.54 * word.directions[2]
    for counts in counts_by_period:
        word.close_period(*counts)
    return word


def test_agglomeration_equals_average_linkage_of_repeated_points():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(40, 3)), rng.integers(1, 5, 40)
    labels = agglomerate_points(squareform(pdist(points)), weights, 1.8).repeat(weights)
    expected = fcluster(linkage(points.repeat(weights, 0), "average"), 1.8, "distance")
    assert 2 < len(set(labels)) < 20
    assert ((labels == labels[:, None]) == (expected == expected[:, None])).all()


def test_related_usages_are_subsenses_of_one_sense():
    word = create_word_with_subsenses(*[(30, 20, 10)] * 3)
    [sense_id] = word.get_sense_ids(1) | word.get_sense_ids(2)
    descriptions = get_descriptions(word)
    subsenses = descriptions.pop(sense_id)["subsenses"]
    assert [(part["keywords"][0], round(part["share"], 1)) for part in subsenses] == [("money", 0.7), ("pilot", 0.3)]
    assert [description["subsenses"] for description in descriptions.values()] == [[]]


def diverge_third_sense(word, counts):
    for step in range(1, 13):
        word.directions[2, 1] = max(0.84 - 0.06 * step, 0.4)
        word.close_period(*counts)


def test_diverging_subsense_splits_off_with_its_past():
    word = create_word_with_subsenses(*[(30, 20, 10)] * 3)
    [old_id], early_clusters = word.get_sense_ids(1), word.result.labels[word.true_senses == 2]
    diverge_third_sense(word, (30, 20, 10))
    assert (word.get_sense_ids(1), word.get_sense_ids(2)) == ({old_id}, {2})
    assert get_descriptions(word)[2]["split_from"] == old_id
    assert (word.state.history[2].senses == 2).sum() == pytest.approx(len(early_clusters), abs=1)
    assert "new_sense" not in word.event_kinds


def test_new_sense_is_not_reported_again_when_it_splits():
    word = create_word_with_subsenses(*[(60,)] * 6, *[(30, 20, 10)] * 2)
    diverge_third_sense(word, (30, 20, 10))
    assert len(word.state.senses) == 3
    assert word.event_kinds == ["new_sense"]


def test_new_sense_that_was_absorbed_in_an_old_one_is_reported_when_it_splits():
    word = create_word_with_subsenses(*[(30, 30)] * 6, *[(30, 20, 10)] * 2)
    assert "new_sense" not in word.event_kinds
    diverge_third_sense(word, (30, 20, 10))
    [event] = [event for event in word.events if event["kind"] == "new_sense"]
    assert ({event["sense"]}, event["onset"][:4]) == (word.get_sense_ids(2), "2006")


def test_edited_sense_does_not_split():
    word = create_word_with_subsenses(*[(30, 20, 10)] * 3)
    for sense in word.state.senses:
        sense.is_edited = True
    earlier_senses = word.state.history[2].senses
    diverge_third_sense(word, (30, 20, 10))
    assert word.state.history[2].senses.tolist() == earlier_senses.tolist()


def test_rare_outliers_form_no_sense():
    word = SimulatedWord()
    for _ in range(6):
        word.close_period(150, 1)
    assert [sense.id for sense in word.state.senses] == [0]


@pytest.mark.parametrize("prefix", ["said Anna [Word]", "[Word] Watch:"])
def test_name_or_heading_raises_no_event(prefix):
    word = SimulatedWord()
    rows = [
        word.close_period(*counts, prefix=lambda _, sense: sense and prefix) for counts in [(40,)] * 4 + [(40, 30)] * 4
    ]
    assert [description["kind"] for description in get_descriptions(word).values()] == ["sense", "name"]
    assert (word.events, any(row["alert"] for row in rows)) == ([], False)


@pytest.mark.parametrize(("prefix", "expected_kinds"), [("said Anna [Word]", ["new_sense"]), ("[Word] Watch:", [])])
def test_lasting_dominant_name_becomes_a_sense_unless_it_is_a_heading(prefix, expected_kinds):
    word = SimulatedWord()
    for counts in [(40,)] * 4 + [(20, 60)] * 2:
        word.close_period(*counts, prefix=lambda _, sense: sense and prefix)
    assert word.events == []
    for counts in [(20, 60), (40, 35)]:
        word.close_period(*counts, prefix=lambda _, sense: sense and prefix)
    assert word.event_kinds == expected_kinds
    assert get_descriptions(word)[1]["kind"] == ("sense" if expected_kinds else "name")


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("They walked along the [Bank] with their friends.", "en", 0.9),
        ("They walked along the [bank] with their friends.", "en", 0),
        ("they walked along the [bank] with their friends", "en", 0.4),
        ("They Walked Along the [Bank] With Their Friends", "en", 0.4),
        ("They walked home. [Banks] were closed until noon.", "en", 0.4),
        ("Sie gingen gestern zur [Bank] und warteten lange.", "de", 0.4),
    ],
)
def test_case_overrides_the_word_class_only_where_it_is_informative(text, language, expected):
    member = Member(StoredUsage(0, "", "", "", parse_bracketed_usage(text)), 1, set())
    vectors = CLASS_WEIGHTS * np.array([[0.4, 0.6, 0, 0, 0]])
    assert estimate_name_probabilities([member], vectors, language, True) == pytest.approx([expected])
