"""Vectors of usages from co-occurrence counts, which need no model."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from stream_lscd.analysis.discovery.concordance import Concordance
from stream_lscd.analysis.discovery.corpus import TOO_LITTLE_TEXT
from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.errors import SourceError

_VECTOR_WIDTH = 100


class ContextVectorizer:
    """A usage's vector is the normalized, weighted sum of its collocates' vectors."""

    def __init__(self, concordance: Concordance) -> None:
        self._concordance = concordance
        self._word_vectors = _compute_word_vectors(concordance.count_cooccurrences())
        # A collocate is discounted in slices where it is a topic: more frequent than its geometric mean.
        counts = concordance.count_by_slice(concordance.collocate_positions) + 0.5
        rates = counts / counts.sum(0)
        mean_rates = np.exp(np.log(rates).mean(1, keepdims=True))
        self._weights = np.sqrt(np.minimum(mean_rates / rates, 1)).astype(np.float32)

    def compute_vectors(self, positions: IntArray) -> FloatArray:
        """Return (positions, width). A usage without collocates has a zero vector."""
        collocates = self._concordance.count_collocates(positions)
        slice_indices = self._concordance.corpus.slice_indices[positions].repeat(np.diff(collocates.indptr))
        collocates.data *= self._weights[collocates.indices, slice_indices]
        return normalize_vectors(collocates @ self._word_vectors)


def _compute_word_vectors(cooccurrences: sparse.csr_array) -> FloatArray:
    """Return positive PMI, reduced by SVD (Levy, Goldberg and Dagan 2015)."""
    ppmi, totals = cooccurrences.tocoo(), np.maximum(cooccurrences.sum(1), 1)
    smoothed = totals**0.75
    ppmi.data = np.maximum(np.log(ppmi.data * smoothed.sum() / (totals[ppmi.row] * smoothed[ppmi.col])), 0)
    ppmi = ppmi.tocsr().astype(np.float32)
    ppmi.eliminate_zeros()
    if not ppmi.nnz:
        raise SourceError(TOO_LITTLE_TEXT)
    left, singular_values, _ = svds(ppmi, min(_VECTOR_WIDTH, len(totals) - 2), tol=0.01, random_state=0)
    vectors = normalize_vectors(left * np.sqrt(singular_values))
    return normalize_vectors(vectors - vectors.mean(0)).astype(np.float32)
