"""Shared by the Alchemy and TextWorld experiments: the model variants, and their vectors for text spans."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from stream_lscd.models.devices import resolve_device
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.text_generator import TextGenerator
from stream_lscd.training.fine_tuning import create_batches, create_mixed_precision_step, run_training_steps

type Span = tuple[int, int]

# (starts from pre-trained weights, is tuned to continue the text), by variant name.
VARIANTS = {
    "tuned": (True, True),
    "no tuning": (True, False),
    "no pre-training": (False, True),
    "random weights": (False, False),
}
_TUNING_BATCH_SIZE, _ENCODING_BATCH_SIZE, _LEARNING_RATE = 16, 64, 5e-4


def add_tuning_options(parser: argparse.ArgumentParser, example_count: int) -> None:
    parser.add_argument("--model", default="google-t5/t5-small", help="any T5 or BART model")
    parser.add_argument("--lessons", type=int, default=example_count, help="the number of texts to tune on")
    parser.add_argument("--work", type=Path, help="a directory in which tuned models are saved and reused")


def load_variants(
    arguments: argparse.Namespace, task: str, examples: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, TextGenerator]]:
    """Yield each of `VARIANTS` with its name. Tuning uses the (text, continuation) `examples`."""
    device = resolve_device("auto")
    for name, (is_pretrained, is_tuned) in VARIANTS.items():
        torch.manual_seed(0)
        generator = TextGenerator.from_files(locate_model(arguments.model), device)
        if not is_pretrained:
            generator.model = type(generator.model)(generator.model.config).to(device)
        checkpoint_name = f"{task} {Path(arguments.model).name} {arguments.lessons} {name}"
        checkpoint = arguments.work / checkpoint_name if arguments.work else None
        if checkpoint and checkpoint.exists():
            generator.model = generator.model.from_pretrained(checkpoint).to(device)
        elif is_tuned:
            chunks = create_batches(examples, _TUNING_BATCH_SIZE, arguments.lessons, lambda pair: len(pair[0]))
            steps = [create_mixed_precision_step(generator.compute_loss, chunk, device) for chunk in chunks]
            # Evaluation mode disables dropout, which in one short epoch only costs time.
            run_training_steps(list(generator.model.eval().parameters()), steps, _LEARNING_RATE, None)
            if checkpoint:
                generator.model.save_pretrained(checkpoint)
        yield name, generator.freeze_weights()


@torch.no_grad()
def encode_texts(generator: TextGenerator, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Return the encoder's last hidden states, and the tokens' character offsets: (texts, tokens, 2)."""
    batch = generator.tokenizer(list(texts), padding=True, return_offsets_mapping=True, return_tensors="pt")
    offsets = batch.to(generator.model.device).pop("offset_mapping")
    return generator.model.get_encoder()(**batch).last_hidden_state, offsets


def compute_span_mask(offsets: Tensor, span: Span | Tensor) -> Tensor:
    """Return which tokens overlap `span`. A tensor of shape (2, spans, 1) gives one row per span."""
    return (offsets[..., 1] > span[0]) & (offsets[..., 0] < span[1])


def pool_spans(generator: TextGenerator, texts: Sequence[str], spans: Sequence[Sequence[Span]] = ()) -> Tensor:
    """Return the mean state of each span of each text, concatenated. The default span is the whole text."""
    spans = spans or [[(0, len(text))] for text in texts]
    means = {}
    for indices in batched(sorted(range(len(texts)), key=lambda index: len(texts[index])), _ENCODING_BATCH_SIZE):
        encoded = encode_texts(generator, [texts[index] for index in indices])
        for index, states, offsets in zip(indices, *encoded, strict=True):
            bounds = torch.tensor(spans[index], device=offsets.device).T[..., None]
            mask = compute_span_mask(offsets, bounds).float()
            means[index] = (mask @ states.float() / mask.sum(1, keepdim=True)).cpu()
    return torch.cat([means[index] for index in range(len(texts))])
