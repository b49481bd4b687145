"""Assignment of single vectors to a word's current senses, whichever clusters their usages joined."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.word_state import WordState


class Assignments(NamedTuple):
    """One element per vector."""

    senses: IntArray  # the id of the nearest sense
    margins: FloatArray  # 1 at its centroid, and 0 at the boundary with another sense
    typicalities: FloatArray  # 1 at its centroid, and 0 at its members' mean distance; only for unit vectors


class SenseClassifier:
    """A nearest-centroid classifier. A sense that the user merged is a second centroid of its target."""

    def __init__(self, state: WordState) -> None:
        self.vector_sums: dict[int, FloatArray] = {}
        self.usage_counts: Counter[int] = Counter()
        # Includes the names that have become the word's ordinary meaning.
        self.name_ids = {sense.id for sense in state.senses if sense.kind == "name" or sense.is_lexicalized}
        sense_ids, means, merges = [], [], state.get_manual_merges()
        for sense in state.senses:
            if count := state.count_sense_usages(sense):
                sense_id, vector_sum = merges.get(sense.id, sense.id), state.sum_sense_vectors(sense)
                self.vector_sums[sense_id] = self.vector_sums.get(sense_id, 0) + vector_sum
                self.usage_counts[sense_id] += count
                sense_ids.append(sense_id)
                means.append(vector_sum / count)
        self._sense_ids, self._means = np.array(sense_ids), np.array(means)

    def classify_vectors(self, vectors: FloatArray) -> Assignments:
        """Requires at least one sense in `vector_sums`."""
        centroids = normalize_vectors(self._means)
        similarities = normalize_vectors(vectors) @ centroids.T
        nearest, best = similarities.argmax(1), similarities.max(1)
        senses = self._sense_ids[nearest]
        margins = (best[:, None] - similarities) / np.maximum(1 - centroids @ centroids.T, 1e-6)[nearest]
        # The length of a mean of unit vectors is their mean similarity to its direction.
        mean_distances = np.maximum(1 - np.linalg.norm(self._means, axis=1), 1e-3)[nearest]
        is_own = senses[:, None] == self._sense_ids
        return Assignments(senses, np.where(is_own, 1, margins).min(1), 1 - (1 - best) / mean_distances)
