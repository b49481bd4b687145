"""Matching of senses to dictionary definitions, in the vector space of the word's usages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, normalize_vectors
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.usage import Usage

# The weight of an entry's examples, relative to its definition.
_EXAMPLE_WEIGHT = 2
# Added to an entry's similarity per unit of its log tag count, so that a common entry wins a near tie.
_PRIOR_WEIGHT = 0.03
# For heads with word classes, which share one scale: the minimum adjusted similarity of a matching entry,
# the largest adjustment for the word's other senses, and the typical similarity of two usages of one sense.
_MIN_SIMILARITY, _MAX_ADJUSTMENT, _USAGE_SIMILARITY = 0.78, 0.1, 0.6
# For other encoders, in sense radii. Above 1, because a definition is worded differently from any usage.
_MAX_DEFINITION_DISTANCE = 1.5


class DefinitionMatch(NamedTuple):
    entry_index: int
    similarity: float
    is_missing: bool  # whether this entry, the best, is too far from the sense


def embed_entries(
    word: str, entries: Sequence[tuple[str, Sequence[Usage]]], embed: Callable[[Sequence[Usage]], FloatArray]
) -> FloatArray:
    """Return one unit vector per (definition, examples) entry."""
    groups = [[Usage(f"{word}: {definition}", 0, len(word)), *examples] for definition, examples in entries]
    vectors = normalize_vectors(embed([usage for group in groups for usage in group]))
    parts = np.split(vectors, np.cumsum([len(group) for group in groups])[:-1])
    sums = [part[0] + (_EXAMPLE_WEIGHT * part[1:].mean(0) if len(part) > 1 else 0) for part in parts]
    return normalize_vectors(np.stack(sums))


def match_definitions(
    centroids: FloatArray,
    usage_counts: Sequence[int],
    entries: FloatArray,
    tag_counts: Sequence[int],
    thresholds: Thresholds,
) -> list[DefinitionMatch]:
    """Match each sense of a word to one of its `entries`. `tag_counts` has one element per entry, or none."""
    similarities, counts = normalize_vectors(centroids) @ entries.T, np.array(usage_counts)
    indices = (similarities + _PRIOR_WEIGHT * np.log1p(tag_counts or 0)).argmax(1)
    # Shape (senses, senses): each sense's similarity to the entry of each sense.
    chosen = similarities[:, indices]
    if thresholds.has_word_classes:
        # Sampling noise lowers every similarity to the centroid of a few usages (Spearman-Brown).
        reliabilities = counts * _USAGE_SIMILARITY / (1 + (counts - 1) * _USAGE_SIMILARITY)
        corrected = chosen / np.sqrt(reliabilities)[:, None]
        # The entry that is nearest to an undefined sense usually fits another sense better.
        margins = corrected.diagonal() - np.where(np.eye(len(counts)), 0, corrected).max(0)
        is_missing = corrected.diagonal() + margins.clip(-_MAX_ADJUSTMENT, _MAX_ADJUSTMENT) < _MIN_SIMILARITY
    else:
        is_missing = 1 - chosen.diagonal() > _MAX_DEFINITION_DISTANCE * thresholds.sense_radius
    return list(map(DefinitionMatch, indices.tolist(), chosen.diagonal().tolist(), is_missing.tolist()))
