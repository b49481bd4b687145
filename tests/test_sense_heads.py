import random
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from conftest import save_tiny_model
from corpus import MONEY, RIVER, generate_records, generate_sentence, write_jsonl
from sklearn.metrics import adjusted_rand_score

import stream_lscd
from stream_lscd import LscdError, Tracker
from stream_lscd.domain.settings import ENGLISH_MASKED_LM, ENGLISH_MODEL, MULTILINGUAL_MODEL, Settings
from stream_lscd.domain.usage import Usage, parse_bracketed_usage
from stream_lscd.domain.word_classes import WORD_CLASSES, get_class_probabilities
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.specs import ModelSpec
from stream_lscd.sources.lexicons.wordnet import WordNet
from stream_lscd.training.augmentation import find_names
from stream_lscd.training.corpora import LabelledUsage, read_semcor_usages, read_wordnet_usages
from stream_lscd.training.head_inputs import compute_head_inputs
from stream_lscd.training.sense_head import train_head

HEADS_DIRECTORY = Path(stream_lscd.__file__).parent / "models/heads"
TEXTS_BY_TOPIC = {
    "river": [
        "We sat on the bank of the river and fished.",
        "The stream had burst its banks after the storm.",
        "Willows grow along the muddy bank.",
        "He swam across and climbed the far bank.",
        "The village lies on the left bank of the Rhine.",
    ],
    "money": [
        "The bank refused him a loan.",
        "Several banks failed in the crisis.",
        "She opened an account at the bank.",
        "The central bank raised interest rates.",
        "Regulators fined the bank for fraud.",
    ],
}


def generate_labelled_records(count, seed):
    """The sense depends on the preceding word and not on the topic, so a general head cannot predict it."""
    rng = random.Random(seed)
    for index in range(count):
        sense = index % 2
        text = generate_sentence(rng, ("my bank", "your bank")[sense], rng.choice((RIVER, MONEY)))
        span = {"word": "bank", "start": text.index("bank"), "end": text.index("bank") + len("bank")}
        yield {"id": sense, "time": "2020-01-01", "text": text, "sense": sense} | span


def test_default_model_in_local_directory_uses_bundled_head(create_tracker):
    tracker = create_tracker(model=locate_model(Settings.model).directory)
    tracker.run(generate_records(1))
    assert tracker.status()["model"]["head"] == "all-mpnet-base-v2.safetensors"


def test_default_model_uses_bundled_head_and_separates_senses(create_tracker):
    tracker = create_tracker(model=None, targets="bank")
    examples = [(topic, text) for topic, texts in TEXTS_BY_TOPIC.items() for text in texts]
    records = [
        {"id": f"{topic} {day}", "time": f"2020-01-{day:02}", "text": text}
        for day, (topic, text) in enumerate(examples, 1)
    ]
    tracker.run(records, close=True)
    assert tracker.status()["model"]["head"] == "all-mpnet-base-v2.safetensors"
    usages = list(tracker.usages())
    assert len(usages) == len(records)
    topics = [usage["id"].split()[0] for usage in usages]
    assert adjusted_rand_score(topics, [usage["sense"] for usage in usages]) == 1
    river = next(sense for sense in tracker.senses() if sense["earliest_sampled_usage"]["id"] == "river 1")
    quotations = {quotation["text"] for quotation in river["quotations"]}
    assert quotations and quotations < set(TEXTS_BY_TOPIC["river"])
    assert river["periods"][0]["per_million"] == pytest.approx(tracker.scores()[0]["per_million"] / 2)


@pytest.mark.parametrize("model", [ENGLISH_MODEL, MULTILINGUAL_MODEL])
def test_default_heads_predict_word_classes(create_tracker, model):
    expected_classes = {
        "We sat on the [bank] of the river.": "noun",
        "Pilots must [bank] the aircraft gently before they land.": "verb",
        "Senator Robert [Banks] of Ohio spoke for an hour.": "name",
    }
    tracker = create_tracker(model=model, targets=None, sed="off")
    usages = map(parse_bracketed_usage, expected_classes)
    records = [
        {"id": index, "time": "2020-01-01", "word": "bank"} | usage._asdict() for index, usage in enumerate(usages)
    ]
    tracker.run(records, close=True)
    vectors = np.array([row["vector"] for row in sorted(tracker.usages(vectors=True), key=itemgetter("id"))])
    assert tracker.status()["model"]["thresholds"]["has_word_classes"]
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-3)
    assert [WORD_CLASSES[index] for index in get_class_probabilities(vectors).argmax(1)] == [*expected_classes.values()]


def test_rebuild_adopts_default_encoder_and_its_masked_lm(tmp_path, create_tracker):
    tracker = create_tracker(model=ENGLISH_MASKED_LM, targets="bank", sed_usages=2)
    tracker.run([record for record in generate_records(2) if "bank" in record["text"]], close=True)
    old_model = tracker.status()["model"]
    assert old_model["head"] == "bert-base-uncased.safetensors" and not old_model["thresholds"]["has_word_classes"]
    rebuilt = Tracker(tmp_path / "rebuilt", model=ENGLISH_MODEL)
    rebuilt.rebuild(tracker.state)
    model = rebuilt.status()["model"]
    assert (model["head"], model["sed_name"]) == ("all-mpnet-base-v2.safetensors", ENGLISH_MASKED_LM)
    assert rebuilt.scores()[-1]["sed"] is not None


def test_head_file_selects_its_model(create_tracker):
    tracker = create_tracker(model=None, head=HEADS_DIRECTORY / "bert-base-uncased.safetensors", sed="off")
    tracker.run(generate_records(1))
    assert tracker.status()["model"]["name"] == ENGLISH_MASKED_LM


def test_training_inputs_equal_inference_states(tiny_model):
    transformer = load_transformer(ModelSpec(tiny_model, precision="fp32"), "cpu")
    text = "the bank of the river has a loan"
    usages = [Usage(text, 4, 8), Usage("a long loan", 7, 11), Usage(text, 16, 21)]
    [expected] = transformer.compute_sample_states([transformer.tokenizer.create_windows(usages)], [2, 4], [3])
    np.testing.assert_allclose(compute_head_inputs(transformer, usages, [2, 4], [3]), expected, atol=5e-3)


def test_names_are_capitalized_words_inside_lowercase_text():
    sentences = ("Hill and I met old Mr Hill on the [road]", "up the [hill]", "The [Road] Up The Hill", "der [Hügel]")
    examples = [LabelledUsage(parse_bracketed_usage(sentence), "word", "sense") for sentence in sentences]
    assert [(name.usage.start, name.word, name.word_class) for name in find_names(examples)] == [(22, "hill", "name")]


def test_bundled_heads_are_small_and_include_multilingual_model():
    head_paths = list(HEADS_DIRECTORY.glob("*.safetensors"))
    assert sum(path.stat().st_size for path in head_paths) < 25e6
    assert Settings.from_options({"language": "de"}).model == MULTILINGUAL_MODEL
    assert MULTILINGUAL_MODEL.split("/")[1] in [path.stem for path in head_paths]


def test_custom_head_improves_senses_and_is_copied_into_store(tmp_path, create_tracker):
    head_path = tmp_path / "custom.safetensors"
    train_head(head_path, {}, [write_jsonl(tmp_path / "labels.jsonl", generate_labelled_records(200, 0))])
    with pytest.raises(LscdError, match="was trained for --model"):
        create_tracker(head=head_path).run(generate_records(1))

    def close_and_score_senses(tracker):
        tracker.run(close=True)
        usages = list(tracker.usages())
        assert len(usages) == 100
        return adjusted_rand_score([usage["id"] for usage in usages], [usage["sense"] for usage in usages])

    custom_tracker = create_tracker(model=None, head=head_path, sed="off")
    default_tracker = create_tracker(model=None, sed="off")
    for tracker in (custom_tracker, default_tracker):
        tracker.run(generate_labelled_records(100, 1))
    head_path.unlink()
    assert close_and_score_senses(custom_tracker) > close_and_score_senses(default_tracker) + 0.5


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"sense": 0}, "two senses"), ({"end": 999}, "line 1"), ({"word": "other_nn"}, "are 0 usable")],
)
def test_train_head_rejects_unusable_labels(tmp_path, tiny_model, overrides, message):
    records = [record | overrides for record in generate_labelled_records(200, 0)]
    label_path = write_jsonl(tmp_path / "labels.jsonl", records)
    with pytest.raises(LscdError, match=message):
        train_head(tmp_path / "head", {"model": tiny_model}, [label_path], excluded_words=["other"])


def test_wordnet_supplies_definitions_examples_and_semcor_senses(tmp_path):
    (tmp_path / "index.sense").write_text("bank%1:17:01:: 00000001 1 2\nbank%1:14:00:: 00000002 2 1\n")
    for part_of_speech in ("verb", "adj", "adv"):
        (tmp_path / f"data.{part_of_speech}").touch()
    (tmp_path / "data.noun").write_text('00000001 17 n | a slope; "steep banks"; "a shore"\n00000002 14 n | a lender\n')
    wordnet = WordNet(tmp_path)
    assert [(*example.usage, example.category) for example in read_wordnet_usages(wordnet)] == [
        ("bank: a slope", 0, 4, "17"),
        ("steep banks", 6, 11, "17"),
        ("bank: a lender", 0, 4, "14"),
    ]
    record = {"text": "A bank", "tags": [[2, 6, "bank%1:14:00::"], [0, 1, "a%1:23:00::"]]}
    semcor_path = write_jsonl(tmp_path / "semcor.jsonl", [record])
    assert [example.sense for example in read_semcor_usages(semcor_path, wordnet)] == ["noun00000002"]


def test_thresholds_are_calibrated_per_model_without_head(tmp_path, create_tracker):
    radii = []
    for scale in (0.05, 0.2):
        model_directory = save_tiny_model(tmp_path / str(scale), initializer_range=scale)
        tracker = create_tracker(model=model_directory, sed="off")
        tracker.run(generate_records(1), close=True)
        radii.append(tracker.status()["model"]["thresholds"]["sense_radius"])
    assert max(radii) > 1.3 * min(radii)


def test_model_with_target_marks_uses_sequence_pooling(tmp_path, create_tracker):
    directory = save_tiny_model(tmp_path / "model", transformers.XLMRobertaModel, marks=["<t>", "</t>"])
    tracker = create_tracker(
        model=directory, targets="bank", precision="fp32", replacements={"bank": ["shore"]}, sed_usages=2
    )
    tracker.run(generate_records(2), close=True)
    usage = next(tracker.usages(vectors=True))
    text, start, end = usage["text"], usage["start"], usage["end"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    ids = tokenizer(f"{text[:start]}<t>{text[start:end]}</t>{text[end:]}", return_tensors="pt").input_ids
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(directory)(ids).last_hidden_state[0].mean(0)
    np.testing.assert_allclose(usage["vector"], expected, atol=1e-4)
    assert tracker.scores()[-1]["sed"] > 0
