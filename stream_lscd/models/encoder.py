"""The sense encoder: a transformer's hidden states, optionally passed through a sense head."""

from collections.abc import Sequence

import numpy as np
import torch

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.errors import ModelError
from stream_lscd.domain.usage import Usage
from stream_lscd.models.calibration import USAGES_PER_WORD, read_calibration_usages
from stream_lscd.models.head import ContextHead, load_head
from stream_lscd.models.loading import Transformer


class TransformerEncoder:
    """Implements `Encoder`. `head` is the content of a head file."""

    def __init__(self, transformer: Transformer, head: bytes | None = None) -> None:
        self._transformer, self._tokenizer = transformer, transformer.tokenizer
        self._head = load_head(head).to(transformer.device) if head else None

    def embed_usages(self, usages: Sequence[Usage]) -> FloatArray:
        return self.embed_samples([usages])[0]

    def embed_samples(self, samples: Sequence[Sequence[Usage]]) -> list[FloatArray]:
        """The vectors are float16, unless the model runs in fp32."""
        windows = list(map(self._tokenizer.create_windows, samples))
        if isinstance(head := self._head, ContextHead):
            layers = head.target_layers.tolist(), head.context_layers.tolist()
            return list(map(self._apply_head, self._transformer.compute_sample_states(windows, *layers)))
        states = self._transformer.compute_sample_states(windows, self._transformer.layers)
        return [self._apply_head(sample_states.sum(-2)) for sample_states in states]

    @property
    def has_word_classes(self) -> bool:
        return isinstance(self._head, ContextHead)

    def _apply_head(self, states: torch.Tensor) -> FloatArray:
        if self._head:
            states = self._head.forward(states)
        vectors = (states if self._transformer.precision.endswith("fp32") else states.half()).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise ModelError("The model's values overflow. Build a new --state with --precision fp32.")
        return vectors

    def embed_sentences(self, texts: Sequence[str]) -> FloatArray:
        """Return the mean token state of each text, without the head."""
        windows = list(map(self._tokenizer.create_sentence_window, texts))
        return self._transformer.compute_vectors(windows).cpu().numpy()

    def compute_layer_states(self, usages: Sequence[Usage]) -> FloatArray:
        """Return the target's state after every layer: (usages, layers, width)."""
        transformer, layers = self._transformer, range(1, self._transformer.layer_count + 1)
        windows = self._tokenizer.create_windows(usages)
        states = transformer.map_batches(windows, lambda batch, _: transformer.network.compute_states(batch, layers))
        return states.cpu().numpy()

    def compute_mean_distance(self) -> float:
        """Return the mean cosine distance between usages of one word, without the head."""
        states = self._transformer.compute_vectors(self._tokenizer.create_windows(read_calibration_usages()))
        by_word = torch.nn.functional.normalize(states).unflatten(0, (-1, USAGES_PER_WORD))
        return float((1 - by_word @ by_word.mT).mean()) * USAGES_PER_WORD / (USAGES_PER_WORD - 1)
