"""The input of the statistical tests: the usages of consecutive periods, without near duplicates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_lscd.domain.arrays import FloatArray, IntArray, count_distinct, normalize_vectors
from stream_lscd.domain.word_state import PeriodObservations


@dataclass
class UsageSeries:
    """Columns with one element per usage, ordered by period."""

    vectors: FloatArray
    keys: IntArray
    documents: IntArray
    sources: IntArray
    senses: IntArray
    periods: NDArray[np.str_]
    times: NDArray[np.object_]

    @classmethod
    def from_observations(
        cls, history: Sequence[PeriodObservations], vectors: Mapping[str, FloatArray]
    ) -> "UsageSeries":
        periods = [observations.period for observations in history]
        counts = [len(observations.keys) for observations in history]
        series = cls(
            np.concatenate([vectors[period][:count] for period, count in zip(periods, counts, strict=True)]),
            np.concatenate([observations.keys for observations in history]),
            np.concatenate([observations.documents for observations in history]),
            np.concatenate([observations.sources for observations in history]),
            np.concatenate([observations.senses for observations in history]),
            np.array(periods).repeat(counts),
            np.fromiter(chain.from_iterable(observations.times for observations in history), object),
        )
        return series if series.documents.all() else series[series.documents != 0]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: NDArray[Any] | slice) -> "UsageSeries":
        return UsageSeries(*(column[index] for column in self._get_columns()))

    @cached_property
    def unit_vectors(self) -> FloatArray:
        return normalize_vectors(self.vectors)

    @property
    def n_documents(self) -> int:
        return count_distinct(self.documents)

    def subsample_usages(self, max_usages: int) -> "UsageSeries":
        """Return the usages with the lowest keys. Keys are hashes, so the sample is uniform."""
        if len(self) <= max_usages:
            return self
        return self[np.sort(np.argsort(self.keys, kind="stable")[:max_usages])]

    def concatenate_series(self, later: "UsageSeries") -> "UsageSeries":
        return UsageSeries(*map(np.concatenate, zip(self._get_columns(), later._get_columns(), strict=True)))

    def _get_columns(self) -> tuple[NDArray[Any], ...]:
        return self.vectors, self.keys, self.documents, self.sources, self.senses, self.periods, self.times
