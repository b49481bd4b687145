"""SBERT, DefSent and their combinations (Tsukagoshi, Sasano and Takeda 2021, 2022)."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from stream_lscd.domain.errors import ModelError, SettingsError
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.domain.settings import ENGLISH_MASKED_LM, Settings
from stream_lscd.models.architectures import find_architecture
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.sentences import POOLINGS, PooledModel, SentenceEncoder
from stream_lscd.models.specs import ModelSpec
from stream_lscd.sources.lexicons.wordnet import DictionaryEntry, WordNet
from stream_lscd.training.corpora import NliPair, read_nli_pairs
from stream_lscd.training.fine_tuning import TrainingStep, create_batches, run_training_steps

# A method is a list of models, and a model is a list of training stages. A stage interleaves the steps of
# its tasks: S is SBERT's NLI classification, and D is DefSent's prediction of a word from its definition.
METHODS = {
    "sbert": [["S"]],
    "defsent": [["D"]],
    "s+d": [["S", "D"]],
    "d+s": [["D", "S"]],
    "multi": [["SD"]],
    "average": [["S"], ["D"]],
    "concat": [["S"], ["D"]],
}


@dataclass(frozen=True)
class Recipe:
    method: str = "s+d"
    model: str = ENGLISH_MASKED_LM
    pooling: str = "mean"
    batch_size: int = 16
    learning_rate: float = 1e-5
    max_examples: int | None = None  # per task
    device: str = "auto"

    def __post_init__(self) -> None:
        for name, value, choices in (("method", self.method, METHODS), ("pooling", self.pooling, POOLINGS)):
            if value not in choices:
                raise SettingsError(f"--{name} is {value!r}; it must be one of {', '.join(choices)}.")


def train_sentences(
    recipe: Recipe,
    nli_paths: Sequence[Path] = (),
    wordnet_directory: Path | None = None,
    listener: ProgressListener | None = None,
) -> SentenceEncoder:
    """Train for one epoch on each task of `recipe.method`."""
    tasks = {task for stages in METHODS[recipe.method] for task in "".join(stages)}
    for task, option, value in (("S", "--nli", nli_paths), ("D", "--wordnet", wordnet_directory)):
        if task in tasks and not value:
            raise SettingsError(f"--method {recipe.method} needs {option}.")
    pairs = [pair for path in nli_paths for pair in read_nli_pairs(path)] if "S" in tasks else []
    entries = list(WordNet(wordnet_directory).list_entries()) if wordnet_directory and "D" in tasks else []
    files = locate_model(Settings.from_options({"model": recipe.model}).model)
    # This load validates the model and the device, with the error messages of `run`.
    transformer = load_transformer(ModelSpec(files.name, files.revision, precision="fp32"), recipe.device)
    if entries and transformer.mask_token_id is None:
        raise ModelError(f"DefSent needs masked-LM weights, which --model {recipe.model} lacks.")

    models, label_count = [], len({pair.label for pair in pairs}) or 1
    for stages in METHODS[recipe.method]:
        torch.manual_seed(0)
        model = PooledModel(files.directory, recipe.pooling, transformer.device).train()
        classifier = torch.nn.Linear(3 * model.model.config.hidden_size, label_count).to(transformer.device)
        for stage in stages:
            steps = _create_nli_steps(model, classifier, pairs, recipe) if "S" in stage else []
            if "D" in stage:
                steps += _create_definition_steps(model, entries, recipe)
            random.Random(0).shuffle(steps)
            run_training_steps([*model.parameters(), *classifier.parameters()], steps, recipe.learning_rate, listener)
        models.append(model)
    return SentenceEncoder(models, recipe.method == "concat")


def _create_nli_steps(
    model: PooledModel, classifier: torch.nn.Linear, pairs: Sequence[NliPair], recipe: Recipe
) -> list[TrainingStep]:
    labels = sorted({pair.label for pair in pairs})

    def compute_loss(batch: Sequence[NliPair]) -> Tensor:
        premises = model([pair.premise for pair in batch])
        hypotheses = model([pair.hypothesis for pair in batch])
        logits = classifier(torch.cat([premises, hypotheses, (premises - hypotheses).abs()], 1))
        targets = torch.tensor([labels.index(pair.label) for pair in batch], device=logits.device)
        return cross_entropy(logits, targets)

    batches = create_batches(pairs, recipe.batch_size, recipe.max_examples)
    return [TrainingStep(partial(compute_loss, batch)) for batch in batches]


def _create_definition_steps(
    model: PooledModel, entries: Sequence[DictionaryEntry], recipe: Recipe
) -> list[TrainingStep]:
    """Only words of one token are predicted. The input embeddings and the masked-LM head are frozen."""
    if (architecture := find_architecture(model.model.config)) is None:
        raise ModelError(f"DefSent needs a model with BERT's layout, which --model {recipe.model} lacks.")
    head, base_model = architecture.get_masked_lm_head(model.model), model.model.base_model
    encodings = model.tokenizer([f" {entry.word}" for entry in entries], add_special_tokens=False)
    examples = [
        (entry.definition, token_ids[0])
        for entry, token_ids in zip(entries, encodings["input_ids"], strict=True)
        if len(token_ids) == 1 and token_ids[0] != model.tokenizer.unk_token_id
    ]
    trainable = set(base_model.parameters()) - set(base_model.get_input_embeddings().parameters())
    frozen = set(model.parameters()) - trainable

    def compute_loss(batch: Sequence[tuple[str, int]]) -> Tensor:
        definitions, token_ids = zip(*batch, strict=True)
        return cross_entropy(head(model(definitions)), torch.tensor(token_ids, device=model.model.device))

    batches = create_batches(examples, recipe.batch_size, recipe.max_examples)
    return [TrainingStep(partial(compute_loss, batch), frozen) for batch in batches]
