"""A word's retained usages, names and ignored senses aside, counted by sense and period."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_lscd.clustering.linkage import compute_centroid_distances
from stream_lscd.domain.arrays import BoolArray, FloatArray, normalize_vectors
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import Sense, WordState, remap_labels
from stream_lscd.scoring.sense_tests import MIN_SENSE_DOCUMENTS, SenseCounts
from stream_lscd.scoring.usage_series import UsageSeries

# A usage is typical of a sense if it favours that sense as much as this quantile of its members do, or half
# as much as their median.
_TYPICAL_QUANTILE = 0.15
# In sense radii, between the centroids of a sense's earlier and later usages.
_MIN_MOVEMENT = 0.2
# The parent of a sense is a larger one within the radius that has this share of the word's usages.
_MIN_PARENT_SHARE = 0.1
# A sense is a topic of its parent if the mean distance between its usages is below both these fractions: of the
# kernel's bandwidth, and of that distance in the parent.
_TOPIC_SPREAD, _TOPIC_SPREAD_RATIO = 0.55, 0.8


class SenseHistory:
    """The periods are those of `usages`, except that `current_periods`, a pool, count as one."""

    def __init__(
        self, state: WordState, usages: UsageSeries, current_periods: Sequence[str], thresholds: Thresholds
    ) -> None:
        self._state, self._thresholds = state, thresholds
        self.senses = [sense for sense in state.senses if _is_reportable(sense)]
        self.usages = usages[np.isin(usages.senses, [sense.id for sense in self.senses])]
        self.child_ids: set[int] = set()  # the senses that have a parent, and are no topic of it
        self.counts: dict[int, SenseCounts] = {}

        periods = self.usages.periods
        is_current = np.isin(periods, current_periods)
        is_start = np.ones(len(periods), bool)
        is_start[1:] = (periods[1:] != periods[:-1]) & ~is_current[:-1]
        self._period_indices = is_start.cumsum() - 1
        self.starts: list[int] = np.flatnonzero(is_start).tolist()  # the index of each period's first usage
        self.periods: list[str] = periods[is_start].tolist()
        self.is_testable = bool(is_current.any()) and len(self.periods) > 1
        if self.is_testable:
            self._merge_topics()
            self._count_senses()

    def find_period(self, names: Sequence[str | None]) -> int:
        """Return the index of the last period that is in `names`, or 0."""
        return max((index for index, period in enumerate(self.periods) if period in names), default=0)

    def has_moved(self, sense: Sense, split: int) -> bool:
        """Return whether the usages of `sense` from period `split` differ in meaning from its earlier ones."""
        has_sense, is_later = self.usages.senses == sense.id, self._period_indices >= split
        directions = []
        for mask in (has_sense & ~is_later, has_sense & is_later):
            vectors = self.usages.unit_vectors[mask]
            if len(vectors) < MIN_SENSE_DOCUMENTS:
                return False
            directions.append(vectors.mean(0) / max(_compute_mean_similarity(vectors), 1e-9) ** 0.5)
        return bool(1 - directions[0] @ directions[1] >= _MIN_MOVEMENT * self._thresholds.sense_radius)

    def _merge_topics(self) -> None:
        """Count each topic as its parent: a sense that is near a larger one and has less varied contexts."""
        state, senses, usages = self._state, self.senses, self.usages
        sums = np.array([state.sum_sense_vectors(sense) for sense in senses])
        sizes = np.array([state.count_sense_usages(sense) for sense in senses])
        distances = compute_centroid_distances(sums, np.maximum(sizes, 1.0), self._thresholds)
        is_parent = (distances < 1) & (sizes > sizes[:, None]) & (sizes >= _MIN_PARENT_SHARE * sizes.sum())
        spreads = 1 - np.array([_compute_mean_similarity(usages.unit_vectors[usages.senses == s.id]) for s in senses])
        max_spreads = np.minimum(_TOPIC_SPREAD * self._thresholds.bandwidth, _TOPIC_SPREAD_RATIO * spreads)
        parent_ids: dict[int, int] = {}
        # Parents come first, so that a topic of a topic resolves to a sense.
        for index in np.argsort(-sizes, kind="stable").tolist():
            if is_parent[index].any() and not senses[index].is_edited:
                parent = int(np.where(is_parent[index], distances[index], np.inf).argmin())
                if spreads[index] < max_spreads[parent]:
                    parent_ids[senses[index].id] = parent_ids.get(senses[parent].id, senses[parent].id)
                else:
                    self.child_ids.add(senses[index].id)
        if parent_ids:
            self.senses = [sense for sense in senses if sense.id not in parent_ids]
            self.usages = replace(usages, senses=remap_labels(usages.senses, parent_ids))

    def _count_senses(self) -> None:
        frequency_by_period = {observations.period: observations.frequency for observations in self._state.history}
        frequencies = np.array([frequency_by_period[period] for period in self.periods])
        if not frequencies.all():
            frequencies = np.ones(len(frequencies))
        weights = _compute_usage_weights(self.usages)
        totals = np.bincount(self._period_indices, weights).astype(float)
        for sense in self.senses:
            is_member = self.usages.senses == sense.id
            masks = is_member, _find_typical_usages(self.usages.unit_vectors, is_member)
            members, typical = (np.bincount(self._period_indices, weights * mask).astype(float) for mask in masks)
            self.counts[sense.id] = SenseCounts(totals, members, typical, frequencies)


def _is_reportable(sense: Sense) -> bool:
    return sense.kind == "sense" and not sense.is_ignored and sense.merged_into is None


def _find_typical_usages(unit_vectors: FloatArray, is_member: BoolArray) -> BoolArray:
    """Return a mask of the usages that are clearly nearer to the members' centroid than to the others'."""
    if is_member.sum() < 2 or is_member.all():
        return is_member
    vector_sum = unit_vectors[is_member].sum(0)
    # A member is compared with the centroid of the other members.
    products = unit_vectors @ vector_sum - is_member
    lengths = np.sqrt(np.maximum(vector_sum @ vector_sum - is_member * (2 * products + 1), 1e-9))
    margins = products / lengths - unit_vectors @ normalize_vectors(unit_vectors.sum(0) - vector_sum)
    quantile, median = np.quantile(margins[is_member], [_TYPICAL_QUANTILE, 0.5])
    is_typical: BoolArray = margins >= max(min(quantile, median / 2), 0)
    return is_typical


def _compute_mean_similarity(unit_vectors: FloatArray) -> float:
    """Return the mean cosine of distinct pairs, an unbiased estimate of the squared length of their mean."""
    count, vector_sum = len(unit_vectors), unit_vectors.sum(0)
    return float(vector_sum @ vector_sum - count) / (count * (count - 1)) if count > 1 else 1


def _compute_usage_weights(usages: UsageSeries) -> FloatArray:
    """Divide a weight of 1 among the usages of each document, and again among those with one key.

    Boilerplate that recurs in every period has a single key, so it counts once.
    """
    weights = np.ones(len(usages))
    for column in (usages.documents, usages.keys):
        _, indices, counts = np.unique(column, return_inverse=True, return_counts=True)
        weights /= counts[indices]
    return weights
