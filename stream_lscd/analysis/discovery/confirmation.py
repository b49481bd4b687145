"""The second stage: successive halving of the shortlist on the encoder's vectors.

Each round spends an equal part of the budget on the most promising words, so it takes fewer words to larger samples.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_lscd.analysis.discovery.concordance import Concordance
from stream_lscd.analysis.discovery.novelty import UsageSample
from stream_lscd.analysis.discovery.shortlist import Candidate, find_valid_splits
from stream_lscd.domain.arrays import FloatArray, IntArray
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.word_classes import get_name_probabilities
from stream_lscd.inference.requests import EmbeddingRequest
from stream_lscd.inference.scheduler import InferenceScheduler

# A word's usages after each round. The first sample is too small for a novelty, and only screens out the words
# whose usages are all alike or are names.
SAMPLE_SIZES = (8, 24, 56, 120)
# A small budget omits the last rounds rather than leave fewer words in them.
_MIN_LAST_ROUND_WORDS = 30
_SHORTLIST_EXPONENT = 1 / 3  # of the shortlist's score, by which a novelty is multiplied
# The multiple of cross distance / sqrt(sample size) that is added to a novelty as its upper confidence bound.
_EXPLORATION_WEIGHT = 2


class Finding(NamedTuple):
    candidate: Candidate
    sample: UsageSample


@dataclass
class _Trial:
    """The state of one shortlisted word."""

    candidate: Candidate
    positions: IntArray  # in sampling order
    vector_chunks: list[FloatArray] = field(default_factory=list)
    round_count: int = 0
    priority: float = 0
    finding: Finding | None = None

    def get_pending_positions(self, sample_size: int) -> IntArray:
        return self.positions[sum(map(len, self.vector_chunks)) : sample_size]


class ShortlistConfirmer:
    """If `detects_names`, the scheduler's vectors have word classes, and the names among usages are excluded."""

    def __init__(
        self, concordance: Concordance, scheduler: InferenceScheduler, min_count: int, detects_names: bool
    ) -> None:
        self._concordance, self._scheduler = concordance, scheduler
        self._min_count, self._detects_names = min_count, detects_names

    def confirm_candidates(
        self, candidates: list[Candidate], budget: int, listener: ProgressListener | None
    ) -> list[Finding]:
        """Embed at most `budget` usages. Return the findings by the number of rounds completed, then by score."""
        sample_sizes, progress = _select_sample_sizes(budget), ProgressReporter(budget, listener)
        all_trials = trials = [
            _Trial(candidate, order_usages(self._concordance, candidate)[: sample_sizes[-1]])
            for candidate in candidates[: budget // len(sample_sizes) // sample_sizes[0]]
        ]
        for round_index, sample_size in enumerate(sample_sizes):
            # What a round does not spend passes to the later ones.
            costs = np.cumsum([len(trial.get_pending_positions(sample_size)) for trial in trials])
            trials = trials[: costs.searchsorted(budget // (len(sample_sizes) - round_index), "right")]
            budget -= self._extend_samples(trials, sample_size, progress)
            for trial in trials:
                self._score_trial(trial)
            trials.sort(key=lambda trial: -trial.priority)
        ranked = [(trial.round_count, trial.finding) for trial in all_trials if trial.finding]
        ranked.sort(key=lambda entry: (-entry[0], -entry[1].candidate.score))
        return [finding for _, finding in ranked]

    def _extend_samples(self, trials: list[_Trial], sample_size: int, progress: ProgressReporter) -> int:
        """Embed each trial's usages up to `sample_size`, and return the number embedded."""
        corpus, language, usage_count = self._concordance.corpus, self._concordance.language, 0
        requests = (
            (trial, EmbeddingRequest([corpus.extract_usage(position, language) for position in positions]))
            for trial in trials
            if (positions := trial.get_pending_positions(sample_size).tolist())
        )
        for trial, vectors in self._scheduler.run_requests(requests):
            trial.vector_chunks.append(vectors)
            usage_count += len(vectors)
            progress.report_work(f"Embedding: {len(trials):,} words, {sample_size} usages each", len(vectors))
        return usage_count

    def _score_trial(self, trial: _Trial) -> None:
        candidate, vectors = trial.candidate, np.concatenate(trial.vector_chunks)
        positions, name_probabilities = trial.positions[: len(vectors)], np.zeros(len(vectors), np.float32)
        if self._detects_names:
            name_probabilities[:] = get_name_probabilities(vectors)
        sample = UsageSample(positions, self._concordance.corpus.slice_indices[positions], vectors, name_probabilities)
        weight = candidate.score**_SHORTLIST_EXPONENT
        trial.priority = weight * _EXPLORATION_WEIGHT * sample.compute_cross_distance(candidate.split)
        trial.priority /= np.sqrt(SAMPLE_SIZES[trial.round_count])
        trial.round_count, trial.finding = trial.round_count + 1, None
        if trial.round_count > 1:
            is_valid = find_valid_splits(self._concordance.token_counts[candidate.word_index], self._min_count)
            novelty = sample.measure_novelty(np.flatnonzero(is_valid) + 1, candidate.split)
            if novelty and novelty.value > 0:
                trial.priority += (score := weight * novelty.value)
                trial.finding = Finding(Candidate(candidate.word_index, novelty.split, score), sample)


def order_usages(concordance: Concordance, candidate: Candidate) -> IntArray:
    """Return the word's positions so that every prefix is a random sample, balanced between sides and slices."""
    positions = concordance.get_positions(candidate.word_index)
    slice_indices = concordance.corpus.slice_indices[positions]
    random_keys = np.random.default_rng(candidate.word_index).random((3, len(positions)))
    slice_ranks = _rank_within_groups(random_keys[0], slice_indices)
    side_ranks = _rank_within_groups(slice_ranks + random_keys[1], (slice_indices >= candidate.split).astype(int))
    return positions[np.argsort(side_ranks + random_keys[2])]


def _rank_within_groups(keys: FloatArray, groups: IntArray) -> IntArray:
    """Return the rank of each key among those of its group. `groups` is sorted."""
    ranks = np.empty(len(keys), int)
    ranks[np.lexsort((keys, groups))] = np.arange(len(keys)) - groups.searchsorted(groups)
    return ranks


def _select_sample_sizes(budget: int) -> tuple[int, ...]:
    """Return the longest prefix of `SAMPLE_SIZES`, of two or more, whose last round has `_MIN_LAST_ROUND_WORDS`."""
    round_count = 2
    for count, (previous_size, size) in enumerate(pairwise(SAMPLE_SIZES), 2):
        if budget / count >= _MIN_LAST_ROUND_WORDS * (size - previous_size):
            round_count = count
    return SAMPLE_SIZES[:round_count]
