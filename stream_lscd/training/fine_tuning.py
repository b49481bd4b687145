"""Batching, the training loop and atomic output, shared by everything that fine-tunes a transformer."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter
from transformers import get_linear_schedule_with_warmup

from stream_lscd.domain.errors import LscdError, ModelError, SourceError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.models.devices import select_half_dtype

_WARMUP_SHARE = 0.1
_BATCHES_PER_BUCKET = 16


class TrainingStep(NamedTuple):
    compute_loss: Callable[[], Tensor]
    frozen_parameters: AbstractSet[Parameter] = frozenset()


def create_batches[Example](
    examples: Sequence[Example],
    batch_size: int,
    max_examples: int | None,
    get_length: Callable[[Example], int] | None = None,
) -> list[tuple[Example, ...]]:
    """Split a random sample into batches. `get_length` groups similar lengths, to reduce padding."""
    if not examples:
        raise SourceError("There are no usable examples to train on.")
    rng = random.Random(0)
    sample = rng.sample(list(examples), min(len(examples), max_examples or len(examples)))
    if get_length is None:
        return list(batched(sample, batch_size))
    buckets = batched(sample, batch_size * _BATCHES_PER_BUCKET)
    sorted_batches = [batch for bucket in buckets for batch in batched(sorted(bucket, key=get_length), batch_size)]
    return rng.sample(sorted_batches, len(sorted_batches))


def create_mixed_precision_step(
    compute_loss: Callable[[Any], Tensor], batch: Any, device: torch.device
) -> TrainingStep:
    """Return a step that runs in mixed precision, if that is faster on `device`."""
    dtype = select_half_dtype(device)
    autocast = torch.autocast(device.type, dtype, enabled=dtype is not None)
    return TrainingStep(partial(autocast(compute_loss), batch))


def run_training_steps(
    parameters: list[Parameter], steps: Sequence[TrainingStep], learning_rate: float, listener: ProgressListener | None
) -> None:
    """Run `steps` once with AdamW, with linear warmup and decay of `learning_rate`."""
    optimizer = torch.optim.AdamW(parameters, learning_rate, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, int(_WARMUP_SHARE * len(steps)), len(steps))
    progress = ProgressReporter(len(steps), listener)
    for step in steps:
        for parameter in parameters:
            parameter.requires_grad_(parameter not in step.frozen_parameters)
        if not (loss := step.compute_loss()).isfinite():
            raise ModelError(f"Training diverged with --learning-rate {learning_rate}. Use a smaller value.")
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        progress.report_work("Training", 1)


@contextmanager
def create_output_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `output_directory` if the block succeeds."""
    if output_directory.exists() or not os.access(output_directory.parent, os.W_OK):
        raise LscdError(f"--output {output_directory} must be a new directory with a writable parent.")
    with TemporaryDirectory(dir=output_directory.parent, prefix=".") as parent:
        yield Path(parent, "model")
        Path(parent, "model").rename(output_directory)
