"""How clearly the usages on one side of a split are unlike all usages on the other side."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_lscd.analysis.discovery.shortlist import MIN_SIDE_USAGES
from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.word_classes import NAME_THRESHOLD

# The share of a side that counts as a usage's neighbors: about the smallest group that is fully detected.
_NEIGHBOR_SHARE = 0.2
_MIN_SIDE_SHARE = 1 / 6
# The multiple of a novelty's approximate standard error that is subtracted, so that sample sizes are comparable.
_NOISE_PENALTY = 0.5


class Novelty(NamedTuple):
    value: float
    split: int


@dataclass(frozen=True)
class UsageSample:
    """Usages of one word. Each array has one row per usage."""

    positions: IntArray
    slice_indices: IntArray
    vectors: FloatArray
    name_probabilities: FloatArray

    def compute_cross_distance(self, split: int) -> float:
        """Return the mean cosine distance between the sides, in which a name contributes 0."""
        is_later, weights = self.slice_indices >= split, 1 - self.name_probabilities
        distances = (1 - self._similarities) * np.outer(weights, weights)
        return float(distances[is_later][:, ~is_later].mean())

    def measure_novelty(self, splits: IntArray, sampled_split: int) -> Novelty | None:
        """Return the highest novelty among `splits` and the change point, or None if each has too few usages.

        A side needs `_MIN_SIDE_SHARE` of the usages, or as many as the smaller side of `sampled_split` has.
        """
        # Splits with no usage between them are equivalent. The last one is the period of the first later usage.
        distinct_splits = {int((self.slice_indices < split).sum()): split for split in splits.tolist()}.values()
        counts = {split: self._count_smaller_side(split) for split in distinct_splits}
        counts = {split: count for split, count in counts.items() if count >= MIN_SIDE_USAGES}
        min_count = min(int(_MIN_SIDE_SHARE * len(self.positions)), self._count_smaller_side(sampled_split))
        values = [self._compute_novelty(self._get_sides(split)) for split in counts if counts[split] >= min_count]
        return Novelty(max(values), max(counts, key=self._compute_between_variance)) if values else None

    def select_representatives(self, split: int) -> list[int]:
        """Return the position of the earlier and of the later usage that is most specific to its side."""
        sides = [side & self._is_common if (side & self._is_common).any() else side for side in self._get_sides(split)]
        return [
            int(self.positions[side][self._compute_margins(side, other_side).argmax()])
            for side, other_side in (sides, sides[::-1])
        ]

    @cached_property
    def _unit_vectors(self) -> FloatArray:
        return normalize_vectors(self.vectors)

    @cached_property
    def _similarities(self) -> FloatArray:
        similarities: FloatArray = self._unit_vectors @ self._unit_vectors.T
        return similarities

    @cached_property
    def _is_common(self) -> BoolArray:
        """The usages that are not names."""
        return self.name_probabilities < NAME_THRESHOLD

    def _get_sides(self, split: int) -> list[BoolArray]:
        return [self.slice_indices < split, self.slice_indices >= split]

    def _count_smaller_side(self, split: int) -> int:
        return min(int((side & self._is_common).sum()) for side in self._get_sides(split))

    def _compute_between_variance(self, split: int) -> float:
        """Return the least-squares change point criterion, which dates a change better than the novelty does."""
        earlier, later = (self._unit_vectors[side & self._is_common] for side in self._get_sides(split))
        return float(np.square(later.mean(0) - earlier.mean(0)).sum() / (1 / len(earlier) + 1 / len(later)))

    def _compute_novelty(self, sides: list[BoolArray]) -> float:
        """Return the larger root-mean-square margin of the two `sides`, without names and discounted by their share.

        The squares keep their sign. They rank a distinct group above a small shift of all usages.
        """
        earlier, later = (side & self._is_common for side in sides)
        side_margins = self._compute_margins(earlier, later), self._compute_margins(later, earlier)
        margin = np.sqrt(max(0, *(np.mean(margins * np.abs(margins)) for margins in side_margins)))
        deviation = self._similarities[np.triu(np.outer(self._is_common, self._is_common), 1)].std()
        noise = _NOISE_PENALTY * deviation * np.sqrt(1 / earlier.sum() + 1 / later.sum())
        return float((margin - noise) * min(self._is_common[side].mean() for side in sides))

    def _compute_margins(self, side: BoolArray, other_side: BoolArray) -> FloatArray:
        """Return for each usage of `side` its similarity to its neighbors there, minus that in `other_side`.

        The expected margin is about 0 if the sides are alike, however many senses the word has.
        """
        similarities = self._similarities[side]
        within = np.sort(similarities[:, side])
        if side.sum() > 1:
            within = within[:, :-1]  # drops the usage itself
        margins = _average_largest(within) - _average_largest(np.sort(similarities[:, other_side]))
        return margins * (1 - self.name_probabilities[side])


def _average_largest(sorted_rows: FloatArray) -> FloatArray:
    count = max(1, round(_NEIGHBOR_SHARE * sorted_rows.shape[1]))
    means: FloatArray = sorted_rows[:, -count:].mean(1)
    return means
