from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import save_tiny_model
from corpus import generate_records

from stream_lscd import LscdError, Tracker
from stream_lscd.domain import settings
from stream_lscd.domain.arrays import compute_cosine_distance
from stream_lscd.domain.usage import Usage
from stream_lscd.models.encoder import TransformerEncoder
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.replacement import TransformerReplacementModel
from stream_lscd.models.specs import ModelSpec
from stream_lscd.models.windows import WindowTokenizer
from stream_lscd.storage.store import open_writer

BERT = ModelSpec("bert-base-uncased", precision="fp32")


def parse_usage(text):
    return Usage(text.replace("[[", "").replace("]]", ""), text.index("[["), text.index("]]") - 2)


USAGES = [
    parse_usage(text)
    for text in (
        "We sat on the [[bank]] of the river and watched the boats drift by.",
        "The [[bank]] refused him a loan.",
        "[[Banks]] collapsed.",
        "İzmir's café owners blamed the [[embankments]]",
        "A fog " + "thick and grey, " * 30 + "rolled in like a [[bank]] of snow " + "and stayed, " * 30,
        "She pressed the [MASK] key, and the [[bank]]'s site went down.",
    )
]
MODEL_CLASSES = {
    "bert": transformers.BertForMaskedLM,
    "roberta": transformers.RobertaForMaskedLM,
    "xlm-roberta": transformers.XLMRobertaForMaskedLM,
    "camembert": transformers.CamembertForMaskedLM,
    "distilbert": transformers.DistilBertForMaskedLM,
    "mpnet": transformers.MPNetForMaskedLM,
    "electra": transformers.ElectraForMaskedLM,
}


def compute_reference_vectors(directory, windows, layers):
    """Run transformers' own forward pass, one window at a time."""
    model, vectors = transformers.AutoModel.from_pretrained(directory).eval(), []
    for window in windows:
        with torch.no_grad():
            states = model(torch.tensor([window.ids]), output_hidden_states=True).hidden_states
        vectors.append(sum(states[layer] for layer in layers)[0, window.start : window.end].mean(0))
    return torch.stack(vectors).numpy()


def compute_distances(transformer, usages, replacements, is_exact=False):
    return TransformerReplacementModel(transformer, is_exact).compute_distances([usages], [replacements])[0]


@pytest.fixture(scope="module")
def bert():
    return load_transformer(BERT, "cpu")


@pytest.fixture(scope="module")
def bert_reference_vectors(bert):
    return compute_reference_vectors(locate_model(BERT.name).directory, bert.tokenizer.create_windows(USAGES), [8])


@pytest.mark.parametrize("architecture", MODEL_CLASSES)
@pytest.mark.parametrize("layers", [(2,), (-4, -3, -2, -1)])
def test_vectors_and_logits_equal_those_of_transformers(tmp_path, architecture, layers):
    directory = save_tiny_model(tmp_path, MODEL_CLASSES[architecture])
    transformer = load_transformer(ModelSpec(directory, layers=layers, precision="fp32"), "cpu")
    windows = transformer.tokenizer.create_windows(USAGES)
    expected = compute_reference_vectors(directory, windows, layers)
    np.testing.assert_allclose(TransformerEncoder(transformer).embed_usages(USAGES), expected, atol=1e-4)

    whole_windows = [window._replace(start=0, end=len(window.ids)) for window in windows]
    for depth in (1, 2):
        context_means = transformer.network.compute_states(windows, [2], [depth])[:, 1]
        np.testing.assert_allclose(
            context_means, compute_reference_vectors(directory, whole_windows, [depth]), atol=1e-4
        )

    # Replacing a word with itself changes no context, so the fast estimate is exact.
    assert compute_distances(transformer, USAGES[:2], ["loan", "bank"])[:, 1] == pytest.approx([0, 0], abs=1e-5)

    masked = [window.replace_target([transformer.mask_token_id]) for window in windows]
    with torch.no_grad():
        model = MODEL_CLASSES[architecture].from_pretrained(directory).eval()
        logits = torch.stack([model(torch.tensor([window.ids])).logits[0, window.start] for window in masked])
        np.testing.assert_allclose(transformer.network.compute_logits(masked), logits, atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-4), ("auto", 0.01)])
def test_each_precision_is_close_to_transformers(bert_reference_vectors, precision, tolerance):
    transformer = load_transformer(replace(BERT, precision=precision))
    vectors = TransformerEncoder(transformer).embed_usages(USAGES)
    assert compute_cosine_distance(vectors, bert_reference_vectors).mean() < tolerance
    assert compute_distances(transformer, USAGES[:1], ["shore", "money"]).argmin() == 0


@pytest.mark.parametrize(("context_size", "max_length"), [(16, 36), (None, 256)])
def test_target_is_located_by_offset_and_never_truncated(context_size, max_length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate_model(BERT.name).directory)
    usages = [*USAGES, parse_usage("word " * 5000 + "[[embankments]] " + "word " * 5000)]
    windows = WindowTokenizer(tokenizer, context_size, 512).create_windows(usages)
    for (text, start, end), window in zip(usages, windows, strict=True):
        assert tokenizer.decode(window.ids[window.start : window.end]) == text[start:end].lower()
        assert tokenizer.mask_token_id not in window.ids
    assert len(windows[-1].ids) == max_length


def test_second_occurrence_gets_its_own_vector(bert):
    text = "The bank lent money to build on the river bank."
    usages = [Usage(text, 4, 8), Usage(text, 42, 46), USAGES[1], USAGES[0]]
    first, second, money, river = TransformerEncoder(bert).embed_usages(usages)
    assert compute_cosine_distance(first, money) < compute_cosine_distance(second, money)
    assert compute_cosine_distance(second, river) < compute_cosine_distance(first, river)


def test_exact_sed_is_distance_to_replaced_sentence(bert):
    replacements = ["moneylender", "credit union"]
    original, *replaced = TransformerEncoder(bert).embed_usages(
        [USAGES[1], *map(USAGES[1].replace_target, replacements)]
    )
    distances = compute_distances(bert, USAGES[1:2], replacements, is_exact=True)
    np.testing.assert_allclose(distances[0], compute_cosine_distance(original, np.stack(replaced)), atol=1e-4)


def test_fast_sed_correlates_with_exact_sed_for_words_of_any_length(bert):
    words = ["bank", "shore", "lender", "moneylender", "credit union", "riverside", "wall", "company"]
    fast, exact = (compute_distances(bert, USAGES, words, is_exact) for is_exact in (False, True))
    assert np.corrcoef(fast.ravel(), exact.ravel())[0, 1] > 0.93
    # Replacing a word with itself changes no context, so that estimate is exact.
    assert fast[0, 0] < 1e-5


def test_candidates_fit_context_and_exclude_target_forms(bert):
    (candidates,) = TransformerReplacementModel(bert).select_candidates([USAGES[:1]], [["bank", "banks"]], 8, "en")
    assert "shore" in candidates
    assert len(set(candidates) - {"bank", "banks"}) == 8


def test_model_without_masked_lm_weights_needs_replacement_list(tmp_path, create_tracker):
    model = save_tiny_model(tmp_path / "model", transformers.BertModel)
    tracker = create_tracker(model=model, replacements={"bank": ["shore", "money lender"]})
    tracker.run(generate_records(2), close=True)
    bank, garden = tracker.scores(period="2020-02")
    assert bank["sed"] > 0
    assert {shift["word"] for shifts in bank["replacements"].values() for shift in shifts} == {"shore", "money lender"}
    assert garden["sed"] is None
    assert "no masked-LM weights" in garden["sed_reason"]


def test_encoder_without_masked_lm_architecture_takes_sed_from_another_model(tmp_path, create_tracker, tiny_model):
    encoder = save_tiny_model(tmp_path / "encoder", transformers.SplinterModel)
    trackers = [create_tracker(model=encoder, sed_model=tiny_model), create_tracker(model=encoder), create_tracker()]
    for tracker in trackers:
        tracker.run(generate_records(2), close=True)
    combined, encoder_only, masked_lm_only = (tracker.scores("bank", "2020-02")[0] for tracker in trackers)
    assert combined["apd"] == encoder_only["apd"] != masked_lm_only["apd"]
    assert combined["sed"] > 0 and encoder_only["sed"] is None
    reopened = Tracker(trackers[0].state)
    reopened.run(generate_records(3)[28:], close=True)
    assert reopened.scores("bank", "2020-03")[0]["sed"] > 0
    assert {row["model"] for row in reopened.find_substitutes("bank", usages=4)} == {tiny_model}


def test_store_that_recorded_only_the_revision_of_its_sed_model_keeps_using_it(tmp_path, create_tracker, tiny_model):
    tracker = create_tracker(model=save_tiny_model(tmp_path / "encoder", transformers.BertModel), sed_model=tiny_model)
    tracker.run(generate_records(2))
    with open_writer(tracker.state) as store:
        # Store format 1 has no "sed_name".
        store.metadata.model = {key: value for key, value in store.metadata.model.items() if key != "sed_name"}
        store.commit_transaction()
    tracker.run(close=True)
    assert tracker.scores("bank", "2020-02")[0]["sed"] > 0


@pytest.fixture
def default_encoder(tmp_path, monkeypatch, tiny_model):
    """A default English model without masked-LM weights, whose masked LM is `tiny_model`."""
    encoder = save_tiny_model(tmp_path / "encoder", transformers.BertModel, num_hidden_layers=5)
    monkeypatch.setattr(settings, "ENGLISH_MODEL", encoder)
    monkeypatch.setitem(settings.MASKED_LM_BY_MODEL, encoder, tiny_model)
    return encoder


def test_layers_and_precision_apply_to_masked_lm_of_default_encoder(create_tracker, default_encoder):
    options = {"layers": "1", "precision": "fp32", "sed_usages": 24}
    trackers = create_tracker(model=None, **options), create_tracker(**options)
    for tracker in trackers:
        tracker.run(generate_records(2), close=True)
    paired, masked_lm_only = (tracker.scores("bank", "2020-02")[0] for tracker in trackers)
    assert paired["apd"] != masked_lm_only["apd"]
    assert paired["sed"] == pytest.approx(masked_lm_only["sed"], rel=1e-6)


def test_widid_preset_replaces_inherited_default_encoder(tmp_path, create_tracker, default_encoder, tiny_model):
    original = create_tracker(model=None, sed="off")
    original.run(generate_records(1), close=True)
    for options, expected in [({}, tiny_model), ({"model": default_encoder}, default_encoder)]:
        rebuilt = Tracker(tmp_path / f"rebuilt{len(options)}", preset="widid", **options)
        rebuilt.rebuild(original.state)
        assert rebuilt.status()["settings"]["model"] == expected


def test_electra_model_produces_positive_sed(tmp_path, create_tracker):
    tracker = create_tracker(model=save_tiny_model(tmp_path / "electra", transformers.ElectraForMaskedLM), sed_usages=3)
    tracker.run(generate_records(2), close=True)
    sed_by_word = {row["word"]: row["sed"] for row in tracker.scores(period="2020-02")}
    assert sed_by_word.keys() == {"bank", "garden"}
    assert min(sed_by_word.values()) > 0


@pytest.mark.parametrize("option", ["model", "sed_model"])
def test_unusable_model_is_reported_and_can_be_replaced(tmp_path, create_tracker, tiny_model, option):
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=8)
    transformers.GPT2Model(config).save_pretrained(tmp_path / "gpt")
    tracker = create_tracker(**{option: tmp_path / "gpt"})
    with pytest.raises(LscdError, match="gpt2 model, not a BERT-like"):
        tracker.run(generate_records(2), close=True)
    assert Tracker(tracker.state, **{option: tiny_model}).run().closed == ["2020-01", "2020-02"]


@pytest.mark.parametrize("option", ["model", "sed_model"])
def test_changed_model_is_refused(tmp_path, create_tracker, option):
    tracker = create_tracker(**{option: save_tiny_model(tmp_path / "model")})
    tracker.run(generate_records(2))
    save_tiny_model(tmp_path / "model", num_hidden_layers=3)
    with pytest.raises(LscdError, match="has changed since this store was built"):
        tracker.run(close=True)
