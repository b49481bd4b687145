"""The record that passes through the inference stages to a word's update."""

from dataclasses import dataclass, field

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_state import Sample
from stream_lscd.inference.stored_cache import StoredInferenceCache
from stream_lscd.scoring.replacements import SedMeasurements
from stream_lscd.scoring.word_period import WordPeriod
from stream_lscd.storage.store import Store


@dataclass
class WordPeriodPlan:
    word_period: WordPeriod  # only the reference and the pool of its state are current
    sample: Sample  # the projected sample of this period and its pool, without labels
    usages: list[StoredUsage]  # this period's part of the sample, in key order
    cache: StoredInferenceCache
    unsaved_vectors: FloatArray | None = None  # of `usages`, in a preview
    # The usages that SED measures, by index in their sample: first the reference's, if it is compared.
    sed_usages: list[dict[int, Usage]] = field(default_factory=list)
    sed: SedMeasurements | None = None

    @property
    def word(self) -> str:
        return self.word_period.word

    @property
    def period(self) -> str:
        return self.word_period.period

    def get_vectors(self, store: Store, period: str, precision: str, limit: int | None = None) -> FloatArray:
        """Return the word's first `limit` vectors in this or an earlier `period`."""
        if period == self.period and self.unsaved_vectors is not None:
            return self.unsaved_vectors[:limit]
        return store.vectors.get_vectors(self.word, period, precision, limit)
