"""Matching senses to a dictionary, and training sentence encoders."""

import json

import numpy as np
import pytest
import torch
from corpus import MONEY, RIVER, find_main_sense, generate_month, write_jsonl
from serving import run_cli, serve_store

from stream_lscd import LscdError, Tracker
from stream_lscd.clustering.definitions import match_definitions
from stream_lscd.domain.thresholds import HEAD_THRESHOLDS
from stream_lscd.models.sentences import SentenceEncoder
from stream_lscd.training.sentences import METHODS, Recipe, train_sentences

DICTIONARY_LINES = [
    "Word,Definition,Example",
    "bank,a firm that keeps and lends money,She took a loan from the bank.",
    "bank,the land along the side of a river,They walked along the river bank.",
]


def get_definition(tracker, keyword):
    """Return the definition of the sense whose usages contain `keyword`."""
    return {row["sense"]: row["definition"] for row in tracker.senses()}[find_main_sense(tracker, keyword)]


def test_define_matches_later_senses_and_flags_missing_definitions(tmp_path):
    tracker = Tracker(tmp_path / "state", targets="bank,garden", sed="off")
    tracker.run(generate_month(1, money=15), close=True)
    path = tmp_path / "dictionary.csv"
    path.write_text("\n".join(DICTIONARY_LINES))
    assert tracker.define(path) == ["garden"]
    tracker.run(generate_month(2, money=15, river=15), close=True)
    assert "lends" in get_definition(tracker, "loan")["text"]
    assert "river" in get_definition(tracker, "muddy")["text"]
    assert not get_definition(tracker, "muddy")["is_missing"]

    path.write_text("\n".join(DICTIONARY_LINES[:2]))
    assert "no close definition" in run_cli("define", path, "--state", tracker.state).stdout
    assert get_definition(tracker, "muddy")["is_missing"] and not get_definition(tracker, "loan")["is_missing"]
    with serve_store(tracker.state) as http_get:
        page = http_get("word", name="bank").text
    assert "keeps and lends money" in page and "No close definition" in page

    path.write_text("word,definition\nzebra,a horse")
    with pytest.raises(LscdError, match="none of the store's words"):
        tracker.define(path)


@pytest.mark.parametrize(
    ("centroid", "tag_counts", "expected_index"), [((1, 0.95), [], 0), ((1, 0.95), [0, 20], 1), ((1, 0.5), [0, 20], 0)]
)
def test_common_entry_wins_only_near_tie(centroid, tag_counts, expected_index):
    [match] = match_definitions(np.array([centroid]), [50], np.eye(2), tag_counts, HEAD_THRESHOLDS)
    assert match.entry_index == expected_index


@pytest.mark.parametrize(("usage_count", "is_missing"), [(3, False), (100, True)])
def test_missing_flag_allows_for_noise_of_small_sense(usage_count, is_missing):
    [match] = match_definitions(np.array([[0.65, 0.76]]), [usage_count], np.eye(2)[:1], [], HEAD_THRESHOLDS)
    assert match.is_missing is is_missing


@pytest.mark.parametrize(("other_centroid", "is_missing"), [((0, 1), False), ((1, 0), True)])
def test_sense_is_missing_if_its_entry_fits_another_sense_better(other_centroid, is_missing):
    centroids = np.array([(0.8, 0.6), other_centroid])
    assert match_definitions(centroids, [100, 100], np.eye(2)[:1], [], HEAD_THRESHOLDS)[0].is_missing is is_missing


@pytest.fixture(scope="module")
def training_data(tmp_path_factory):
    """NLI files whose pairs agree if they share a topic, and a WordNet that defines each topic's word."""
    directory, rng = tmp_path_factory.mktemp("training_data"), np.random.default_rng(0)

    def generate_text(topic_index):
        return " ".join(rng.choice((RIVER, MONEY)[topic_index], 3))

    pairs = [
        {"premise": generate_text(first), "hypothesis": generate_text(second), "label": str(first == second)}
        for first, second in rng.integers(2, size=(600, 2))
    ]
    for part_of_speech in ("verb", "adj", "adv"):
        (directory / f"data.{part_of_speech}").touch()
    synset_lines = [f"{index:08} | {generate_text(index % 2)}\n" for index in range(600)]
    sense_lines = [f"{('river', 'money')[index % 2]}%1:{index} {index:08}\n" for index in range(600)]
    (directory / "data.noun").write_text("".join(synset_lines))
    (directory / "index.sense").write_text("".join(sense_lines))
    return [write_jsonl(directory / "nli.jsonl", pairs)], directory


def compute_topic_distance(encoder):
    vectors = torch.from_numpy(encoder.encode_sentences([*RIVER, *MONEY]))
    river_vectors, money_vectors = torch.nn.functional.normalize(vectors - vectors.mean(0)).split(len(RIVER))
    return float((river_vectors.mean(0) - money_vectors.mean(0)).norm())


@pytest.mark.parametrize("method", METHODS)
def test_train_sentences_separates_topics_and_round_trips(training_data, tiny_model, tmp_path, method):
    untuned, tuned = (
        train_sentences(Recipe(method, tiny_model, learning_rate=rate), *training_data) for rate in (0, 2e-3)
    )
    assert compute_topic_distance(tuned) > 1.5 * compute_topic_distance(untuned)
    embeddings = [encoder.members[0].model.get_input_embeddings().weight for encoder in (untuned, tuned)]
    assert torch.equal(*embeddings) == (method == "defsent")

    tuned.save_directory(tmp_path)
    sentences = ["river mud", "cash"]
    vectors = SentenceEncoder.from_directory(tmp_path).encode_sentences(sentences)
    assert vectors.shape == (2, 128 if method == "concat" else 64)
    assert np.allclose(vectors, tuned.encode_sentences(sentences))


def test_train_sentences_cli_validates_options_and_saves_model(training_data, tiny_model, tmp_path):
    _, wordnet_directory = training_data
    command = ["train", "sentences", "-o", tmp_path / "out", "--model", tiny_model, "--wordnet", wordnet_directory]
    assert "needs --nli" in run_cli(*command).stderr
    assert run_cli(*command, "--method", "defsent", "--pooling", "max", "--max-examples", 32).returncode == 0
    assert json.loads((tmp_path / "out/sentences.json").read_text())["pooling"] == "max"
