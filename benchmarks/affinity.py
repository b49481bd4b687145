"""Affinity propagation against scikit-learn's, on the vectors of real usages."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import AffinityPropagation
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import (
    create_parser,
    create_usages,
    embed_usages,
    load_run_models,
    measure_seconds,
    print_result,
    read_jsonl,
)
from benchmarks.datasets import Record
from stream_lscd.clustering.affinity import cluster_point_sets
from stream_lscd.domain.arrays import normalize_vectors

_WORD_COUNT, _MAX_USAGES, _DAMPING = 3, 2200, 0.7


def embed_frequent_words(data: Path) -> list[np.ndarray]:
    """Return the distinct vectors of each of the `_WORD_COUNT` most frequent words."""
    records_by_word: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in read_jsonl(data / "semeval-en-corpus/usages.jsonl.gz"):
        records_by_word[record["word"]][record["text"]] = record
    models, samples = load_run_models(head="none"), []
    for records in sorted(records_by_word.values(), key=len)[-_WORD_COUNT:]:
        vectors = embed_usages(models, create_usages(records.values())[:_MAX_USAGES])
        # Identical points are ties, for which no partition is uniquely correct.
        samples.append(vectors[np.sort(np.unique(vectors, axis=0, return_index=True)[1])])
    return samples


def cluster_points(points: np.ndarray) -> np.ndarray:
    return cluster_point_sets([points], None, _DAMPING)[0]


def cluster_with_sklearn(points: np.ndarray) -> np.ndarray:
    unit_vectors = normalize_vectors(points)
    estimator = AffinityPropagation(affinity="precomputed", damping=_DAMPING, random_state=0)
    return estimator.fit_predict(unit_vectors @ unit_vectors.T)


def measure_milliseconds(cluster: Callable[[np.ndarray], object], points: np.ndarray) -> float:
    # Each library's threads spin-wait after their work, which would slow the other library.
    time.sleep(0.5)
    return 1000 * measure_seconds(partial(cluster, points), repeats=3)


def main() -> None:
    samples = embed_frequent_words(create_parser(__doc__).parse_args().data)
    for point_count in (500, 2000):
        mean_ms = sklearn_ms = 0.0
        equal_count = 0
        for vectors in samples:
            points = vectors[:point_count].astype(np.float32)
            mean_ms += measure_milliseconds(cluster_points, points) / _WORD_COUNT
            sklearn_ms += measure_milliseconds(cluster_with_sklearn, points) / _WORD_COUNT
            equal_count += adjusted_rand_score(cluster_points(points), cluster_with_sklearn(points)) == 1
        print_result(
            f"Affinity propagation, {point_count:,} points",
            f"{sklearn_ms / mean_ms:.1f}x ({mean_ms:,.0f} ms against {sklearn_ms:,.0f} ms); "
            f"{equal_count} of {_WORD_COUNT} partitions equal",
            "3x",
        )


if __name__ == "__main__":
    main()
