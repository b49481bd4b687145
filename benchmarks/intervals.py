"""Formatting statistics with their 95% confidence intervals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest, spearmanr


def format_bootstrap(statistic: Callable[[Any], Any], items: Sequence[Any], resamples: int = 1000) -> str:
    """Format `statistic` of `items` (one per word) with its percentile bootstrap interval."""
    indices = np.random.default_rng(0).integers(len(items), size=(resamples, len(items)))
    values = [statistic([items[index] for index in resample]) for resample in indices.tolist()]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return f"{statistic(items):.3f} ({low:.2f} to {high:.2f})"


def format_spearman(pairs: Sequence[Any], resamples: int = 1000) -> str:
    """Format Spearman's correlation. `pairs` holds for each word one (x, y) pair or an array of them."""
    return format_bootstrap(lambda resample: spearmanr(np.vstack(resample)).statistic, pairs, resamples)


def format_proportion(count: int, total: int) -> str:
    """Format `count` / `total` with its exact binomial interval."""
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total}: {count / total:.1%} ({low:.0%} to {high:.0%})"
