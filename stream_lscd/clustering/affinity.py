"""Affinity propagation (Frey and Dueck 2007), batched over words.

Exactly rounded operations use numpy, whose calls cost less. Sums, products of matrices and `lerp_` (a fused
multiply-add) use torch on the same memory: their rounding differs in numpy, and it can decide a partition.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray

MAX_ITERATIONS = 200
STABLE_ITERATIONS = 15
# Problems are padded to a multiple of this size, so that similar sizes share a batch and a problem's shape
# does not depend on the rest of its batch.
_SIZE_STEP = 32
_PADDING_SIMILARITY = -1e9
# Matrix cells processed at a time, sized for one core's cache.
_TILE_CELLS = 1 << 18
_TIE_BREAK = 1e-6


def cluster_point_sets(point_sets: Sequence[FloatArray], preference: float | None, damping: float) -> list[IntArray]:
    """Label each set's points 0, 1, ... by cosine similarity. A `preference` of None is the set's median.

    Identical points count once and share a label.
    """
    similarities, inverse_indices = [], []
    for points in point_sets:
        first_indices: dict[bytes, int] = {}
        originals = [first_indices.setdefault(point.tobytes(), index) for index, point in enumerate(points)]
        distinct_indices = np.array(list(first_indices.values()))
        unit_vectors = torch.nn.functional.normalize(torch.from_numpy(points[distinct_indices]).float())
        similarity = unit_vectors @ unit_vectors.T
        values = similarity.numpy()
        np.fill_diagonal(values, _compute_median(values) if preference is None else preference)
        similarities.append(similarity)
        inverse_indices.append(distinct_indices.searchsorted(originals))
    label_sets = run_affinity_propagation(similarities, damping)
    return [labels[indices] for labels, indices in zip(label_sets, inverse_indices, strict=True)]


def run_affinity_propagation(similarities: Sequence[Tensor], damping: float) -> list[IntArray]:
    """Return labels for each similarity matrix, whose diagonal holds the preferences.

    Ties go to the lower index. Without convergence the last exemplars are used, and if there are none,
    all points form one cluster.
    """
    indices_by_size: dict[int, list[int]] = {}
    for index, similarity in enumerate(similarities):
        indices_by_size.setdefault(-(-len(similarity) // _SIZE_STEP) * _SIZE_STEP, []).append(index)
    labels = {}
    for size, indices in indices_by_size.items():
        for batch in batched(indices, max(1, _TILE_CELLS // size**2)):
            exemplar_masks = _find_exemplars([similarities[index] for index in batch], size, damping)
            for index, is_exemplar in zip(batch, exemplar_masks, strict=True):
                labels[index] = assign_labels(similarities[index], np.flatnonzero(is_exemplar))
    return [labels[index] for index in range(len(similarities))]


class _Tile:
    """Views of the rows from `start` in every problem, of shape (problems, rows, points)."""

    def __init__(self, matrices: FloatArray, self_availability: FloatArray, buffer: FloatArray, start: int) -> None:
        rows = slice(start, start + buffer.shape[1])
        self.similarity, self.responsibility, self.availability = matrices[:, :, rows]
        n_problems, n_rows, size = self.similarity.shape
        self.buffer, self.self_availability = buffer[:, :n_rows], self_availability[:, rows]
        self.responsibility_tensor = torch.from_numpy(self.responsibility)
        self.availability_tensor = torch.from_numpy(self.availability)
        self.buffer_tensor = torch.from_numpy(self.buffer)
        # Shape (problems, rows): the flat indices of each row's first cell and of its cell on the diagonal.
        self.row_offsets = np.arange(0, self.similarity.size, size).reshape(n_problems, n_rows)
        self.diagonal = self.row_offsets + np.arange(start, start + n_rows)


class Messages:
    """The messages of a batch of problems, updated in place.

    `matrices` holds similarity, responsibility and availability: shape (3, problems, points, points).
    `vectors` holds each column's sum of positive off-diagonal responsibilities (its support) and the
    self-availabilities: shape (2, problems, points).
    """

    def __init__(self, matrices: Tensor, vectors: Tensor) -> None:
        self._matrices, self._vectors = matrices, vectors
        self._support_tensor, self._self_availability_tensor = vectors[0], vectors[1]
        self._support, self._self_availability = vectors.numpy()
        self._self_responsibility = matrices.numpy()[1].diagonal(0, 1, 2)
        n_problems, size = self._support.shape
        n_tiles = -(-n_problems * size * size // _TILE_CELLS)
        n_rows = -(-size // n_tiles)
        buffer = matrices.new_empty(n_problems, n_rows, size).numpy()
        starts = range(0, size, n_rows)
        self._tiles = [_Tile(matrices.numpy(), self._self_availability, buffer, start) for start in starts]

    def select_problems(self, mask: BoolArray) -> "Messages":
        return Messages(
            torch.from_numpy(self._matrices.numpy().compress(mask, axis=1)),
            torch.from_numpy(self._vectors.numpy().compress(mask, axis=1)),
        )

    def run_iteration(self, damping: float) -> BoolArray:
        """Run one iteration, and return the exemplar mask of shape (problems, points).

        Off-diagonal availabilities are updated at the start of the next iteration, so that each tile gets
        both updates while it is in the cache.
        """
        weight = 1 - damping
        evidence = (self._support + self._self_responsibility)[:, None]
        upper_bound = np.minimum(evidence, 0)
        self._support.fill(0)
        for tile in self._tiles:
            similarity, buffer = tile.similarity, tile.buffer
            # min(0, e - max(0, r)) equals min(e - r, min(0, e)), which needs one pass fewer.
            np.minimum(np.subtract(evidence, tile.responsibility, out=buffer), upper_bound, out=buffer)
            tile.availability_tensor.lerp_(tile.buffer_tensor, weight)
            tile.availability.put(tile.diagonal, tile.self_availability)

            best_indices = np.add(tile.availability, similarity, out=buffer).argmax(2) + tile.row_offsets
            best = buffer.take(best_indices)
            buffer.put(best_indices, -np.inf)
            second_best = buffer.take(buffer.argmax(2) + tile.row_offsets)
            np.subtract(similarity, best[:, :, None], out=buffer)
            buffer.put(best_indices, similarity.take(best_indices) - second_best)
            tile.responsibility_tensor.lerp_(tile.buffer_tensor, weight)

            torch.clamp_min(tile.responsibility_tensor, 0, out=tile.buffer_tensor)
            buffer.put(tile.diagonal, 0)
            self._support_tensor.add_(tile.buffer_tensor.sum(1))
        self._self_availability_tensor.lerp_(self._support_tensor, weight)
        is_exemplar: BoolArray = self._self_availability + self._self_responsibility > 0
        return is_exemplar


@torch.inference_mode()
def _find_exemplars(similarities: Sequence[Tensor], size: int, damping: float) -> BoolArray:
    """Return the exemplar mask of shape (problems, `size`)."""
    n_problems = len(similarities)
    matrices = similarities[0].new_zeros(3, n_problems, size, size)
    is_point = np.arange(size) < np.array([len(similarity) for similarity in similarities])[:, None]
    for padded, similarity in zip(matrices.numpy()[0], similarities, strict=True):
        # A padding point is far from all others, so it selects no exemplar and no point selects it.
        n = len(similarity)
        padded.fill(_PADDING_SIMILARITY)
        np.fill_diagonal(padded, 0)
        padded[:n, :n] = similarity.numpy()
        np.fill_diagonal(padded[:n, :n], padded.diagonal()[:n] - torch.linspace(0, _TIE_BREAK, n).numpy())
    messages = Messages(matrices, matrices.new_zeros(2, n_problems, size))

    results = np.zeros_like(is_point)
    # These three and `is_point` have one row per problem that has not converged.
    problem_indices, exemplars = np.arange(n_problems), np.zeros_like(is_point)
    last_change = np.zeros(n_problems, int)
    for iteration in range(MAX_ITERATIONS):
        previous, exemplars = exemplars, messages.run_iteration(damping) & is_point
        if exemplars.tobytes() != previous.tobytes():
            last_change[(exemplars != previous).any(1)] = iteration
        if iteration < STABLE_ITERATIONS:
            continue
        has_converged = (last_change <= iteration + 1 - STABLE_ITERATIONS) & exemplars.any(1)
        if (n_converged := np.count_nonzero(has_converged)) == len(has_converged):
            break
        if n_converged:
            results[problem_indices] = exemplars
            is_running = ~has_converged
            problem_indices, exemplars = problem_indices[is_running], exemplars[is_running]
            last_change, is_point = last_change[is_running], is_point[is_running]
            messages = messages.select_problems(is_running)
    results[problem_indices] = exemplars
    return results


def assign_labels(similarity: Tensor, exemplars: IntArray) -> IntArray:
    """Assign points to the nearest of `exemplars`, move each to its cluster's medoid, and assign again."""
    if len(exemplars) < 2:
        return np.zeros(len(similarity), np.int64)
    values, cluster_labels = similarity.numpy(), np.arange(len(exemplars))

    def assign_nearest(exemplar_indices: IntArray) -> IntArray:
        labels: IntArray = values[:, exemplar_indices].argmax(1)
        labels[exemplar_indices] = cluster_labels
        return labels

    is_member = assign_nearest(exemplars) == cluster_labels[:, None]
    similarity_sums = (torch.from_numpy(is_member.astype(values.dtype)) @ similarity).numpy()
    return assign_nearest(np.where(is_member, similarity_sums, -np.inf).argmax(1))


def _compute_median(values: FloatArray) -> float:
    """Return the mean of the two middle values, with one partition where np.median needs several."""
    middle = values.size // 2
    partitioned = np.partition(values, middle, axis=None)
    return float(partitioned[middle] + partitioned[: values.size - middle].max()) / 2
