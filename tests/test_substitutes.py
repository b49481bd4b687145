"""Generating and scoring lexical substitutes, and tuning a model for them."""

import json
import random

import pytest
import transformers
from corpus import FILLER, MONEY, RIVER, find_main_sense, generate_month, generate_records, write_jsonl
from serving import run_cli, serve_store

from stream_lscd import LscdError, Tracker
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.substitutes import SubstituteGenerator
from stream_lscd.scoring.substitution import compute_substitution_score
from stream_lscd.training.substitutes import Recipe, train_substitutes


def test_substitution_score_is_mean_pairwise_jaccard_distance():
    score = compute_substitution_score(["ab", "abc"], ["ad", "de"])
    assert score["substitution"] == pytest.approx((2 / 3 + 1 + 3 / 4 + 1) / 4)
    assert score["excess"] == pytest.approx(score["substitution"] - (1 / 3 + 2 / 3) / 2)
    assert (score["rising"], score["falling"]) == (["d", "e"], ["b", "a", "c"])


def test_substitutes_reflect_sense_change_in_every_interface(tmp_path):
    tracker = Tracker(tmp_path / "state", targets="bank", sed="off")
    tracker.run(generate_month(1, river=16) + generate_month(2, river=16), close=True)
    earlier_rows = tracker.find_substitutes()
    tracker.run(generate_month(3, money=16), close=True)
    assert tracker.substitutes() == earlier_rows

    rows = json.loads(run_cli("substitutes", "bank", "--state", tracker.state, "--format", "json").stdout)
    assert rows[:2] == earlier_rows and [row["status"] for row in rows] == ["first", "ok", "ok"]
    assert abs(rows[1]["excess"]) < 0.05 and rows[2]["excess"] > 0.2
    words_by_period = [[substitute["word"] for substitute in row["substitutes"]] for row in rows]
    assert "shore" in words_by_period[0] and "savings" in rows[2]["rising"]
    assert [word for words in words_by_period for word in words if "bank" in word] == []
    with serve_store(tracker.state) as http_get:
        assert http_get("api/substitutes").json()["items"] == rows
        assert ", ".join(rows[2]["rising"][:4]) in http_get("word", name="bank").text

    tracker.ignore_sense("bank", find_main_sense(tracker, "loan"))
    assert tracker.substitutes()[2]["n"] < rows[2]["n"]


def test_find_substitutes_pools_small_periods_and_regenerates_for_new_options(create_tracker, tmp_path):
    tracker = create_tracker(sed="off")
    records = generate_records(month_count=4, records_per_month=6)
    tracker.run(write_jsonl(tmp_path / "news.jsonl", records), close=True)
    # "n" excludes the usages with too few substitutes.
    rows = tracker.find_substitutes("bank")
    assert {row["period"]: 8 < row["n"] <= 12 for row in rows} == {"2020-02": True, "2020-04": True}
    assert [6 < row["n"] <= 8 for row in tracker.find_substitutes("bank", usages=8)] == [True, True]
    with pytest.raises(LscdError, match="no model weights"):
        tracker.find_substitutes("bank", model=tmp_path)
    assert [row["n"] > 8 for row in tracker.find_substitutes()] == [False, False, True, True]
    tracker.redo_words("bank")
    assert {row["word"] for row in tracker.substitutes()} == {"garden"}


def save_generative_model(directory, tiny_model, model_type):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model, eos_token="[SEP]")
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": tokenizer.eos_token_id}
    transformers.set_seed(0)
    if model_type == "causal":
        config = transformers.GPT2Config(n_embd=64, n_layer=2, n_head=4, initializer_range=0.1, **tokens)
        model = transformers.GPT2LMHeadModel(config)
    else:
        sizes = {"d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 4}
        config = transformers.T5Config(decoder_start_token_id=0, **sizes, **tokens)
        model = transformers.T5ForConditionalGeneration(config)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def count_correct_substitutes(model, expected_by_word):
    """Return, for each word, how many of the model's top three substitutes are expected."""
    generator, counts = SubstituteGenerator(locate_model(str(model))), []
    for word, expected in expected_by_word.items():
        usage = parse_bracketed_usage(f"The old [{word}] near a town.")
        (substitutes,) = generator.generate_substitutes([usage], [word])
        counts.append(len(set(substitutes[:3]) & set(expected)))
    return counts


@pytest.mark.parametrize("model_type", ["masked", "causal", "seq2seq"])
def test_train_substitutes_learns_substitutes_of_each_word(tmp_path, tiny_model, model_type):
    base_model = tiny_model
    if model_type != "masked":
        base_model = save_generative_model(tmp_path / "base", tiny_model, model_type)
    rng, expected_by_word = random.Random(0), {"bank": MONEY[:8], "garden": RIVER[:8]}
    examples = [
        {"text": f"The {rng.choice(FILLER)} [{word}] near a town.", "substitutes": "; ".join(substitutes)}
        for word, substitutes in list(expected_by_word.items()) * 400
    ]
    path = write_jsonl(tmp_path / "examples.jsonl", examples)
    recipe = Recipe(base_model, batch_size=8, learning_rate=1e-2)
    assert train_substitutes(tmp_path / "tuned", [path], recipe) == 800
    assert max(count_correct_substitutes(base_model, expected_by_word)) < 3
    assert count_correct_substitutes(tmp_path / "tuned", expected_by_word) == [3, 3]


def test_train_substitutes_rejects_invalid_examples_without_writing_files(tmp_path, tiny_model):
    path, output_directory = tmp_path / "examples.csv", tmp_path / "out"
    path.write_text("Text,Substitutes\nthe [bank],shore\nthe bank,shore\n")
    process = run_cli("train", "substitutes", path, "-o", output_directory, "--model", tiny_model)
    assert "line 3: Mark one word" in process.stderr
    path.write_text("Text,Substitutes\nthe [bank],zzz\n")
    with pytest.raises(LscdError, match="no usable examples"):
        train_substitutes(output_directory, [path], Recipe(tiny_model))
    assert list(tmp_path.iterdir()) == [path]
