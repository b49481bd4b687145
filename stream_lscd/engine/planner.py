"""Planning the inference for many words and periods as one stream.

Which samples a period compares follows from usage counts alone, so inference runs ahead of clustering.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.calendar import PeriodRange
from stream_lscd.domain.periods import LABEL_PERIOD, Period
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.word_state import Sample, WordState
from stream_lscd.engine.plan import WordPeriodPlan
from stream_lscd.engine.sed import SedPlanner
from stream_lscd.inference.requests import EmbeddingRequest
from stream_lscd.inference.scheduler import InferenceScheduler, RequestGroup
from stream_lscd.inference.stored_cache import StoredInferenceCache
from stream_lscd.scoring.word_period import PeriodContext, WordPeriod
from stream_lscd.storage.store import Store


class _Chunk(NamedTuple):
    """Consecutive usages of a sample whose vectors are not stored yet."""

    period: str
    offset: int
    usages: list[StoredUsage]
    inherited: dict[int, FloatArray]  # vectors that a rebuild copied, by usage key

    def create_request(self) -> EmbeddingRequest:
        return EmbeddingRequest([stored.usage for stored in self.usages if stored.key not in self.inherited])

    def collect_vectors(self, results: Iterator[FloatArray]) -> FloatArray:
        """Take this chunk's result from `results`, unless all of its vectors are inherited."""
        if not self.inherited:
            return next(results)
        missing_keys = [stored.key for stored in self.usages if stored.key not in self.inherited]
        vectors = self.inherited | dict(zip(missing_keys, next(results) if missing_keys else (), strict=True))
        return np.stack([vectors[stored.key] for stored in self.usages])


class RequestPlanner:
    """Plans consecutive periods from the words' published states. A preview only caches its vectors."""

    def __init__(self, store: Store, scheduler: InferenceScheduler, is_preview: bool = False) -> None:
        self._store, self._scheduler, self._is_preview = store, scheduler, is_preview
        self._settings = settings = store.metadata.get_settings()
        self._precision = scheduler.capabilities.precision
        self._sed = SedPlanner(store, settings, scheduler.capabilities)
        self._baseline = PeriodRange(settings.baseline, settings.period == LABEL_PERIOD) if settings.baseline else None
        # Each word's reference sample and pool, as they will be after the periods planned so far.
        self._projected_states: dict[str, WordState] = {}

    def estimate_cost(self, word: str, usage_count: int) -> float:
        """Return the inference work for `word` in one period, in embedded usages."""
        return self._settings.get_sample_size(usage_count) + self._sed.estimate_cost(word, usage_count)

    def run_inference(self, periods: Iterable[tuple[Period, Iterable[str]]]) -> Generator[WordPeriodPlan]:
        """Yield a plan with its inference results for each word of each period, in order.

        The stages are chained generators, each of which reads ahead, so all of them run concurrently.
        """
        run_groups = self._scheduler.run_groups
        with (
            closing(run_groups(self._plan_embeddings(periods))) as embedded,
            closing(run_groups(self._sed.plan_candidates(self._save_vectors(*pair) for pair in embedded))) as ranked,
            closing(run_groups(self._sed.plan_distances(ranked))) as measured,
        ):
            for plan, results in measured:
                self._sed.collect_distances(plan, results)
                yield plan

    def _plan_embeddings(
        self, periods: Iterable[tuple[Period, Iterable[str]]]
    ) -> Iterator[RequestGroup[tuple[WordPeriodPlan, list[_Chunk]]]]:
        for period, words in periods:
            word_count = len(self._store.words.list_scored_words(period))
            is_baseline = self._baseline.overlaps_period(period) if self._baseline else None
            for word in words:
                chunks: list[_Chunk] = [] if word in self._projected_states else self._start_word(word)
                # An open period grows between words, so its size is read together with each sample.
                context = PeriodContext(period.name, word_count, *self._store.periods.get_size(period), is_baseline)
                plan = self._create_plan(word, context)
                chunks += self._list_missing_chunks(word, period.name, len(plan.usages), plan.usages)
                requests = [request for chunk in chunks if (request := chunk.create_request()).usages]
                yield RequestGroup((plan, chunks), requests, plan.cache, len(plan.usages))

    def _start_word(self, word: str) -> list[_Chunk]:
        """Load the state of `word`. Return the chunks of its history that exist in another precision only."""
        state = self._projected_states[word] = self._store.word_states.get_state(word)
        chunks: list[_Chunk] = []
        for period in sorted(state.get_required_periods()):
            sample_size = self._settings.get_sample_size(self._store.usages.count_usages(word, period))
            chunks += self._list_missing_chunks(word, period, sample_size)
        return chunks

    def _create_plan(self, word: str, context: PeriodContext) -> WordPeriodPlan:
        usages, previous = self._store.usages, self._projected_states[word]
        usage_count = usages.count_usages(word, context.period)
        document_count = usages.count_documents(word, context.period)
        word_period = WordPeriod(word, context, usage_count, document_count, previous, self._settings.min_usages)
        sample = Sample(word_period.periods, word_period.pooled_count)
        self._projected_states[word] = WordState(reference=previous.reference, pool=previous.pool)
        word_period.advance_reference(sample, self._projected_states[word])
        return WordPeriodPlan(
            word_period,
            sample,
            usages.list_sample(word, context.period, self._settings.get_sample_size(usage_count)),
            StoredInferenceCache(self._store, word, context.period, self._precision, self._is_preview),
        )

    def _list_missing_chunks(
        self, word: str, period: str, sample_size: int, sample: list[StoredUsage] | None = None
    ) -> Iterator[_Chunk]:
        store, chunk_size = self._store, self._scheduler.profile.chunk_size
        stored_offsets = store.vectors.get_chunk_offsets(word, period, self._precision)
        for offset in range(0, sample_size, chunk_size):
            if offset not in stored_offsets:
                sample = sample or store.usages.list_sample(word, period, sample_size)
                usages = sample[offset : offset + chunk_size]
                min_key, max_key = usages[0].key, usages[-1].key
                inherited = store.vectors.get_inherited_vectors(word, period, self._precision, min_key, max_key)
                yield _Chunk(period, offset, usages, inherited)

    def _save_vectors(self, key: tuple[WordPeriodPlan, list[_Chunk]], results: Iterator[FloatArray]) -> WordPeriodPlan:
        plan, chunks = key
        unsaved = []
        for chunk in chunks:
            vectors = chunk.collect_vectors(results)
            if self._is_preview and chunk.period == plan.period:
                unsaved.append(vectors)
            else:
                self._store.vectors.put_chunk(plan.word, chunk.period, self._precision, chunk.offset, vectors)
        if unsaved:
            plan.unsaved_vectors = np.concatenate(unsaved)
        return plan
