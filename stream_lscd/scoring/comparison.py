"""The scores of a pair of samples, from their vectors and from their clusters (Periti et al. 2022, 2024)."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray, compute_cosine_distance, normalize_vectors, sum_by_label


class LabelledSample(NamedTuple):
    """One of two compared samples. A negative label excludes its usage from the scores that use labels."""

    vectors: FloatArray
    clusters: IntArray
    senses: IntArray


def compute_pair_scores(earlier: LabelledSample, later: LabelledSample) -> dict[str, float]:
    """Return the scores under their published field names."""
    samples = (earlier, later)
    scores = _compute_vector_scores(earlier.vectors, later.vectors)
    clusters = [sample.clusters[sample.clusters >= 0] for sample in samples]
    if all(map(len, clusters)):
        scores |= _compute_prototype_scores(_compute_prototypes(earlier), _compute_prototypes(later))
        scores["jsd"] = compute_jsd(*clusters)
        scores["sense_jsd"] = compute_jsd(*(sample.senses[sample.senses >= 0] for sample in samples))
    return scores


def compute_jsd(earlier: IntArray, later: IntArray) -> float:
    """Return the Jensen-Shannon divergence between two periods' labels, in bits: 0 to 1."""
    counters = Counter(earlier.tolist()), Counter(later.tolist())
    labels = sorted(counters[0].keys() | counters[1].keys())
    return float(compute_jsd_from_counts(np.array([[counter[label] for label in labels] for counter in counters])))


def compute_jsd_from_counts(counts: FloatArray | IntArray) -> FloatArray:
    """Return the Jensen-Shannon divergence in bits, for `counts` of shape (2, ..., labels)."""
    shares = counts / counts.sum(-1, keepdims=True)
    mixture = np.maximum((shares[0] + shares[1]) / 2, 1e-300)
    kl_divergences = (shares * np.log2(np.maximum(shares, 1e-300) / mixture)).sum(-1)
    jsd: FloatArray = ((kl_divergences[0] + kl_divergences[1]) / 2).clip(0, 1)
    return jsd


def _compute_vector_scores(earlier: FloatArray, later: FloatArray) -> dict[str, float]:
    means, unit_means, spreads = [], [], []
    for vectors in (earlier, later):
        labels = np.zeros(len(vectors), int)
        means.append(sum_by_label(vectors, labels, 1)[0] / len(vectors))
        unit_means.append(sum_by_label(vectors, labels, 1, normalize=True)[0] / len(vectors))
        spreads.append(1 - unit_means[-1] @ normalize_vectors(means[-1]))
    return {
        "cd": float(compute_cosine_distance(*means)),  # also known as PRT
        "div": float(abs(spreads[0] - spreads[1])),  # the change in the mean cosine distance from the mean vector
        "apd": max(0.0, float(1 - unit_means[0] @ unit_means[1])),  # the mean cosine distance over all pairs
    }


def _compute_prototypes(sample: LabelledSample) -> FloatArray:
    """Return the mean vector of each cluster in `sample`."""
    labels, indices, counts = np.unique(sample.clusters, return_inverse=True, return_counts=True)
    means: FloatArray = sum_by_label(sample.vectors, indices, len(counts)) / counts[:, None]
    return means[labels >= 0]


def _compute_prototype_scores(earlier: FloatArray, later: FloatArray) -> dict[str, float]:
    """`pdis`, `pdiv` and `apdp` are `cd`, `div` and `apd` for prototypes. `apdp` uses the Canberra distance."""
    spreads = [compute_cosine_distance(side, side.mean(0)).mean() for side in (earlier, later)]
    canberra_sum = 0.0
    for prototype in earlier:
        canberra_sum += (abs(later - prototype) / np.maximum(abs(later) + abs(prototype), 1e-30)).sum()
    return {
        "pdis": float(compute_cosine_distance(earlier.mean(0), later.mean(0))),
        "pdiv": float(abs(spreads[0] - spreads[1])),
        "apdp": float(canberra_sum / (len(earlier) * len(later))),
    }
