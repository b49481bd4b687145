"""BERT's forward pass, reduced to what the target's hidden states require.

It stops at the last requested layer, runs that layer for the targets only, and pads only inside attention.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from stream_lscd.models.architectures import Architecture
from stream_lscd.models.batch import PackedBatch
from stream_lscd.models.int8 import Int8Linear
from stream_lscd.models.windows import Window

type Linear = Callable[[Tensor], Tensor]


class TransformerLayer:
    """One layer without its attention product, which depends on the batch layout."""

    def __init__(self, modules: tuple[Any, ...], create_linear: Callable[[Tensor, Tensor], Linear]) -> None:
        query, key, value, output, self._attention_norm, up, self._activation, down, self._output_norm = modules
        self._projection = create_linear(
            torch.cat([query.weight, key.weight, value.weight]), torch.cat([query.bias, key.bias, value.bias])
        )
        self._output, self._up, self._down = (
            create_linear(module.weight, module.bias) for module in (output, up, down)
        )

    def project_inputs(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries, and the keys concatenated with the values."""
        projected, width = self._projection(hidden), hidden.shape[1]
        return projected[:, :width], projected[:, width:]

    def compute_outputs(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self._attention_norm(self._output(attended).add_(hidden))
        outputs: Tensor = self._output_norm(self._down(self._activation(self._up(hidden))).add_(hidden))
        return outputs


class BertNetwork:
    """With `calibration_windows`, layers are quantized to int8 from the activations of those windows."""

    def __init__(self, model: Any, architecture: Architecture, calibration_windows: Sequence[Window]) -> None:
        self._model, self._architecture, self._device = model, architecture, model.device
        self._head_count = model.config.num_attention_heads
        self._position_offset = model.config.pad_token_id + 1 if architecture.positions_follow_padding else 0
        self._relative_bias = _build_relative_bias(model) if architecture.has_relative_bias else None
        create_linear = _create_int8_linear if calibration_windows else _create_float_linear
        self._layers = [TransformerLayer(modules, create_linear) for modules in architecture.get_layer_modules(model)]
        if calibration_windows:
            self.compute_states(calibration_windows, [len(self._layers)])

    def compute_states(
        self, windows: Sequence[Window], layers: Sequence[int], context_layers: Sequence[int] = ()
    ) -> Tensor:
        return self.compute_batch_states([windows], layers, context_layers)[0]

    def compute_batch_states(
        self, batches: Sequence[Sequence[Window]], layers: Sequence[int], context_layers: Sequence[int] = ()
    ) -> list[Tensor]:
        """Return `compute_states` of each batch. The batches share dense layers, but not attention calls."""
        packed = [PackedBatch(windows, self._device) for windows in batches]
        return [
            torch.cat([batch.targets.average_rows(rows), *context_means], 1)
            for batch, (rows, context_means) in zip(
                packed, self._run_layers(packed, layers, context_layers), strict=True
            )
        ]

    def compute_token_states(self, windows: Sequence[Window], layers: Sequence[int]) -> Tensor:
        return self._run_layers([PackedBatch(windows, self._device)], layers)[0][0].float()

    def compute_logits(self, windows: Sequence[Window]) -> Tensor:
        states = self.compute_states(windows, [len(self._layers)])[:, 0]
        return self._architecture.get_masked_lm_head(self._model)(states.to(self._model.dtype)).float()

    def estimate_replacement_states(
        self, windows: Sequence[Window], replacements: Tensor, word_count: int, layers: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Return the summed states of the targets, and of the replacements: (windows, `word_count`, width).

        `replacements` has a row of `pack_replacements` for each window. The context keeps the keys and values
        that it had around the target, so only replacement tokens are run. Each attends to the context without
        the target, and to the tokens of its own word.
        """
        batch = PackedBatch(windows, self._device)
        context_cache: list[Tensor] = []
        [(target_rows, _)] = self._run_layers([batch], layers, context_cache=context_cache)
        target_states = batch.targets.average_rows(target_rows).sum(-2)

        ids, word_indices, offsets = replacements.unbind(2)
        is_context = torch.ones_like(batch.ids, dtype=torch.bool).index_fill_(0, batch.target_rows, False)
        context_mask = (batch.tokens.pad_rows(is_context) & batch.tokens.mask)[:, None].expand(*ids.shape, -1)
        mask = torch.cat([context_mask, word_indices[:, :, None] == word_indices[:, None]], 2)
        positions = batch.target_starts[:, None] + offsets
        mask = self._add_position_bias(
            mask, positions, torch.cat([batch.tokens.pad_rows(batch.positions), positions], 1)
        )

        hidden = self._embed_tokens(ids.flatten(), positions.flatten())
        states = {}
        for depth, (layer, context) in enumerate(zip(self._layers, context_cache, strict=False), 1):
            queries, keys_values = layer.project_inputs(hidden)
            keys_values = torch.cat([context, keys_values.unflatten(0, ids.shape)], 1)
            attended = self._compute_attention(queries.unflatten(0, ids.shape), keys_values, mask)
            hidden = layer.compute_outputs(hidden, attended.flatten(0, 1))
            if depth in layers:
                states[depth] = hidden.float()
        token_states = torch.stack([states[depth] for depth in layers]).sum(0).unflatten(0, ids.shape)
        membership = (word_indices[:, None] == torch.arange(word_count, device=self._device)[:, None]).float()
        return target_states, membership / membership.sum(2, keepdim=True).clamp_min(1) @ token_states

    def _run_layers(
        self,
        batches: Sequence[PackedBatch],
        layers: Sequence[int],
        context_layers: Sequence[int] = (),
        context_cache: list[Tensor] | None = None,
    ) -> list[tuple[Tensor, list[Tensor]]]:
        """Return for each batch its target tokens' states at `layers`, and its windows' means at `context_layers`.

        Append each layer's padded keys and values to `context_cache`, if it is given.
        """
        token_counts = [len(batch.ids) for batch in batches]
        offsets = accumulate(token_counts[:-1], initial=0)
        target_rows = torch.cat([batch.target_rows + offset for batch, offset in zip(batches, offsets, strict=True)])
        hidden = torch.cat([self._embed_tokens(batch.ids, batch.positions) for batch in batches])
        masks = [self._build_mask(batch, batch.tokens.pad_rows(batch.positions)) for batch in batches]
        states, context_states, last_depth = {}, {}, max([*layers, *context_layers])
        for depth, layer in enumerate(self._layers[:last_depth], 1):
            is_target_only = depth == last_depth and depth not in context_layers
            projections = (rows.split(token_counts) for rows in layer.project_inputs(hidden))
            attended = []
            for batch, mask, queries, keys_values in zip(batches, masks, *projections, strict=True):
                keys_values, layout = batch.tokens.pad_rows(keys_values), batch.tokens
                if context_cache is not None:
                    context_cache.append(keys_values)
                if is_target_only:
                    queries, layout = queries[batch.target_rows], batch.targets
                    mask = self._build_mask(batch, layout.pad_rows(batch.positions[batch.target_rows]))
                attended.append(layout.unpad_rows(self._compute_attention(layout.pad_rows(queries), keys_values, mask)))
            if is_target_only:
                hidden = hidden[target_rows]
            hidden = layer.compute_outputs(hidden, torch.cat(attended) if len(attended) > 1 else attended[0])
            if depth in layers:
                states[depth] = hidden if is_target_only else hidden[target_rows]
            if depth in context_layers:
                context_states[depth] = hidden.split(token_counts)
        rows = torch.stack([states[depth] for depth in layers], 1).split([len(batch.target_rows) for batch in batches])
        results = []
        for index, batch in enumerate(batches):
            means = [batch.tokens.average_rows(context_states[depth][index])[:, None] for depth in context_layers]
            results.append((rows[index], means))
        return results

    def _build_mask(self, batch: PackedBatch, query_positions: Tensor) -> Tensor:
        key_positions = batch.tokens.pad_rows(batch.positions)
        return self._add_position_bias(batch.tokens.mask[:, None], query_positions, key_positions)

    def _add_position_bias(self, mask: Tensor, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """Convert a boolean `mask` of (windows, queries or 1, keys) into the mask that attention takes."""
        if self._relative_bias is None:
            return mask[:, None]
        distances = key_positions[:, None] - query_positions[:, :, None]
        bias = self._relative_bias[:, distances + self._relative_bias.shape[1] // 2].transpose(0, 1)
        return bias.masked_fill(~mask[:, None], -torch.inf)

    def _embed_tokens(self, ids: Tensor, positions: Tensor) -> Tensor:
        embeddings = self._model.base_model.embeddings
        hidden = embeddings.word_embeddings(ids) + embeddings.position_embeddings(positions + self._position_offset)
        if hasattr(embeddings, "token_type_embeddings"):
            hidden += embeddings.token_type_embeddings.weight[0]
        normalized: Tensor = embeddings.LayerNorm(hidden)
        return normalized

    def _compute_attention(self, queries: Tensor, keys_values: Tensor, mask: Tensor) -> Tensor:
        """Shapes: (windows, queries, width), (windows, keys, 2 * width), and `_add_position_bias`'s mask."""
        query, key, value = (
            tensor.unflatten(2, (self._head_count, -1)).transpose(1, 2)
            for tensor in (queries, *keys_values.chunk(2, 2))
        )
        return scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _build_relative_bias(model: Any) -> Tensor:
    """Return (heads, 2 * max distance + 1): the attention bias for each signed distance from query to key."""
    encoder, max_distance = model.base_model.encoder, model.config.max_position_embeddings
    buckets = encoder.relative_position_bucket(torch.arange(-max_distance, max_distance + 1, device=model.device))
    bias: Tensor = encoder.relative_attention_bias(buckets).T.contiguous()
    return bias


def _create_float_linear(weight: Tensor, bias: Tensor) -> Linear:
    return partial(linear, weight=weight, bias=bias)


def _create_int8_linear(weight: Tensor, bias: Tensor) -> Linear:
    """Return a layer that quantizes itself on its first call, from the channel scales of that input."""
    quantized: Int8Linear | None = None

    def apply_linear(inputs: Tensor) -> Tensor:
        nonlocal quantized, weight
        if quantized is None:
            # The feed-forward activations are too sparse for a small sample to estimate their scales.
            is_down_projection = weight.shape[1] > weight.shape[0]
            input_scales = None if is_down_projection else inputs.square().mean(0).sqrt()
            quantized = Int8Linear(weight, bias, input_scales)
            del weight
        return quantized(inputs)

    return apply_linear
