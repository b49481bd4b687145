"""Search for the stored usages that are nearest to a query, and for the earliest ones of its sense."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple

import faiss
import numpy as np

from stream_lscd.analysis.sense_classifier import SenseClassifier
from stream_lscd.analysis.usages import iterate_usage_rows
from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.errors import NotFoundError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.rows import Row
from stream_lscd.domain.usage import Usage
from stream_lscd.inference.requests import EmbeddingRequest
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.model_set import LoadedModels
from stream_lscd.storage.store import Store
from stream_lscd.storage.vectors import VectorChunk

# A block of this size stays in the CPU cache between decoding and searching.
_BLOCK_VECTORS = 2048
# Two usages are very probably of one sense above this similarity, on the scale of the heads with word classes.
_MIN_SIMILARITY = 0.8
# For other encoders: two usages of one sense are usually within this many sense radii.
_MAX_SENSE_RADII = 1.5
_DEFAULT_SENSE_RADIUS = 0.2  # for a store without thresholds
# Of `Assignments.margins`. A usage below it is ambiguous between the query's sense and another.
_MIN_MARGIN = 0.5


class _Hit(NamedTuple):
    similarity: float
    rank: str
    period: str
    word: str
    offset: int  # in the usages' key order


def find_similar_usages(
    store: Store,
    models: LoadedModels,
    query: Usage,
    word: str | None,
    limit: int,
    all_usages: bool,
    listener: ProgressListener | None,
) -> list[Row]:
    """None as `word` searches all words. `all_usages` also embeds and searches the unsampled usages."""
    search = _ExactSearch(store, models.encoder.embed_usages([query]), limit)
    if "thresholds" not in store.metadata.model and not all_usages:
        raise NotFoundError("No period has closed, so there are no vectors yet. Add --all-usages.")
    search.scan_chunks(store.vectors.iterate_published_chunks(word))
    if all_usages:
        search.scan_chunks(_embed_unsampled_usages(store, models, store.words.select_words(word), listener))

    load_resolver, rows = cache(store.senses.load_resolver), []
    for kind, hits in (("nearest", search.nearest), ("earliest", [hit for _, hit in search.earliest])):
        for hit in hits:
            usages = iterate_usage_rows(store, hit.word, hit.period, load_resolver(hit.word), offset=hit.offset)
            rows.append({"kind": kind, "similarity": round(hit.similarity, 4), **next(usages)})
    return rows


class _ExactSearch:
    """A linear scan in blocks, which needs no persistent index. `query` has shape (1, width)."""

    def __init__(self, store: Store, query: FloatArray, limit: int) -> None:
        self._query, self._limit = normalize_vectors(query).astype(np.float32), limit
        model = store.metadata.model
        thresholds = model.get("thresholds", {})
        max_distance = _MAX_SENSE_RADII * thresholds.get("sense_radius", _DEFAULT_SENSE_RADIUS)
        self._min_similarity = _MIN_SIMILARITY if thresholds.get("has_word_classes") else 1 - max_distance
        self._load_classifier = lru_cache(64)(lambda word: SenseClassifier(store.word_states.get_state(word)))
        self._has_unit_vectors = bool(model["head"])
        self._list_times = lru_cache(4)(store.usages.list_times)
        # This index searches float16 vectors without converting them.
        self._index = faiss.IndexScalarQuantizer(
            query.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        self.nearest: list[_Hit] = []
        self.earliest: list[tuple[tuple[str, str, float], _Hit]] = []  # (sort key, hit)

    def scan_chunks(self, chunks: Iterable[VectorChunk]) -> None:
        block, vector_count = [], 0
        for chunk in chunks:
            block.append(chunk)
            if (vector_count := vector_count + len(chunk.vectors)) >= _BLOCK_VECTORS:
                self._scan_block(block)
                block, vector_count = [], 0
        if block:
            self._scan_block(block)

    def _scan_block(self, block: Sequence[VectorChunk]) -> None:
        vectors = np.concatenate([chunk.vectors for chunk in block])
        if not self._has_unit_vectors:
            vectors = normalize_vectors(vectors)
        self._index.reset()
        self._index.add_sa_codes(vectors.astype(np.float16, copy=False).view(np.uint8))

        similarities, indices = self._index.search(self._query, min(self._limit, len(vectors)))
        hits = _create_hits(block, similarities[0], indices[0])
        self.nearest = sorted(self.nearest + hits, reverse=True)[: self._limit]
        can_be_earlier = len(self.earliest) < self._limit or block[0].rank <= self.earliest[-1][1].rank
        if can_be_earlier and similarities[0, 0] > self._min_similarity:
            _, similarities, indices = self._index.range_search(self._query, self._min_similarity)
            keyed_hits = sorted(
                ((hit.rank, self._list_times(hit.word, hit.period)[hit.offset], -hit.similarity), hit, index)
                for hit, index in zip(_create_hits(block, similarities, indices), indices.tolist(), strict=True)
            )
            confirmed = (
                (key, hit) for key, hit, index in keyed_hits if self._has_query_sense(hit.word, vectors[index])
            )
            self.earliest = nsmallest(self._limit, [*self.earliest, *islice(confirmed, self._limit)])

    def _has_query_sense(self, word: str, vector: FloatArray) -> bool:
        """Return whether `vector` is clearly of the sense of `word` that is nearest to the query."""
        if not (classifier := self._load_classifier(word)).vector_sums:
            return True
        senses, margins, _ = classifier.classify_vectors(np.vstack([self._query, vector]))
        return bool(senses[0] == senses[1] and margins[1] >= _MIN_MARGIN)


def _create_hits(block: Sequence[VectorChunk], similarities: FloatArray, indices: IntArray) -> list[_Hit]:
    """`indices` refer to the concatenated vectors of `block`."""
    starts = np.cumsum([0, *(len(chunk.vectors) for chunk in block)])
    chunk_indices = starts.searchsorted(indices, "right") - 1
    chunks, offsets = map(block.__getitem__, chunk_indices.tolist()), indices - starts[chunk_indices]
    return [
        _Hit(similarity, chunk.rank, chunk.period, chunk.word, chunk.offset + offset)
        for similarity, chunk, offset in zip(similarities.tolist(), chunks, offsets.tolist(), strict=True)
    ]


def _embed_unsampled_usages(
    store: Store, models: LoadedModels, words: Sequence[str], listener: ProgressListener | None
) -> Iterator[VectorChunk]:
    offsets = {}
    for period in store.periods.list_periods():
        for word in words:
            sample = store.labels.get_labels(word, period.name)
            vector_count = len(sample.labels) if sample and sample.precision else 0
            offsets[period, word] = range(vector_count, store.usages.count_usages(word, period.name))
    progress = ProgressReporter(sum(map(len, offsets.values())), listener)
    with open_local_scheduler(models) as scheduler:
        size = scheduler.profile.chunk_size
        requests = (
            ((period, word, offset), EmbeddingRequest(store.usages.list_usages(word, period.name, size, offset)))
            for (period, word), unsampled in offsets.items()
            for offset in unsampled[::size]
        )
        for (period, word, offset), vectors in scheduler.run_requests(requests):
            progress.report_work("Embedding unsampled usages", len(vectors))
            yield VectorChunk(period.rank, period.name, word, offset, vectors)
