"""The first stage: ranking the whole vocabulary by the shift of its context vectors."""

from typing import NamedTuple

import numpy as np

from stream_lscd.analysis.discovery.concordance import Concordance
from stream_lscd.analysis.discovery.context_vectors import ContextVectorizer
from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, normalize_vectors

_MAX_WORD_USAGES = 1600  # divided equally among the slices
MIN_SIDE_USAGES = 3
# The multiple of 1 / n_earlier + 1 / n_later, the order of a squared distance's standard error, that is subtracted.
_NOISE_PENALTY = 0.75
# Added to the squared norms that divide a shift, so that noise does not dominate mean vectors near zero.
_NORM_SMOOTHING = 0.01
# The weight of a shift without a rise in frequency. The logarithm of a rise is added to it.
_BASE_WEIGHT = 0.3


class Candidate(NamedTuple):
    word_index: int
    split: int  # the index of the first later slice
    score: float


def find_valid_splits(counts: IntArray, min_count: int) -> BoolArray:
    """Return (..., slices - 1): whether both sides of each boundary between slices have `min_count`."""
    is_valid: BoolArray = np.minimum(*_sum_sides(counts)) >= min_count
    return is_valid


def rank_candidates(
    concordance: Concordance, vectorizer: ContextVectorizer, min_count: int, favors_rising: bool
) -> list[Candidate]:
    """Return the words with a positive score, best first, each at the split that maximizes its score.

    `favors_rising` weights a shift by the word's rise in frequency. A new sense adds usages to those of the old
    ones, but so does a topic, and only the encoder distinguishes the two.
    """
    positions = _sample_usages(concordance)
    sample_counts, token_counts = concordance.count_by_slice(positions), concordance.token_counts
    scores = _estimate_shifts(_sum_vectors(concordance, vectorizer, positions), sample_counts)
    if favors_rising:
        earlier_rates, later_rates = ((side + 1) / (side + 1).sum(0) for side in _sum_sides(token_counts))
        scores *= _BASE_WEIGHT + np.maximum(np.log(later_rates / earlier_rates), 0)
    scores *= find_valid_splits(token_counts, min_count) & find_valid_splits(sample_counts, MIN_SIDE_USAGES)
    best_scores, best_splits = scores.max(1), scores.argmax(1) + 1
    return [
        Candidate(index, int(best_splits[index]), float(best_scores[index]))
        for index in np.argsort(-best_scores, kind="stable").tolist()
        if best_scores[index] > 0
    ]


def _sum_sides(counts: IntArray) -> tuple[IntArray, IntArray]:
    """Return the sums of (..., slices) before and after each boundary between slices."""
    totals = counts.cumsum(-1)
    return totals[..., :-1], totals[..., -1:] - totals[..., :-1]


def _sample_usages(concordance: Concordance) -> IntArray:
    """Return sorted positions, with the same expected maximum for each word and slice."""
    corpus, positions = concordance.corpus, np.sort(concordance.usage_positions)
    counts = concordance.count_by_slice(positions)[corpus.word_indices[positions], corpus.slice_indices[positions]]
    return positions[
        np.random.default_rng(0).random(len(counts)) * counts < _MAX_WORD_USAGES / len(corpus.slice_periods)
    ]


def _sum_vectors(concordance: Concordance, vectorizer: ContextVectorizer, positions: IntArray) -> FloatArray:
    """Return the sums of unit vectors at the sorted `positions`: (slices, words, width)."""
    corpus, sums = concordance.corpus, []
    starts = corpus.slice_indices[positions].searchsorted(np.arange(1, len(corpus.slice_periods)))
    for slice_positions in np.split(positions, starts):
        vectors = vectorizer.compute_vectors(slice_positions)
        # Subtracting the slice's mean removes shifts that all words share, such as a change of style.
        centered = normalize_vectors(vectors - vectors.sum(0) / max(len(vectors), 1))
        sums.append(concordance.create_word_indicator(slice_positions) @ centered)
    return np.stack(sums)


def _estimate_shifts(sums: FloatArray, counts: IntArray) -> FloatArray:
    """Return (words, slices - 1): the squared distance between the two sides' means, relative to their norms.

    Squared norms are mean products of distinct usages, so sampling noise does not inflate them.
    """
    earlier = sums.cumsum(0, out=sums)[:-1]
    later = sums[-1] - earlier
    earlier_counts, later_counts = (np.maximum(side, 2) for side in _sum_sides(counts))
    squared_norms = sum(
        (np.vecdot(side, side).T - count) / (count * (count - 1))
        for side, count in ((earlier, earlier_counts), (later, later_counts))
    )
    squared_distances = squared_norms - 2 * np.vecdot(earlier, later).T / (earlier_counts * later_counts)
    noise = _NOISE_PENALTY * (1 / earlier_counts + 1 / later_counts)
    shifts: FloatArray = (squared_distances - noise) / (np.maximum(squared_norms, 0) + _NORM_SMOOTHING)
    return shifts
