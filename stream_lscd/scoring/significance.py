"""P-values whose unit of observation is the document."""

import math

import numpy as np

from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray

_INITIAL_PERMUTATIONS, _EXTRA_PERMUTATIONS = 400, 4600
# With this many permutations at least as extreme as the observation, their share is a precise enough p-value.
_SUFFICIENT_EXCEEDANCES = 20
_TAIL_SIZE = 50
_MIN_P_VALUE = 1e-15
# Far lower, so that the p-values of clear changes still rank the possible change points.
_MIN_FISHER_P_VALUE = 1e-300


def compute_separation(similarity: FloatArray, is_later: BoolArray | FloatArray) -> FloatArray:
    """Return the excess of the similarity within sides over that across sides, for each row of `is_later`.

    `similarity` has shape (documents, documents) and a zero diagonal, so the mean under permutation is 0.
    """
    later = np.atleast_2d(is_later).astype(similarity.dtype, copy=False)
    n_later = float(later[0].sum())
    n_earlier = len(similarity) - n_later
    to_later = later @ similarity
    within_later = np.einsum("sd,sd->s", to_later, later).astype(np.float64)
    across = to_later.sum(1) - within_later
    within_earlier = similarity.sum() - within_later - 2 * across
    within = within_later / (n_later * (n_later - 1)) + within_earlier / (n_earlier * (n_earlier - 1))
    separation: FloatArray = (within - 2 * across / (n_later * n_earlier)) / 4
    return separation


def compute_permutation_p_value(similarity: FloatArray, is_later: BoolArray, strata: IntArray, seed: int) -> float:
    """Return the p-value of the separation, with `is_later` permuted within each of `strata`."""
    rng = np.random.default_rng(seed % (1 << 64))
    masks = [strata == stratum for stratum in sorted(set(strata.tolist()))]
    # Subtracting a constant changes no separation, and keeps small ones above float32's rounding error.
    similarity = (similarity - similarity.mean()).astype(np.float32)
    np.fill_diagonal(similarity, 0)

    def sample_null(count: int) -> FloatArray:
        assignments = np.empty((count, len(is_later)), np.float32)
        for mask in masks:
            # numpy permutes contiguous rows of 8-byte elements fastest.
            block = is_later[mask].astype(np.float64)[None].repeat(count, 0)
            assignments[:, mask if len(masks) > 1 else slice(None)] = rng.permuted(block, axis=1, out=block)
        return compute_separation(similarity, assignments)

    observed, null = compute_separation(similarity, is_later)[0], sample_null(_INITIAL_PERMUTATIONS)
    # The tolerance counts a permutation that ties with the observation despite rounding.
    threshold = observed - 1e-4 * null.std() - 1e-9
    if (null >= threshold).sum() < _SUFFICIENT_EXCEEDANCES:
        null = np.concatenate([null, sample_null(_EXTRA_PERMUTATIONS)])
    p_value = float(((null >= threshold).sum() + 1) / (len(null) + 1))
    if p_value * len(null) < _SUFFICIENT_EXCEEDANCES / 2:
        # Below the resolution of the permutations, extrapolate the tail as an exponential in the square root
        # of the statistic. The true tail is closer to a Gaussian's, so the estimate is conservative.
        roots = np.sqrt(np.sort(null)[-_TAIL_SIZE - 1 :] - null.min())
        if (scale := (roots[1:] - roots[0]).mean()) > 0:
            exponent = (roots[0] - math.sqrt(observed - null.min())) / scale
            p_value = min(p_value, _TAIL_SIZE / len(null) * math.exp(exponent))
    n_assignments = math.prod(math.comb(int(mask.sum()), int(is_later[mask].sum())) for mask in masks)
    # Swapping two sides of equal size gives the same separation.
    n_equivalent = 2 if 2 * is_later.sum() == len(is_later) else 1
    return max(p_value, min(1, n_equivalent / n_assignments), _MIN_P_VALUE)


def compute_fisher_p_value(n_matches: int, n_total: int, n_other_matches: int, n_other_total: int) -> float:
    """One-sided Fisher's exact test that `n_matches` / `n_total` exceeds the other group's share.

    The result is the mid-p value, since the plain one is very conservative for small counts.
    """
    from scipy.stats import hypergeom

    if not (n_total and n_other_total):
        return 1
    tails = hypergeom.sf([n_matches - 1, n_matches], n_total + n_other_total, n_matches + n_other_matches, n_total)
    return max(float(tails.mean()), _MIN_FISHER_P_VALUE)
