"""Polysemy from multiresolution grids (Xypolopoulos, Tixier and Vazirgiannis 2021)."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors

# Tuned on words that are not in the benchmark.
N_AXES, N_LEVELS = 2, 5
# The score grows with the sample size, so every score is normalized to this size.
SAMPLE_SIZE = 30


class PolysemyGrid(NamedTuple):
    """A fixed projection onto the unit square, so that scores are comparable across words and periods."""

    # Stored by position: the field order is part of the store format.
    axes: list[list[float]]
    offsets: list[float]

    @classmethod
    def from_vectors(cls, vectors: FloatArray, n_axes: int = N_AXES) -> "PolysemyGrid":
        """Fit `n_axes` principal components, scaled by a common minimum and range."""
        unit_vectors = normalize_vectors(vectors).astype(np.float64)
        mean = unit_vectors.mean(0)
        axes = np.linalg.svd(unit_vectors - mean, full_matrices=False).Vh[:n_axes]
        points = (unit_vectors - mean) @ axes.T
        scale = max(np.ptp(points), 1e-9)
        return cls((axes / scale).tolist(), ((-mean @ axes.T - points.min()) / scale).tolist())

    def assign_cells(self, vectors: FloatArray, level: int) -> IntArray:
        """Return cell coordinates of shape (vectors, axes), with 2 ** `level` cells per axis."""
        points = normalize_vectors(vectors) @ np.transpose(self.axes) + self.offsets
        cells: IntArray = np.clip(np.floor(points * 2**level), 0, 2**level - 1).astype(int)
        return cells

    def compute_score(self, vectors: FloatArray, n_levels: int = N_LEVELS) -> float | None:
        """Return the expected grid coverage, or None for fewer than `SAMPLE_SIZE` vectors."""
        if len(vectors) < SAMPLE_SIZE:
            return None
        finest_cells = self.assign_cells(vectors, n_levels)
        n_occupied = [_estimate_occupied_cells(finest_cells >> shift) for shift in reversed(range(n_levels))]
        return compute_coverage(n_occupied, len(self.axes))


def compute_coverage(n_occupied: Sequence[float], n_axes: int) -> float:
    """`n_occupied` is the number of occupied cells at each level, coarsest first."""
    levels = enumerate(n_occupied, 1)
    return float(sum(n / 2 ** (level * n_axes) / 2 ** (len(n_occupied) - level) for level, n in levels))


def _estimate_occupied_cells(cells: IntArray) -> float:
    """Return the expectation over all samples of `SAMPLE_SIZE` rows, which has no sampling variance."""
    counts_by_cell = Counter(zip(*cells.T.tolist(), strict=True))
    counts = np.array([counts_by_cell[cell] for cell in sorted(counts_by_cell)])
    n_remaining = len(cells) - np.arange(SAMPLE_SIZE)
    return float((1 - np.maximum(1 - counts[:, None] / n_remaining, 0).prod(1)).sum())
