"""The substitution score (Periti, Cassotti, Dubossarsky and Tahmasebi 2024)."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

MIN_SUBSTITUTES = 5
_MAX_REPORTED_WORDS = 8

# One list of distinct substitutes per usage.
SubstituteLists = Sequence[Sequence[str]]


def list_top_substitutes(lists: SubstituteLists) -> list[dict[str, Any]]:
    """Return the most frequent substitutes, each with the share of usages that have it."""
    top_shares = _compute_shares(lists).most_common(_MAX_REPORTED_WORDS)
    return [{"word": word, "share": share} for word, share in top_shares]


def compute_substitution_score(earlier: SubstituteLists, later: SubstituteLists) -> dict[str, Any]:
    """Return the paper's mean Jaccard distance, and its `excess` over the same mean within each period.

    A polysemous word has a high distance even without change, while its excess is about 0.
    """
    lists = [*earlier, *later]
    columns = {word: column for column, word in enumerate(set(chain.from_iterable(lists)))}
    has_word = np.zeros((len(lists), len(columns)), np.float32)
    for row, substitutes in zip(has_word, lists, strict=True):
        row[[columns[word] for word in substitutes]] = 1
    intersections = (has_word @ has_word.T).astype(float)
    sizes = intersections.diagonal()
    distances = 1 - intersections / (sizes[:, None] + sizes - intersections)
    n = len(earlier)
    across = distances[:n, n:].mean()
    within = [block.sum() / (block.size - len(block)) for block in (distances[:n, :n], distances[n:, n:])]
    before, after = _compute_shares(earlier), _compute_shares(later)
    return {
        "substitution": float(across),
        "excess": float(across - np.mean(within)),
        "rising": [word for word, _ in (after - before).most_common(_MAX_REPORTED_WORDS)],
        "falling": [word for word, _ in (before - after).most_common(_MAX_REPORTED_WORDS)],
    }


def _compute_shares(lists: SubstituteLists) -> Counter[str]:
    counts = Counter(chain.from_iterable(lists))
    return Counter({word: count / len(lists) for word, count in counts.items()})
