"""Candidate replacements and self-embedding distances (SED) from a masked LM."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.stored_usage import is_content_word
from stream_lscd.domain.usage import Usage
from stream_lscd.models.batch import pack_replacements
from stream_lscd.models.bert import BertNetwork
from stream_lscd.models.loading import Transformer
from stream_lscd.models.windows import TokenIds, Window

# Longer targets are masked. Given a visible target, a masked LM predicts near synonyms. Chosen on SemCor.
MAX_VISIBLE_TOKENS = 1
_SEARCHED_TOKENS = 300
_VALUES_PER_TOKEN = 1024  # about the hidden width


class TransformerReplacementModel:
    """Implements `ReplacementModel` on hidden states: a sense head is trained to ignore the word itself."""

    def __init__(self, transformer: Transformer, is_exact: bool = False) -> None:
        self._transformer, self._network, self._tokenizer = transformer, transformer.network, transformer.tokenizer
        self._decode_word = cache(self._tokenizer.decode_word)
        self._encode_word = cache(self._tokenizer.encode_word)
        self.has_masked_lm = transformer.mask_token_id is not None
        supports_estimate = isinstance(self._network, BertNetwork) and transformer.spec.pooling == "target"
        self.is_exact = is_exact or not supports_estimate

    @torch.inference_mode()
    def select_candidates(
        self, samples: Sequence[Sequence[Usage]], forms: Sequence[Collection[str]], count: int, language: str
    ) -> list[list[str]]:
        windows = self._create_masked_windows(list(chain.from_iterable(samples)), MAX_VISIBLE_TOKENS)
        sample_indices = self._index_samples(samples)
        sample_range = torch.arange(len(samples), device=sample_indices.device)[:, None]
        scores = torch.zeros((), device=sample_indices.device)
        for batch, indices in self._transformer.split_batches(windows, self._transformer.vocabulary_size):
            # The square root favors a word that fits many usages over one that is certain in a single idiom.
            batch_scores = self._network.compute_logits(batch).softmax(1).sqrt_()
            scores = scores + (sample_range == sample_indices[indices]).float() @ batch_scores
        rankings = scores.topk(min(_SEARCHED_TOKENS, scores.shape[1])).indices.tolist()
        candidates = []
        for ranking, usages, excluded in zip(rankings, samples, forms, strict=True):
            targets = {text[start:end] for text, start, end in usages}
            candidates.append(self._filter_candidates(ranking, {*excluded, *targets}, count, language))
        return candidates

    def predict_substitutes(self, usages: Sequence[Usage], count: int, max_visible_tokens: int) -> list[list[str]]:
        """Return for each usage the whole words among the `count` most probable tokens at the target."""
        rankings = self._transformer.map_batches(
            self._create_masked_windows(usages, max_visible_tokens),
            lambda batch, _: self._network.compute_logits(batch).topk(count).indices,
            self._transformer.vocabulary_size,
        )
        return [list(filter(None, map(self._decode_word, ranking))) for ranking in rankings.tolist()]

    def compute_distances(
        self, samples: Sequence[Sequence[Usage]], replacements: Sequence[Sequence[str]]
    ) -> list[FloatArray]:
        windows = self._tokenizer.create_windows(list(chain.from_iterable(samples)))
        word_lists = [list(map(self._encode_word, words)) for words in replacements]
        measure = self._compute_exact_distances if self.is_exact else self._estimate_distances
        distances = measure(windows, word_lists, self._index_samples(samples)).cpu().numpy()
        tables = np.split(distances, np.cumsum([len(usages) for usages in samples[:-1]], dtype=int))
        return [table[:, : len(words)] for table, words in zip(tables, replacements, strict=True)]

    def _estimate_distances(
        self, windows: Sequence[Window], word_lists: Sequence[Sequence[TokenIds]], sample_indices: Tensor
    ) -> Tensor:
        """Return (windows, longest list). Columns beyond a sample's own list are padding."""
        network, layers, word_count = self._network, self._transformer.layers, max(map(len, word_lists))
        assert isinstance(network, BertNetwork)
        packed_lists = pack_replacements(word_lists, self._transformer.device)

        def measure_batch(batch: list[Window], indices: list[int]) -> Tensor:
            replacements = packed_lists[sample_indices[indices]]
            targets, replaced = network.estimate_replacement_states(batch, replacements, word_count, layers)
            return 1 - torch.cosine_similarity(targets[:, None], replaced, dim=2)

        return self._transformer.map_batches(windows, measure_batch, packed_lists.shape[1] * _VALUES_PER_TOKEN)

    def _compute_exact_distances(
        self, windows: Sequence[Window], word_lists: Sequence[Sequence[TokenIds]], sample_indices: Tensor
    ) -> Tensor:
        window_lists = [word_lists[index] for index in sample_indices.tolist()]
        altered = [
            window.replace_target(word) for window, words in zip(windows, window_lists, strict=True) for word in words
        ]
        replaced = self._transformer.compute_vectors(altered).split(list(map(len, window_lists)))
        padded = torch.nn.utils.rnn.pad_sequence(list(replaced), batch_first=True)
        return 1 - torch.cosine_similarity(self._transformer.compute_vectors(windows)[:, None], padded, dim=2)

    def _index_samples(self, samples: Sequence[Sequence[Usage]]) -> Tensor:
        """Return the sample index of each usage in the concatenation of `samples`."""
        indices = np.repeat(np.arange(len(samples)), [len(usages) for usages in samples])
        return torch.from_numpy(indices).to(self._transformer.device)

    def _create_masked_windows(self, usages: Sequence[Usage], max_visible_tokens: int) -> list[Window]:
        mask_token_id = self._transformer.mask_token_id
        assert mask_token_id is not None
        return [
            window if window.end - window.start <= max_visible_tokens else window.replace_target([mask_token_id])
            for window in self._tokenizer.create_windows(usages)
        ]

    def _filter_candidates(self, token_ids: list[int], forms: set[str], count: int, language: str) -> list[str]:
        """Return the first `count` content words that are variants neither of `forms` nor of each other."""
        excluded, candidates = {form.casefold() for form in forms}, []
        for word in filter(None, map(self._decode_word, token_ids)):
            if is_content_word(word, language) and not any(_is_variant(word.casefold(), form) for form in excluded):
                candidates.append(word)
                excluded.add(word.casefold())
                if len(candidates) == count:
                    break
        return candidates


def _is_variant(first: str, second: str) -> bool:
    """Return whether one word is the other plus a short suffix, as with ship and ships."""
    short, long = (first, second) if len(first) <= len(second) else (second, first)
    return long.startswith(short) and len(long) - len(short) <= min(2, len(short) // 2)
