"""The replacement score, SED (Periti, Cassotti, Dubossarsky and Tahmasebi 2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.rows import MIN_SHARE_CHANGE, Row, get_share_direction
from stream_lscd.scoring.comparison import LabelledSample

_MAX_REPORTED_WORDS = 5
# In units of the vectors' variance. Tuned on SemCor.
_RIDGE_PENALTY = 3
_MAX_PREDICTED_USAGES = 2000


class SedMeasurements(NamedTuple):
    replacements: list[str]
    # For the earlier and the later sample: the indices of its measured usages, and (indices, replacements).
    indices: list[IntArray]
    tables: list[FloatArray]
    reason: str  # published as `sed_reason` if `tables` is empty

    def compute_score(
        self, samples: Sequence[LabelledSample], masks: Sequence[BoolArray], top: int, events: Sequence[Row] = ()
    ) -> Row:
        """For each of the two samples, `masks` marks the included usages and `samples` holds only those.

        `events` are the period's sense events, alerts first. They determine the direction of `replacements`.
        """
        if not self.tables:
            return {"sed_reason": self.reason}
        tables, vectors, senses = [], [], []
        for indices, table, mask, sample in zip(self.indices, self.tables, masks, samples, strict=True):
            tables.append(table[mask[indices]])
            measured = mask.cumsum()[indices[mask[indices]]] - 1
            order = np.concatenate([measured, np.delete(np.arange(len(sample.vectors)), measured)])
            vectors.append(sample.vectors[order])
            senses.append(sample.senses[order])
        if not all(map(len, tables)):
            return {"sed_reason": "the measured usages are all of ignored senses"}
        earlier, later = estimate_distances(tables, vectors)
        weights = compute_direction_weights(senses[0][: len(earlier)], senses[1][: len(later)], events)
        return {
            "sed": compute_sed(earlier.mean(0), later.mean(0), top),
            "replacements": list_shifts(self.replacements, -weights @ np.vstack([earlier, later])),
        }


def select_representatives(vectors: FloatArray, count: int) -> IntArray:
    """Return the indices of `count` vectors whose mean is near that of all, by herding (Welling 2009)."""
    unit_vectors = normalize_vectors(vectors)
    mean, indices = unit_vectors.mean(0), list[int]()
    for size in range(1, count + 1):
        scores = unit_vectors @ (size * mean - unit_vectors[indices].sum(0))
        scores[indices] = -np.inf
        indices.append(int(scores.argmax()))
    return np.array(indices)


def estimate_distances(distances: Sequence[FloatArray], vectors: Sequence[FloatArray]) -> list[FloatArray]:
    """Return each period's SED of shape (usages, replacements), given `distances` for the first of its `vectors`.

    The mean of a few usages is noisy, so the remaining distances are predicted from the vectors by one
    ridge regression over both periods.
    """
    samples = [
        (measured, normalize_vectors(period_vectors[: len(measured) + _MAX_PREDICTED_USAGES]))
        for measured, period_vectors in zip(distances, vectors, strict=True)
    ]
    features = np.vstack([unit_vectors[: len(measured)] for measured, unit_vectors in samples], dtype=float)
    targets = np.vstack(distances, dtype=float)
    feature_mean, target_mean = features.mean(0), targets.mean(0)
    # Two separate operands: numpy computes `x @ x.T` with another kernel, which rounds differently.
    gram = (features - feature_mean) @ (features - feature_mean).T
    penalty = _RIDGE_PENALTY * gram.diagonal().mean() + 1e-9
    coefficients = np.linalg.solve(gram + penalty * np.eye(len(gram)), targets - target_mean)
    weights = (features - feature_mean).T @ coefficients
    return [
        np.vstack([measured, target_mean + (unit_vectors[len(measured) :] - feature_mean) @ weights])
        for measured, unit_vectors in samples
    ]


def compute_sed(earlier: FloatArray, later: FloatArray, top: int) -> float:
    """Return the mean size of the `top` largest shifts between two periods' mean distances."""
    return float((-np.sort(-abs(earlier - later)))[:top].mean())


def compute_direction_weights(earlier: IntArray, later: IntArray, events: Sequence[Row]) -> FloatArray:
    """Weight the usages, whose senses are `earlier` and then `later`: rising ones sum to 1, falling ones to -1.

    The contrast is between the sense of the first event and the other senses, or else between the senses
    that gained and lost share, or else, if the shares hardly changed, between the two periods.
    """
    senses = np.concatenate([earlier, later])
    for event in events:
        has_sense = senses == event.get("sense")
        if has_sense.any() and not has_sense.all() and (direction := get_share_direction(event)):
            return direction * _compute_contrast(has_sense)
    period_weights = _compute_contrast(np.arange(len(senses)) >= len(earlier))
    _, indices, counts = np.unique(senses, return_inverse=True, return_counts=True)
    gains = np.bincount(indices, period_weights)
    total_gain = gains.clip(0).sum()
    return (gains / counts / total_gain)[indices] if total_gain >= MIN_SHARE_CHANGE else period_weights


def list_shifts(replacements: Sequence[str], shifts: FloatArray) -> dict[str, list[Row]]:
    """Return the replacements with the largest `shifts` in each direction."""
    ranked_indices = np.argsort(-abs(shifts), kind="stable")
    return {
        direction: [
            {"word": replacements[index], "shift": round(float(shifts[index]), 6)}
            for index in ranked_indices[sign * shifts[ranked_indices] > 0][:_MAX_REPORTED_WORDS]
        ]
        for direction, sign in (("toward", 1), ("away", -1))
    }


def _compute_contrast(mask: BoolArray) -> FloatArray:
    return np.where(mask, 1 / mask.sum(), -1 / (~mask).sum())
