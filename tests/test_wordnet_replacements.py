"""Replacements by class, and the layer analysis, on a minimal WordNet."""

import csv
import io

import pytest
import torch
from corpus import generate_records
from serving import run_cli
from transformers import AutoModel, AutoTokenizer

from stream_lscd import LscdError, Tracker
from stream_lscd.analysis.layers import BASELINE_CLASS, ReplacementPair, compute_layer_distances
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.models.model_set import load_models
from stream_lscd.models.specs import EncoderSpec, ModelSpec

SYNSETS = {
    "noun": [
        '02 bank 0 shore 0 002 @ 00000001 n 0000 ! 00000002 n 0201 | land; "we sat on a bank and shore"',
        "01 river_side 0 000 | a side",
        "02 flood 0 water 0 000 | a rise",
        *["03 mud 0 boat 0 cash 0 000 | things"] * 3,
    ],
    "verb": ["02 bank 0 trust 0 000 | to rely"],
    "adj": ['01 old(a) 0 001 ! 00000001 a 0101 | aged; "a very old and great town"', "01 new 0 000 | young"],
    "adv": [],
}


@pytest.fixture(scope="module")
def wordnet_directory(tmp_path_factory):
    directory, index_lines = tmp_path_factory.mktemp("wordnet"), []
    for type_code, (part_of_speech, synsets) in enumerate(SYNSETS.items(), 1):
        (directory / f"data.{part_of_speech}").write_text(
            "".join(f"{offset:08} 00 x {synset}\n" for offset, synset in enumerate(synsets))
        )
        for offset, (word_count, *fields) in enumerate(map(str.split, synsets)):
            lemmas = [word.partition("(")[0] for word in fields[: 2 * int(word_count) : 2]]
            index_lines += [f"{lemma}%{type_code}:00:{offset} {offset:08}\n" for lemma in lemmas]
    (directory / "index.sense").write_text("".join(index_lines))
    return directory


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ("synonym", {"bank": ["shore", "trust"], "bank_nn": ["shore"], "zebra": []}),
        ("antonym", {"bank": [], "shore": ["flood"], "old": ["new"]}),
        ("hypernym, random", {"mud": ["boat", "cash"]}),
    ],
)
def test_replacements_follow_lexical_pointers_and_part_of_speech_tags(wordnet_directory, classes, expected):
    assert Tracker(targets=",".join(expected)).replacements(wordnet_directory, classes) == expected


def test_unknown_replacement_class_is_rejected(wordnet_directory):
    with pytest.raises(LscdError, match="choose from"):
        Tracker(targets="bank").replacements(wordnet_directory, "meronym")


def test_run_accepts_output_of_replacements_command(wordnet_directory, create_tracker, tmp_path):
    list_path = tmp_path / "lists.txt"
    list_path.write_text(run_cli("replacements", wordnet_directory, "--targets", "bank,garden").stdout)
    tracker = create_tracker(replacements=list_path)
    tracker.run(generate_records(2), close=True)
    entries_by_direction = tracker.scores("bank")[1]["replacements"]
    words = {entry["word"] for entries in entries_by_direction.values() for entry in entries}
    assert words == {"river side", "shore", "trust"}


def test_layers_command_prints_each_class_and_writes_plot(wordnet_directory, tiny_model, tmp_path):
    command = ("layers", wordnet_directory, "--model", tiny_model, "--format", "csv", "-o")
    assert "must end in" in run_cli(*command, tmp_path / "plot.doc").stderr
    rows = list(csv.DictReader(io.StringIO(run_cli(*command, tmp_path / "plot.svg").stdout)))
    assert (tmp_path / "plot.svg").stat().st_size
    assert {row["class"] for row in rows} == {"synonym", "antonym", "random"}


def test_layer_distances_are_normalized_by_random_word_distance(tiny_model):
    tokenizer, model = AutoTokenizer.from_pretrained(tiny_model), AutoModel.from_pretrained(tiny_model)

    def compute_target_states(word):
        output = model(**tokenizer(f"the {word} near a town", return_tensors="pt"), output_hidden_states=True)
        return torch.cat(output.hidden_states[1:])[:, 2].detach()

    def compute_distances(word):
        return 1 - torch.cosine_similarity(compute_target_states("bank"), compute_target_states(word))

    usage = parse_bracketed_usage("the [bank] near a town")
    pairs = [
        ReplacementPair("noun", "synonym", usage, usage.replace_target("shore")),
        ReplacementPair("noun", BASELINE_CLASS, usage, usage.replace_target("cash")),
    ]
    rows = compute_layer_distances(load_models(EncoderSpec(ModelSpec(tiny_model, precision="fp32"))), pairs)
    expected = compute_distances("shore") / compute_distances("cash")
    assert [row["normalised"] for row in rows] == pytest.approx(expected.tolist(), rel=1e-3)
