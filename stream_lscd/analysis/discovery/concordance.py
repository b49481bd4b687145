"""An index of each word's usages and their collocates."""

import numpy as np
from scipy import sparse

from stream_lscd.analysis.discovery.corpus import Corpus
from stream_lscd.analysis.discovery.filters import find_boilerplate, find_capitalized_names
from stream_lscd.domain.arrays import IntArray

_WINDOW_WORDS = 4  # content words on each side
_BLOCK_USAGES = 1 << 20  # bounds the temporary memory of `count_cooccurrences`


class Concordance:
    """A word's usages exclude boilerplate, and names unless `includes_names`. Names are still collocates."""

    def __init__(self, corpus: Corpus, language: str, includes_names: bool) -> None:
        self.corpus, self.language = corpus, language
        is_word, is_original = corpus.word_indices >= 0, ~find_boilerplate(corpus)
        is_counted = is_word if includes_names else is_word & ~find_capitalized_names(corpus, language)
        # Shape (words, slices), including boilerplate.
        self.token_counts = self.count_by_slice(np.flatnonzero(is_counted))
        self.collocate_positions = np.flatnonzero(is_word & is_original)

        positions = np.flatnonzero(is_counted & is_original)
        positions = positions[np.argsort(corpus.word_indices[positions], kind="stable")]
        words, passages = corpus.word_indices[positions], corpus.passage_indices[positions]
        # The usages of a word in one passage are not independent, so only the first is kept.
        is_first = (np.diff(words, prepend=-1) != 0) | (np.diff(passages, prepend=-1) != 0)
        self.usage_positions = positions[is_first]  # ordered by word, then time
        self._word_offsets = words[is_first].searchsorted(np.arange(len(corpus.words) + 1))

    def get_positions(self, word_index: int) -> IntArray:
        """Return the positions of a word's usages, in time order."""
        return self.usage_positions[self._word_offsets[word_index] : self._word_offsets[word_index + 1]]

    def count_by_slice(self, positions: IntArray) -> IntArray:
        """Return the number of `positions` in each cell of (words, slices)."""
        shape = len(self.corpus.words), len(self.corpus.slice_periods)
        cells = np.ravel_multi_index((self.corpus.word_indices[positions], self.corpus.slice_indices[positions]), shape)
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def count_collocates(self, positions: IntArray) -> sparse.csr_array:
        """Return (positions, words): how often each other word is within `_WINDOW_WORDS` in the same passage."""
        corpus = self.corpus
        indices = self.collocate_positions.searchsorted(positions)[:, None] + np.r_[-_WINDOW_WORDS : _WINDOW_WORDS + 1]
        neighbors = self.collocate_positions.take(indices, mode="clip")
        words = corpus.word_indices[neighbors]
        is_collocate = (
            (indices >= 0)
            & (indices < len(self.collocate_positions))
            & (corpus.passage_indices[neighbors] == corpus.passage_indices[positions, None])
            & (words != corpus.word_indices[positions, None])
        )
        offsets = np.r_[0, is_collocate.sum(1).cumsum()]
        counts = np.ones(offsets[-1], np.float32)
        return sparse.csr_array((counts, words[is_collocate], offsets), (len(positions), len(corpus.words)))

    def count_cooccurrences(self) -> sparse.csr_array:
        """Return the symmetric (words, words) counts of collocates."""
        total = sparse.csr_array((len(self.corpus.words),) * 2, dtype=np.float32)
        for positions in np.array_split(self.collocate_positions, len(self.collocate_positions) // _BLOCK_USAGES + 1):
            total += self.create_word_indicator(positions) @ self.count_collocates(positions)
        return total

    def create_word_indicator(self, positions: IntArray) -> sparse.csr_array:
        """Return the (words, positions) matrix that sums the rows of another matrix by word."""
        cells = self.corpus.word_indices[positions], np.arange(len(positions))
        return sparse.csr_array((np.ones(len(positions), np.float32), cells), (len(self.corpus.words), len(positions)))
