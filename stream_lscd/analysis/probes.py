"""The output rows of a word's probes. They are applied on each read, so they cover new periods too."""

from collections.abc import Iterator

import numpy as np

from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.probes import ANSWERS
from stream_lscd.domain.rows import Row
from stream_lscd.storage.store import Store


def iterate_probe_rows(store: Store, word: str) -> Iterator[Row]:
    if not (probes := store.probes.list_probes(word)):
        return
    resolver = store.senses.load_resolver(word)
    rows: list[Row] = [{"word": word, **probe.metadata, "periods": []} for probe in probes]
    for sample in store.labels.iterate_labels(word):
        if sample.precision is None:
            continue
        vectors = normalize_vectors(store.vectors.get_vectors(word, sample.period, sample.precision))
        if resolver.ignored_sense_ids:
            vectors = vectors[resolver.find_included_indices(sample.labels.tolist())]
        if not len(vectors):
            continue
        for probe, row in zip(probes, rows, strict=True):
            counts = np.bincount((vectors @ probe.slopes.T + probe.biases).argmax(1), minlength=len(ANSWERS))
            shares = dict(zip(ANSWERS, (counts / len(vectors)).tolist(), strict=True))
            row["periods"].append({"period": sample.period, "n": len(vectors), **shares})
    yield from rows
