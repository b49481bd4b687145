"""The partition of a word's clusters into senses and sub-senses. It is recomputed at each close."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from stream_lscd.clustering.app import group_indices
from stream_lscd.clustering.linkage import agglomerate_points, compute_centroid_distances
from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_classes import NAME_THRESHOLD
from stream_lscd.domain.word_state import Cluster, Sense, WordState

# Fractions of the sense radius. The hysteresis is subtracted from distances within a sense and added to
# those between senses, so that a pair near the radius does not split and merge in alternate periods.
_HYSTERESIS, _SUBSENSE_RADIUS, _NAME_DISTANCE = 0.1, 0.6, 0.5
# The encoder spreads some words' usages more than others'. The radius is scaled by the word's mean distance
# between usages over the typical one, within limits that keep a word with one sense from splitting by topic.
_TYPICAL_SPREAD, _RADIUS_SCALES = 0.35, (0.7, 1.5)
# A group is a fixed phrase or a template if the mean distance between its usages is below this, and below
# half that of the other usages. It joins a group within this many radii that has this share of those usages.
_PHRASE_SPREAD, _PHRASE_RADIUS, _MIN_PARENT_SHARE = 0.14, 2, 0.1
_MIN_SENSE_USAGES = 3
# A group is a sense if it has the first share of all usages, or the second in some range of periods.
# Half of either suffices for an existing sense.
_MIN_TOTAL_SHARE, _MIN_PEAK_SHARE = 0.03, 0.04
_MIN_SUBSENSE_USAGES, _MIN_SUBSENSE_SHARE = 5, 0.1
# A group is a name if its mean probability exceeds `NAME_THRESHOLD`. This margin favours its previous kind.
_NAME_MARGIN = 0.05
# A name is the word's ordinary meaning once it has this share in each of this many periods, in this many usages.
_ORDINARY_SHARE, _ORDINARY_PERIODS, _ORDINARY_USAGES = 0.5, 3, 30


@dataclass
class Group:
    """Clusters that form one sense, or outliers."""

    clusters: list[Cluster]
    overlaps: dict[int, float]  # the weight of the clusters that were confirmed in each sense, by sense id
    is_active: bool  # whether any of `clusters` is not pruned
    kind: Literal["sense", "name"] = "sense"
    is_lexicalized: bool = False
    is_supported: bool = False

    @property
    def count(self) -> int:
        return sum(cluster.count for cluster in self.clusters)

    @cached_property
    def direction(self) -> FloatArray:
        return normalize_vectors(np.sum([cluster.vector_sum for cluster in self.clusters], 0))


class ClusterGrouper:
    """Groups the clusters of `state`, whose history already includes the current period."""

    def __init__(self, state: WordState, thresholds: Thresholds, min_documents: int) -> None:
        self._min_documents, self._has_word_classes = min_documents, thresholds.has_word_classes
        self._senses = {sense.id: sense for sense in state.senses}
        self._clusters, self._active_count = state.list_all_clusters(), len(state.clusters)
        owners = [cluster.sense if cluster.is_confirmed else None for cluster in self._clusters]
        for sense in state.senses:
            if sense.pruned.count:
                self._clusters.append(sense.pruned)
                owners.append(sense.id)
        self._owners = np.array([-1 if owner is None else owner for owner in owners])
        self._counts = np.array([cluster.count for cluster in self._clusters], float)
        self._name_sums = np.array([cluster.name_sum for cluster in self._clusters])
        self._observed, self._period_sizes = _count_observed_usages(state, self._clusters)
        self._sums = np.array([cluster.vector_sum for cluster in self._clusters])
        self._distances = compute_centroid_distances(self._sums, self._counts, thresholds)
        spread = self._compute_spread(np.ones(len(self._clusters), bool)) if self._has_word_classes else _TYPICAL_SPREAD
        self._radius_scale = float(np.clip(spread / _TYPICAL_SPREAD, *_RADIUS_SCALES))
        self._distances /= self._radius_scale
        name_shares = self._name_sums / self._counts
        self._distances += _NAME_DISTANCE * np.square(name_shares - name_shares[:, None])

    def group_clusters(self) -> list[Group]:
        """Return the groups, largest first, and set `subsense` in their clusters. At least one is supported."""
        index_sets = list(group_indices(self._link_clusters()).values())
        groups = [self._create_group(indices) for indices in index_sets]
        # Names are too varied to form large groups, so the small ones are pooled.
        is_pooled = [group.kind == "name" and not group.is_supported for group in groups]
        if pooled := [index for indices, flag in zip(index_sets, is_pooled, strict=True) if flag for index in indices]:
            groups = [group for group, flag in zip(groups, is_pooled, strict=True) if not flag]
            groups.append(pool := self._create_group(sorted(pooled)))
            pool.kind, pool.is_lexicalized, pool.is_supported = "name", False, self._is_attested(pool)
        groups.sort(key=lambda group: -group.count)
        active_groups = [group for group in groups if group.is_active] or groups
        active_groups[0].is_supported |= not any(group.is_supported for group in active_groups)
        return groups

    def _link_clusters(self) -> IntArray:
        owners = self._owners
        has_owners, is_same = (owners >= 0) & (owners >= 0)[:, None], owners == owners[:, None]
        distances = self._distances + has_owners * np.where(is_same, -_HYSTERESIS, _HYSTERESIS)
        # An edited sense neither splits nor merges.
        is_edited = np.isin(owners, [sense.id for sense in self._senses.values() if sense.is_edited])
        distances[has_owners & ~is_same & (is_edited | is_edited[:, None])] = np.inf
        distances[is_same & is_edited] = -1
        labels = agglomerate_points(distances, self._counts, 1)
        if self._has_word_classes:
            for label in np.unique(labels).tolist():
                self._absorb_fixed_phrase(labels, labels == label, distances)
        return labels

    def _absorb_fixed_phrase(self, labels: IntArray, mask: BoolArray, distances: FloatArray) -> None:
        """Relabel the group `mask` if it is a fixed phrase, which stands apart without being another sense."""
        counts = self._counts
        is_name = self._name_sums[mask].sum() > NAME_THRESHOLD * counts[mask].sum()
        if is_name or mask.all() or self._compute_spread(mask) >= min(_PHRASE_SPREAD, self._compute_spread(~mask) / 2):
            return
        row = np.average(distances[np.ix_(mask, ~mask)], 0, counts[mask])
        sizes, totals = (np.bincount(labels[~mask], counts[~mask] * values) for values in (1, row))
        means = np.where(sizes >= _MIN_PARENT_SHARE * sizes.sum(), totals / np.maximum(sizes, 1), np.inf)
        if means.min() * self._radius_scale < _PHRASE_RADIUS:
            labels[mask] = means.argmin()

    def _compute_spread(self, mask: BoolArray) -> float:
        """Return the mean cosine distance between two usages of the clusters `mask`, or infinity for too few."""
        count, vector_sum = float(self._counts[mask].sum()), self._sums[mask].sum(0)
        if count < _MIN_SENSE_USAGES:
            return np.inf
        return 1 - (float(vector_sum @ vector_sum) - count) / (count * (count - 1))

    def _create_group(self, indices: list[int]) -> Group:
        # Every period has the same weight, so that a sense's id follows its oldest usages, not a recent surge.
        counts, observed = self._counts[indices], self._observed[:, indices]
        weights = (observed / self._period_sizes[:, None]).sum(0) + counts / self._counts.sum()
        by_owner = group_indices(self._owners[indices])
        overlaps = {owner: float(weights[members].sum()) for owner, members in by_owner.items() if owner >= 0}
        group = Group([self._clusters[index] for index in indices], overlaps, min(indices) < self._active_count)
        previous = self._senses[max(overlaps, key=overlaps.__getitem__)] if overlaps else None

        margin = 0 if previous is None else _NAME_MARGIN if previous.kind == "sense" else -_NAME_MARGIN
        if (
            sum(cluster.name_sum + cluster.n_headings for cluster in group.clusters)
            > (NAME_THRESHOLD + margin) * group.count
        ):
            is_continued = previous is not None and previous.is_lexicalized and self._is_main_part(indices, previous)
            group.is_lexicalized = is_continued or self._is_ordinary_meaning(group, observed.sum(1))
            group.kind = "sense" if group.is_lexicalized else "name"
        group.is_supported = self._is_supported(group, indices, previous)
        self._assign_subsenses(indices)
        return group

    def _is_main_part(self, indices: list[int], sense: Sense) -> bool:
        counts = self._counts * (self._owners == sense.id)
        return bool(2 * counts[indices].sum() >= counts.sum())

    def _is_attested(self, group: Group) -> bool:
        documents = {document for cluster in group.clusters for document in cluster.summary.document_hashes}
        return group.count >= _MIN_SENSE_USAGES and len(documents) >= self._min_documents

    def _is_supported(self, group: Group, indices: list[int], previous: Sense | None) -> bool:
        factor = 1.0
        if previous and self._is_main_part(indices, previous):
            if previous.is_edited or previous.reported_status != "minor":
                return True
            factor = 0.5
        elif not self._is_attested(group):
            return False
        if group.count >= factor * _MIN_TOTAL_SHARE * self._counts.sum():
            return True
        return _compute_peak_share(self._observed[:, indices].sum(1), self._period_sizes) >= factor * _MIN_PEAK_SHARE

    def _is_ordinary_meaning(self, group: Group, observed: FloatArray) -> bool:
        counts, sizes = observed[-_ORDINARY_PERIODS:], self._period_sizes[-_ORDINARY_PERIODS:]
        is_dominant = len(counts) == _ORDINARY_PERIODS and (counts >= _ORDINARY_SHARE * sizes).all()
        is_heading = 2 * sum(cluster.n_headings for cluster in group.clusters) > group.count
        return bool(is_dominant and counts.sum() >= _ORDINARY_USAGES and not is_heading)

    def _assign_subsenses(self, indices: list[int]) -> None:
        """Number the large parts of a group from 0, by size. Its other clusters get None."""
        counts = self._counts[indices]
        labels = agglomerate_points(self._distances[np.ix_(indices, indices)], counts, _SUBSENSE_RADIUS)
        sizes = np.bincount(labels, counts)
        min_size = max(_MIN_SUBSENSE_USAGES, _MIN_SUBSENSE_SHARE * counts.sum())
        ranks = {label: rank for rank, label in enumerate(np.argsort(-sizes, kind="stable").tolist())}
        for index, label in zip(indices, labels.tolist(), strict=True):
            self._clusters[index].subsense = ranks[label] if sizes[label] >= min_size else None


def _count_observed_usages(state: WordState, clusters: Sequence[Cluster]) -> tuple[FloatArray, FloatArray]:
    """Return the counts in `state.history`, without near duplicates: by period and cluster, and by period."""
    index_by_id = {cluster.id: index for index, cluster in enumerate(clusters) if cluster.id >= 0}
    counts = np.zeros((len(state.history), len(clusters) + 1))
    for row, observations in zip(counts, state.history, strict=True):
        labels = observations.clusters[observations.documents != 0].tolist()
        row += np.bincount([index_by_id.get(label, len(clusters)) for label in labels], minlength=len(row))
    return counts[:, :-1], np.maximum(counts.sum(1), 1)


def _compute_peak_share(counts: FloatArray, totals: FloatArray) -> float:
    """Return the highest share in any range of periods, after subtracting a standard error from its count."""
    count_sums, total_sums = np.r_[0, counts.cumsum()], np.r_[0, totals.cumsum()]
    range_counts, range_totals = count_sums - count_sums[:, None], total_sums - total_sums[:, None]
    is_valid = range_counts >= _MIN_SENSE_USAGES
    return float(((range_counts[is_valid] - np.sqrt(range_counts[is_valid])) / range_totals[is_valid]).max(initial=0))
