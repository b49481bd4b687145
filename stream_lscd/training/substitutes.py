"""LoRA fine-tuning of a language model to predict lexical substitutes (Periti et al. 2024)."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from stream_lscd.domain.errors import ModelError, import_optional_dependency
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.domain.settings import ENGLISH_MASKED_LM, Settings
from stream_lscd.domain.usage import Usage
from stream_lscd.models.architectures import find_architecture
from stream_lscd.models.devices import resolve_device
from stream_lscd.models.loading import is_masked_lm, load_config, load_transformer, report_load_errors
from stream_lscd.models.model_files import ModelFiles, locate_model
from stream_lscd.models.network import TransformersNetwork
from stream_lscd.models.specs import ModelSpec
from stream_lscd.models.substitutes import SEES_TARGET_KEY, build_prompt
from stream_lscd.models.text_generator import TextGenerator
from stream_lscd.models.windows import Window
from stream_lscd.sources.lexicons.examples import read_examples
from stream_lscd.training.fine_tuning import (
    create_batches,
    create_mixed_precision_step,
    create_output_directory,
    run_training_steps,
)

_MAX_SUBSTITUTES = 10

type _Annotations = Sequence[tuple[Usage, list[str]]]


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of `train_substitutes`.

    `model` is the hub name or directory of a masked or generative LM, and `rank` is the LoRA rank.
    `batch_size` is in examples, and `learning_rate` is the peak of a linear schedule. `max_examples` limits
    training to a random sample. `device` is as for `Tracker`.
    """

    model: str = ENGLISH_MASKED_LM
    rank: int = 8
    batch_size: int = 16
    learning_rate: float = 1e-3
    max_examples: int | None = None
    device: str = "auto"


class _TrainingTask(NamedTuple):
    model: Any
    examples: Sequence[Any]
    compute_loss: Callable[[Sequence[Any]], Tensor]  # of a batch of examples
    get_length: Callable[[Any], int]  # of one example


def train_substitutes(
    output: str | PathLike[str],
    files: Sequence[str | PathLike[str]],
    recipe: Recipe,
    listener: ProgressListener | None = None,
) -> int:
    """Fine-tune `recipe.model` for one epoch to predict substitutes, and return the number of examples used.

    `output` is a new directory for the model. Each record of `files` has a `text` with a marked word, and its
    `substitutes`, best first. `listener` receives progress updates.
    """
    peft = import_optional_dependency("peft", "`train substitutes`")
    annotations = [
        (example.usage, _parse_substitutes(example.fields["substitutes"]))
        for path in files
        for example in read_examples(Path(path), ["substitutes"])
    ]
    # peft warns about problems that it corrects itself, such as the layout of GPT-2's weights.
    with (
        create_output_directory(Path(output)) as directory,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        base_files = locate_model(Settings.from_options({"model": recipe.model}).model)
        create_task = _create_masked_task if is_masked_lm(load_config(base_files)) else _create_generative_task
        task = create_task(base_files, annotations, recipe.device)
        torch.manual_seed(0)
        config = peft.LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear")
        lora_model = peft.get_peft_model(task.model, config).eval()
        example_batches = create_batches(task.examples, recipe.batch_size, recipe.max_examples, task.get_length)
        steps = [create_mixed_precision_step(task.compute_loss, batch, task.model.device) for batch in example_batches]
        parameters = [parameter for parameter in lora_model.parameters() if parameter.requires_grad]
        run_training_steps(parameters, steps, recipe.learning_rate, listener)
        # With the adapters merged, the model loads without peft and runs as fast as its base.
        lora_model.merge_and_unload().save_pretrained(directory)
        transformers.AutoTokenizer.from_pretrained(base_files.directory).save_pretrained(directory)
    return sum(map(len, example_batches))


def _parse_substitutes(value: Any) -> list[str]:
    words = value if isinstance(value, list) else str(value).replace(";", ",").split(",")
    # A data frame writes a list to CSV with its brackets and quotes.
    return list(filter(None, (str(word).strip(" \t\n[]'\"") for word in words)))[:_MAX_SUBSTITUTES]


def _create_generative_task(files: ModelFiles, annotations: _Annotations, device: str) -> _TrainingTask:
    generator = TextGenerator.from_files(files, resolve_device(device))
    examples = [(build_prompt(usage), ", ".join(words)) for usage, words in annotations if words]
    return _TrainingTask(generator.model, examples, generator.compute_loss, lambda example: len(example[0]))


def _create_masked_task(files: ModelFiles, annotations: _Annotations, device: str) -> _TrainingTask:
    """The model reads the unmasked target, and predicts the single-token substitutes at its position."""
    transformer = load_transformer(ModelSpec(files.name, files.revision, precision="fp32"), device)
    with report_load_errors(files):
        model = transformers.AutoModelForMaskedLM.from_pretrained(files.directory, dtype=torch.float32)
    if transformer.mask_token_id is None or (architecture := find_architecture(model.config)) is None:
        raise ModelError(f"--model {files.name} cannot be tuned: it needs masked-LM weights and BERT's layout.")
    model.config.update({SEES_TARGET_KEY: True})
    network, head = TransformersNetwork(model.to(transformer.device)), architecture.get_masked_lm_head(model)
    tokenizer, examples = transformer.tokenizer, []
    windows = tokenizer.create_windows([usage for usage, _ in annotations])
    for window, (_, words) in zip(windows, annotations, strict=True):
        encodings = map(tokenizer.encode_word, words)
        if token_ids := [ids[0] for ids in encodings if len(ids) == 1 and tokenizer.decode_word(ids[0])]:
            examples.append((window, token_ids))

    def compute_loss(batch: Sequence[tuple[Window, list[int]]]) -> Tensor:
        states = network.compute_states([window for window, _ in batch], [transformer.layer_count])
        log_probs = head(states[:, 0]).float().log_softmax(1)
        # Each substitute is weighted by its reciprocal rank.
        weights = torch.zeros_like(log_probs)
        for row, (_, token_ids) in enumerate(batch):
            weights[row, token_ids] = 1 / torch.arange(1, len(token_ids) + 1, device=weights.device)
        return -((log_probs * weights).sum(1) / weights.sum(1)).mean()

    return _TrainingTask(model, examples, compute_loss, lambda example: len(example[0].ids))
