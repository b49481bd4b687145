"""The `change` score between two usage series, net of sampling noise, and its significance."""

from functools import cached_property, lru_cache

import numpy as np

from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, count_distinct
from stream_lscd.scoring.comparison import compute_jsd_from_counts
from stream_lscd.scoring.significance import compute_permutation_p_value, compute_separation
from stream_lscd.scoring.usage_series import UsageSeries

# Per side. Time and memory are quadratic in this.
_MAX_USAGES = 1000
# The test within sources needs this many documents per side from sources that occur on both sides.
_MIN_SHARED_DOCUMENTS = 5
_WITHIN_SOURCES_ALPHA = 0.05
# Style and topic also move vectors, so movement weighs less than a change of senses. Tuned on SemCor.
_MOVEMENT_WEIGHT = 0.5
_N_PERMUTATIONS = 100
# The chance level of the JSD is its mean under permutation plus this many standard deviations.
_CHANCE_DEVIATIONS = 0.5


class TwoSampleTest:
    """A kernel two-sample test between `earlier` and `later`, in which every document has the same weight."""

    def __init__(self, earlier: UsageSeries, later: UsageSeries, bandwidth: float) -> None:
        self.earlier, self.later = earlier.subsample_usages(_MAX_USAGES), later.subsample_usages(_MAX_USAGES)
        self._bandwidth = bandwidth
        # If a side has a single document there is no p-value, and each usage is treated as a document.
        self._can_test = min(self.earlier.n_documents, self.later.n_documents) > 1
        self._can_measure = self._can_test or min(len(self.earlier), len(self.later)) > 1
        self._usages = usages = self.earlier.concatenate_series(self.later)
        is_later = np.arange(len(usages)) >= len(self.earlier)
        documents = _rank_values(usages.documents) if self._can_test else np.arange(len(usages))
        _, self._first_indices, self._document_indices, self._sizes = np.unique(
            documents + len(usages) * is_later, return_index=True, return_inverse=True, return_counts=True
        )
        # One element per document.
        self._is_later, self._sources = is_later[self._first_indices], usages.sources[self._first_indices]

    def compute_change(self) -> float | None:
        """Return a value from 0 (no change) to 1 (the sides have no sense in common)."""
        return float(self._compute_changes(1)[0]) if self._can_measure else None

    def compute_noise(self) -> float | None:
        """Return the 95th percentile of the change under permutation of the documents."""
        return float(np.quantile(self._compute_changes(1 + _N_PERMUTATIONS)[1:], 0.95)) if self._can_measure else None

    def compute_p_value(self, seed: int) -> float | None:
        if not self._can_test:
            return None
        return _compute_p_value(self._similarity, self._is_later, np.zeros_like(self._sources), seed)

    def is_significant_within_sources(self, seed: int) -> bool | None:
        """Test with documents permuted within each source. Return None if too few have a shared source."""
        sources, is_later = self._sources, self._is_later
        is_shared = np.isin(sources, np.intersect1d(sources[is_later], sources[~is_later])) & (sources != 0)
        if min(is_shared[is_later].sum(), is_shared[~is_later].sum()) < _MIN_SHARED_DOCUMENTS:
            return None
        if count_distinct(sources) == 1:
            return True
        similarity = self._similarity[np.ix_(is_shared, is_shared)]
        return _compute_p_value(similarity, is_later[is_shared], sources[is_shared], seed) < _WITHIN_SOURCES_ALPHA

    def compute_novelty(self, unit_vectors: FloatArray) -> FloatArray:
        """Return a value per vector, from -1 (similar only to earlier usages) to 1 (only to later usages)."""
        earlier = self._compute_kernel(unit_vectors, self.earlier.unit_vectors).mean(1)
        later = self._compute_kernel(unit_vectors, self.later.unit_vectors).mean(1)
        novelty: FloatArray = (later - earlier) / (later + earlier + 1e-30)
        return novelty

    def _compute_kernel(self, rows: FloatArray, columns: FloatArray) -> FloatArray:
        kernel: FloatArray = np.exp((rows @ columns.T - 1) / np.float32(self._bandwidth))
        return kernel

    def _compute_changes(self, count: int) -> FloatArray:
        """Return the change for the first `count` rows of `_assignments`."""
        similarity, standard_error = self._movement_kernel
        # The movement of the vectors, regardless of their senses.
        movement = (compute_separation(similarity, self._assignments[:count]) - standard_error).clip(0, 1)
        divergence = self._sense_divergences[:count]
        changes: FloatArray = divergence + (1 - divergence) * (_MOVEMENT_WEIGHT * movement)
        return changes

    @cached_property
    def _similarity(self) -> FloatArray:
        """The mean kernel value for each pair of documents. Lazy, since most sense events do not need it."""
        similarity = self._compute_kernel(self._usages.unit_vectors, self._usages.unit_vectors)
        if len(self._sizes) == len(self._usages):
            return similarity.take(self._first_indices, 0).take(self._first_indices, 1).astype(np.float64)
        is_member = self._document_indices == np.arange(len(self._sizes))[:, None]
        weights = is_member * (1 / self._sizes[:, None]).astype(np.float32)
        means: FloatArray = (weights @ similarity @ weights.T).astype(np.float64)
        return means

    @cached_property
    def _assignments(self) -> FloatArray:
        """Shape (1 + permutations, documents): 1 for the later side. The first row is the observed one."""
        return self._is_later.astype(np.float64).take(_generate_permutations(len(self._is_later)))

    @cached_property
    def _movement_kernel(self) -> tuple[FloatArray, float]:
        """The density-normalized similarities, and the standard error of their separation."""
        n_later = np.count_nonzero(self._is_later)
        n_earlier = len(self._is_later) - n_later
        weights = np.where(self._is_later, 0.5 / n_later, 0.5 / n_earlier)
        similarity = _normalize_by_density(self._similarity, weights)
        centered = similarity - similarity.mean(0)
        centered -= similarity.mean(1)[:, None]
        centered += similarity.mean()
        np.fill_diagonal(centered, 0)
        return similarity, np.sqrt(2 * np.square(centered).mean()) * (1 / n_later + 1 / n_earlier) / 4

    @cached_property
    def _sense_divergences(self) -> FloatArray:
        """The JSD over senses for each row of `_assignments`, net of its chance level."""
        later, senses = self._assignments, _rank_values(self._usages.senses)
        if not senses.any():
            return np.zeros(len(later))
        shares = np.zeros((len(self._sizes), senses.max() + 1))
        np.add.at(shares, (self._document_indices, senses), 1 / self._sizes[self._document_indices])
        jsd = compute_jsd_from_counts(np.array([later @ shares, (1 - later) @ shares]))
        chance = jsd[1:].mean() + _CHANCE_DEVIATIONS * jsd[1:].std()
        net_jsd: FloatArray = np.maximum(jsd - chance, 0) / (1 - chance) if chance < 1 else np.zeros_like(jsd)
        return net_jsd


@lru_cache(128)
def _generate_permutations(n_documents: int) -> IntArray:
    """Return the identity and `_N_PERMUTATIONS` permutations. The seed is fixed, so they can be cached."""
    permutations = np.tile(np.arange(n_documents), (1 + _N_PERMUTATIONS, 1))
    np.random.default_rng(0).permuted(permutations[1:], axis=1, out=permutations[1:])
    return permutations.astype(np.min_scalar_type(n_documents))


def _rank_values(values: IntArray) -> IntArray:
    """Replace each value by its index among the sorted distinct values."""
    return np.array(sorted(set(values.tolist()))).searchsorted(values)


def _compute_p_value(similarity: FloatArray, is_later: BoolArray, strata: IntArray, seed: int) -> float:
    # The weights must not depend on the sides, or the permutation test would be invalid.
    weights = np.full(len(is_later), 1 / len(is_later))
    return compute_permutation_p_value(_normalize_by_density(similarity, weights), is_later, strata, seed)


def _normalize_by_density(similarity: FloatArray, weights: FloatArray) -> FloatArray:
    """Divide by the local density, so that a rare sense has the weight that it has in the JSD."""
    root_density = np.sqrt(similarity @ weights)
    normalized: FloatArray = similarity / root_density
    normalized /= root_density[:, None]
    np.fill_diagonal(normalized, 0)
    return normalized
