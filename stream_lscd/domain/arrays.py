"""Array types and the vector operations that clustering and scoring share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer[Any]]

# Rows converted to float64 at a time, which bounds temporary memory.
_BLOCK_ROWS = 4096


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to unit length along the last axis, in float32 or wider."""
    vectors = vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
    norms = np.sqrt(np.add.reduce(vectors * vectors, axis=-1, keepdims=True))
    unit_vectors: FloatArray = vectors / np.maximum(norms, 1e-12)
    return unit_vectors


def concatenate_periods(vectors: Mapping[str, FloatArray], periods: Sequence[str]) -> FloatArray:
    """Concatenate the vectors of `periods` in order. A single period's array is not copied."""
    if len(periods) == 1:
        return vectors[periods[0]]
    return np.concatenate([vectors[period] for period in periods])


def compute_cosine_distance(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return 1 - cos(a, b) along the last axis."""
    distance: FloatArray = np.maximum(1 - (normalize_vectors(a) * normalize_vectors(b)).sum(-1), 0)
    return distance


def sum_by_label(vectors: FloatArray, labels: IntArray, n_labels: int, normalize: bool = False) -> FloatArray:
    """Sum `vectors` by label into shape (n_labels, width). Negative labels are excluded."""
    sums = np.zeros((n_labels, vectors.shape[1]))
    for start in range(0, len(vectors), _BLOCK_ROWS):
        block = vectors[start : start + _BLOCK_ROWS].astype(np.float64)
        membership = np.arange(n_labels)[:, None] == labels[start : start + _BLOCK_ROWS]
        sums += membership @ (normalize_vectors(block) if normalize else block)
    return sums


def count_distinct(values: NDArray[Any]) -> int:
    # Faster than np.unique for the few hundred values of a period.
    return len(set(values.tolist()))
