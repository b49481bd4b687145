"""The output rows of stored usages, with their current cluster and sense."""

from collections.abc import Iterator

from stream_lscd.domain.rows import Row
from stream_lscd.storage.senses import MergeResolver
from stream_lscd.storage.store import Store


def iterate_usage_rows(
    store: Store, word: str, period: str, resolver: MergeResolver, with_vectors: bool = False, offset: int = 0
) -> Iterator[Row]:
    """Yield the usages from `offset` on, in key order. Only sampled ones have a cluster, sense and vector."""
    sample = store.labels.get_labels(word, period)
    labels, vectors = sample.labels.tolist() if sample else [], None
    if with_vectors and sample and sample.precision:
        vectors = store.vectors.get_vectors(word, period, sample.precision)
    for index, row in enumerate(store.usages.iterate_output_rows(word, period, offset), offset):
        if index < len(labels):
            row["cluster"], row["sense"] = resolver.resolve_cluster(labels[index])
        if with_vectors:
            row["vector"] = vectors[index].tolist() if vectors is not None and index < len(vectors) else None
        yield row


def iterate_published_usages(
    store: Store, word: str | None, period: str | None, seq: int, offset: int
) -> Iterator[tuple[int, int, Row]]:
    """Yield the usages of closed periods in publication order, from the cursor (`seq`, `offset`) on.

    Each row is preceded by the cursor that resumes after it.
    """
    for key in store.scores.iterate_keys(word, period, seq):
        skipped_count = offset if key.seq == seq else 0
        resolver = store.senses.load_resolver(key.word)
        rows = iterate_usage_rows(store, key.word, key.period, resolver, offset=skipped_count)
        for next_offset, row in enumerate(rows, skipped_count + 1):
            yield key.seq, next_offset, row
