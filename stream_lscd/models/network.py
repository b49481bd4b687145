"""The forward-pass interface, and its implementation on transformers' own modules."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, Protocol

import torch
from torch import Tensor

from stream_lscd.models.batch import PackedBatch
from stream_lscd.models.windows import Window

# transformers computes logits for every token, which takes gigabytes for a whole CUDA batch.
_MAX_LOGIT_WINDOWS = 32


class Network(Protocol):
    """Results are float32, and a target's state is the mean over its tokens."""

    def compute_states(
        self, windows: Sequence[Window], layers: Sequence[int], context_layers: Sequence[int] = ()
    ) -> Tensor:
        """Return each target's state after each of `layers`, then its window's mean state after `context_layers`.

        The shape is (windows, layers + context layers, width).
        """

    def compute_token_states(self, windows: Sequence[Window], layers: Sequence[int]) -> Tensor:
        """Return the states of the targets' tokens, concatenated and not pooled: (tokens, layers, width)."""

    def compute_logits(self, windows: Sequence[Window]) -> Tensor:
        """Return the masked-LM logits of single-token targets: (windows, vocabulary)."""


class TransformersNetwork:
    """For architectures that `BertNetwork` does not support, and for training."""

    def __init__(self, model: Any) -> None:
        self._model, self._device = model, model.device

    def compute_states(
        self, windows: Sequence[Window], layers: Sequence[int], context_layers: Sequence[int] = ()
    ) -> Tensor:
        batch = PackedBatch(windows, self._device)
        rows = self._compute_rows(batch, [*layers, *context_layers])
        target_states = batch.targets.average_rows(rows[batch.target_rows, : len(layers)])
        return torch.cat([target_states, batch.tokens.average_rows(rows[:, len(layers) :])], 1)

    def compute_token_states(self, windows: Sequence[Window], layers: Sequence[int]) -> Tensor:
        batch = PackedBatch(windows, self._device)
        return self._compute_rows(batch, layers)[batch.target_rows].float()

    def compute_logits(self, windows: Sequence[Window]) -> Tensor:
        logits = []
        for chunk in batched(windows, _MAX_LOGIT_WINDOWS):
            batch = PackedBatch(chunk, self._device)
            rows = torch.arange(len(chunk), device=self._device)
            logits.append(self._run_model(self._model, batch).logits[rows, batch.target_starts].float())
        return torch.cat(logits)

    def _compute_rows(self, batch: PackedBatch, layers: Sequence[int]) -> Tensor:
        hidden_states = self._run_model(self._model.base_model, batch, output_hidden_states=True).hidden_states
        return torch.stack([batch.tokens.unpad_rows(hidden_states[layer]) for layer in layers], 1)

    def _run_model(self, model: Any, batch: PackedBatch, **options: bool) -> Any:
        mask = batch.tokens.mask
        ids = batch.tokens.pad_rows(batch.ids).masked_fill(~mask, self._model.config.pad_token_id or 0)
        return model(input_ids=ids, attention_mask=mask.long(), **options)
