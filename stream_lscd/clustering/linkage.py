"""Average-linkage agglomeration of weighted points, and the distances between clusters that it uses."""

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.thresholds import Thresholds

# The cosine distance between two usages of a cluster, as a fraction of the kernel's bandwidth.
_CLUSTER_SPREAD = 0.7


def compute_centroid_distances(sums: FloatArray, counts: FloatArray, thresholds: Thresholds) -> FloatArray:
    """Return the cosine distance between each pair of centroids, in units of the sense radius.

    The centroid of few usages is far from every other by noise alone, which is corrected for.
    """
    spread = _CLUSTER_SPREAD * thresholds.bandwidth
    lengths = np.sqrt(1 + spread / (1 - spread) / counts)
    centroids = normalize_vectors(sums) * lengths[:, None]
    distances: FloatArray = (1 - centroids @ centroids.T) / thresholds.sense_radius
    return distances


def agglomerate_points(distances: FloatArray, weights: FloatArray, max_distance: float) -> IntArray:
    """Merge groups while their weighted mean distance is below `max_distance`. Return labels 0, 1, ...

    Two points at an infinite distance never share a group. Each round merges all mutual nearest
    neighbours, which for average linkage equals merging one pair at a time.
    """
    distances, weights = distances.astype(np.float64), weights.astype(np.float64)
    # Rounding can make a matrix product asymmetric, and an asymmetric matrix may have no mutual pair.
    distances = (distances + distances.T) / 2
    labels = np.arange(len(weights))
    while len(weights) > 1:
        np.fill_diagonal(distances, np.inf)
        indices, nearest = np.arange(len(weights)), distances.argmin(1)
        is_target = (nearest[nearest] == indices) & (indices < nearest) & (distances[indices, nearest] < max_distance)
        if not is_target.any():
            break
        targets, sources = indices[is_target], nearest[is_target]
        shares = (weights[sources] / (weights[sources] + weights[targets]))[:, None]
        for matrix in (distances, distances.T):
            matrix[targets] = (1 - shares) * matrix[targets] + shares * matrix[sources]
        weights[targets] += weights[sources]
        is_kept = np.ones(len(weights), bool)
        is_kept[sources] = False
        new_indices = is_kept.cumsum() - 1
        new_indices[sources] = new_indices[targets]
        labels, weights, distances = new_indices[labels], weights[is_kept], distances[np.ix_(is_kept, is_kept)]
        distances = np.maximum(distances, distances.T)
    return labels
