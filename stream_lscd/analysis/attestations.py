"""The first attestation of each sense: its earliest stored usage that is clearly of that sense."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched

import numpy as np

from stream_lscd.analysis.sense_classifier import SenseClassifier
from stream_lscd.clustering.names import estimate_name_probabilities
from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.cluster_summary import Member
from stream_lscd.domain.collocations import extract_collocations, format_collocation
from stream_lscd.domain.rows import Row
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_classes import NAME_THRESHOLD
from stream_lscd.storage.store import Store

type Embedder = Callable[[Sequence[Usage]], FloatArray]
type SenseCounts = Mapping[str, Counter[int | None]]  # sampled usages by period, oldest first, and sense id
type _Candidate = tuple[StoredUsage, int]  # a usage and its sense id

# A usage's score is its margin plus its typicality, plus a bonus for a collocation or keyword of the sense.
# Where a sense is still rare, most usages near it are outliers of other senses, so the threshold is higher.
_MIN_COMMON_SCORE, _MIN_RARE_SCORE = 0.6, 1.2
_COLLOCATION_BONUS, _KEYWORD_BONUS = 0.5, 0.3
# A sense is rare in a period that has less than this fraction of its mean count per period.
_RARE_FRACTION = 0.5
# Typicality needs a head's unit vectors. Without one, every usage has this value.
_DEFAULT_TYPICALITY = 0.4
# Unsampled usages that are in memory at a time.
_BLOCK_USAGES = 4096


class AttestationSearch:
    """`descriptions` are the published ones, by sense id. Without `embed`, unsampled usages need a collocation."""

    def __init__(
        self,
        store: Store,
        word: str,
        descriptions: Mapping[int, Row],
        classifier: SenseClassifier,
        embed: Embedder | None,
    ) -> None:
        self._store, self._word, self._descriptions = store, word, descriptions
        self._classifier, self._embed = classifier, embed
        self._language, self._has_head = store.metadata.get_settings().language, bool(store.metadata.model["head"])
        self._has_word_classes = store.metadata.get_thresholds().has_word_classes

    def find_attestations(self, sense_counts: SenseCounts) -> dict[int, Row]:
        """Return a quotation for each sense id that has a clear usage."""
        attestations: dict[int, Row] = {}
        totals = sum(sense_counts.values(), Counter[int | None]())
        for period, counts in sense_counts.items():
            min_scores = {
                sense_id: _MIN_COMMON_SCORE
                if counts[sense_id] * len(sense_counts) >= _RARE_FRACTION * totals[sense_id]
                else _MIN_RARE_SCORE
                for sense_id in self._classifier.vector_sums
                if totals[sense_id] and sense_id not in attestations
            }
            if not min_scores:
                break
            earliest: dict[int, StoredUsage] = {}
            for usage, sense_id in self._iterate_candidates(period, min_scores):
                if sense_id not in earliest or usage.time < earliest[sense_id].time:
                    earliest[sense_id] = usage
            attestations |= {sense_id: usage.to_quotation(period) for sense_id, usage in earliest.items()}
        return attestations

    def _iterate_candidates(self, period: str, min_scores: Mapping[int, float]) -> Iterator[_Candidate]:
        """Yield the clear usages in `period` of the sense ids in `min_scores`."""
        store, word, vector_count = self._store, self._word, 0
        if (sample := store.labels.get_labels(word, period)) and sample.precision:
            vectors = store.vectors.get_vectors(word, period, sample.precision)
            vector_count = len(vectors)
            yield from self._select_by_vector(store.usages.list_sample(word, period, vector_count), vectors, min_scores)
        for block in batched(store.usages.iterate_usages(word, period, vector_count), _BLOCK_USAGES):
            if self._embed:
                yield from self._select_by_vector(block, self._embed([item.usage for item in block]), min_scores)
            else:
                for sense_id in min_scores:
                    yield from self._select_by_collocation(block, sense_id)

    def _select_by_vector(
        self, usages: Sequence[StoredUsage], vectors: FloatArray, min_scores: Mapping[int, float]
    ) -> Iterator[_Candidate]:
        senses, margins, typicalities = self._classifier.classify_vectors(vectors)
        scores = margins + (typicalities if self._has_head else _DEFAULT_TYPICALITY)
        for sense_id, min_score in min_scores.items():
            for index in np.flatnonzero((senses == sense_id) & (scores + _COLLOCATION_BONUS >= min_score)).tolist():
                is_clear = scores[index] + self._compute_bonus(usages[index], sense_id) >= min_score
                if is_clear and not self._is_unexpected_name(usages[index], sense_id, vectors[index]):
                    yield usages[index], sense_id

    def _select_by_collocation(self, usages: Sequence[StoredUsage], sense_id: int) -> Iterator[_Candidate]:
        if collocations := self._descriptions[sense_id].get("collocations"):
            # A substring search is a much faster first filter.
            pattern = re.compile("|".join(map(re.escape, collocations)).replace("'", "['’]"))
            for usage in usages:
                is_clear = pattern.search(usage.usage.text.lower()) and self._has_collocation(usage, sense_id)
                if is_clear and not self._is_unexpected_name(usage, sense_id):
                    yield usage, sense_id

    def _compute_bonus(self, usage: StoredUsage, sense_id: int) -> float:
        if self._has_collocation(usage, sense_id):
            return _COLLOCATION_BONUS
        return (
            0 if usage.extract_context_words().isdisjoint(self._descriptions[sense_id]["keywords"]) else _KEYWORD_BONUS
        )

    def _has_collocation(self, usage: StoredUsage, sense_id: int) -> bool:
        collocations = map(format_collocation, extract_collocations(usage.usage, self._language))
        return not set(collocations).isdisjoint(self._descriptions[sense_id].get("collocations", ()))

    def _is_unexpected_name(self, usage: StoredUsage, sense_id: int, vector: FloatArray | None = None) -> bool:
        """Return whether `usage` is probably a name, although the sense's usages are not."""
        if sense_id in self._classifier.name_ids:
            return False
        vectors = np.zeros((1, 0)) if vector is None else vector[None]
        has_word_classes = self._has_word_classes and vector is not None
        [probability] = estimate_name_probabilities(
            [Member(usage, 0, set())], vectors, self._language, has_word_classes
        )
        return bool(probability >= NAME_THRESHOLD)
