"""APP, affinity propagation a posteriori (Periti et al. 2022): updates one word's clusters with a period."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from stream_lscd.clustering.linkage import compute_centroid_distances
from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import TRIMMED, Cluster, WordState, remap_labels

# Affinity propagation is quadratic, so a larger sample is clustered in steps of this many usages.
STEP_USAGES = 2000
# An idle cluster is pruned when the probability of so long an absence is below this.
_MAX_ABSENCE_PROBABILITY = 0.01
# A lower bound on a cluster's share of usages. It bounds the lifetime of rare clusters, and so their number.
_MIN_SHARE = 0.001
# In sense radii. Clusters cannot split, so one must not combine usages that may prove to be two senses.
_MAX_MERGE_DISTANCE = 0.6


class IncrementalClustering:
    """Adds `vectors` to `state.clusters`. Until `is_done`, cluster `get_points()` and call `apply_labels`."""

    def __init__(self, state: WordState, vectors: FloatArray) -> None:
        self._state, self.vectors = state, vectors
        self._first_new_id = state.next_cluster_id
        self.labels: IntArray = np.zeros(0, np.int32)
        self.merged_into: dict[int, int] = {}

    @property
    def is_done(self) -> bool:
        return len(self.labels) == len(self.vectors)

    def get_points(self) -> FloatArray:
        """Return the mean of each existing cluster, followed by the next batch of vectors."""
        means = [cluster.mean[None] for cluster in self._state.clusters]
        return np.concatenate([*means, self._get_batch()], dtype=np.float32)

    def apply_labels(self, labels: IntArray, thresholds: Thresholds | None) -> None:
        """Apply the `labels` of `get_points()`. The members of an existing cluster follow its mean.

        With `thresholds`, clusters of different senses stay apart, and so do distant centroids.
        """
        batch, old_clusters = self._get_batch(), self._state.clusters
        old_by_label = group_indices(labels[: len(old_clusters)])
        members_by_label = group_indices(labels[len(old_clusters) :])
        batch_labels = np.zeros(len(batch), np.int32)
        merges: dict[int, int] = {}
        clusters = []
        for label in sorted(old_by_label.keys() | members_by_label.keys()):
            group = [old_clusters[index] for index in old_by_label[label]]
            targets = _merge_clusters(group, thresholds, merges)
            members = np.array(members_by_label[label], int)
            for index, indices in group_indices(_find_nearest_clusters(targets, batch[members])).items():
                addition = Cluster(-1, batch[members[indices]].sum(0, np.float64).astype(np.float32), len(indices))
                target = targets[index] if index >= 0 else None
                if target is None or not _are_near(target, addition, thresholds):
                    clusters.append(target := self._create_cluster())
                target.vector_sum = target.vector_sum + addition.vector_sum
                target.count += addition.count
                batch_labels[members[indices]] = target.id
            clusters += targets
        self._state.clusters = sorted(clusters, key=lambda cluster: cluster.id)
        self._remap_labels(merges)
        self.merged_into |= merges
        self.labels = np.concatenate([self.labels, batch_labels])

    def trim_clusters(self, share: float, include_history: bool) -> None:
        """Drop new clusters with at most `share` of the period's usages.

        With `include_history`, drop any cluster with at most `share` of the members of all clusters.
        """
        clusters = self._state.clusters
        n_usages = sum(cluster.count for cluster in clusters) if include_history else len(self.labels)
        trimmed = {
            cluster.id: TRIMMED
            for cluster in clusters
            if (include_history or cluster.id >= self._first_new_id) and cluster.count <= share * n_usages
        }
        self._state.clusters = [cluster for cluster in clusters if cluster.id not in trimmed]
        self._remap_labels(trimmed)

    def _get_batch(self) -> FloatArray:
        return self.vectors[len(self.labels) : len(self.labels) + STEP_USAGES].astype(np.float32)

    def _create_cluster(self) -> Cluster:
        cluster = Cluster(self._state.next_cluster_id, np.zeros(self.vectors.shape[1], np.float32))
        self._state.next_cluster_id += 1
        return cluster

    def _remap_labels(self, mapping: dict[int, int]) -> None:
        if mapping:
            self.labels = remap_labels(self.labels, mapping)
            self._state.remap_clusters(mapping)


def group_indices(labels: IntArray) -> defaultdict[int, list[int]]:
    """Map each label to its indices in `labels`."""
    indices_by_label = defaultdict(list)
    for index, label in enumerate(labels.tolist()):
        indices_by_label[label].append(index)
    return indices_by_label


def _are_near(a: Cluster, b: Cluster, thresholds: Thresholds | None) -> bool:
    if thresholds is None:
        return True
    sums, counts = np.array([a.vector_sum, b.vector_sum]), np.array([a.count, b.count], float)
    return bool(compute_centroid_distances(sums, counts, thresholds)[0, 1] < _MAX_MERGE_DISTANCE)


def _merge_clusters(group: list[Cluster], thresholds: Thresholds | None, merges: dict[int, int]) -> list[Cluster]:
    """Merge each cluster of `group` into the largest one that `thresholds` allows. Record ids in `merges`."""

    def get_sense(cluster: Cluster) -> int | None:
        return cluster.sense if thresholds and cluster.is_confirmed else None

    targets: list[Cluster] = []
    for cluster in sorted(group, key=lambda cluster: -cluster.count):
        for target in targets:
            if get_sense(target) == get_sense(cluster) and _are_near(target, cluster, thresholds):
                merges[cluster.id] = target.id
                target.merge_cluster(cluster)
                break
        else:
            targets.append(cluster)
    return targets


def _find_nearest_clusters(clusters: list[Cluster], vectors: FloatArray) -> IntArray:
    """Return the index of the nearest of `clusters` for each of `vectors`, or -1 if there is none."""
    if len(clusters) < 2:
        return np.full(len(vectors), len(clusters) - 1)
    centroids = normalize_vectors(np.array([cluster.vector_sum for cluster in clusters]))
    nearest: IntArray = (vectors @ centroids.T).argmax(1)
    return nearest


def age_clusters(
    state: WordState, labels: IntArray, max_idle: int | None, protected_ids: Collection[int]
) -> list[Cluster]:
    """Update the idle counters with a period's `labels`. Remove and return the expired clusters."""
    active_ids = set(labels.tolist())
    retained: list[Cluster] = []
    pruned: list[Cluster] = []
    for cluster in state.clusters:
        cluster.n_idle_usages += len(labels)
        cluster.n_idle_periods += 1
        if cluster.id in active_ids:
            cluster.n_active_usages += cluster.n_idle_usages
            cluster.n_idle_usages = cluster.n_idle_periods = 0
        n_expected = cluster.n_idle_usages * max(cluster.count / max(cluster.n_active_usages, 1), _MIN_SHARE)
        is_idle = max_idle and cluster.n_idle_periods >= max_idle
        if is_idle and math.exp(-n_expected) < _MAX_ABSENCE_PROBABILITY and cluster.id not in protected_ids:
            pruned.append(cluster)
        else:
            retained.append(cluster)
    state.clusters = retained
    return pruned
