"""The table of Periti et al. (2022): three clustering methods, two encoders, two languages."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from scipy.stats import spearmanr
from torch import Tensor

from benchmarks.common import create_parser, create_usages, embed_usages, load_run_models, print_result, read_jsonl
from benchmarks.datasets import Record, read_gold_scores
from stream_lscd.clustering.affinity import (
    MAX_ITERATIONS,
    STABLE_ITERATIONS,
    Messages,
    assign_labels,
    cluster_point_sets,
    run_affinity_propagation,
)
from stream_lscd.clustering.app import IncrementalClustering
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.word_state import WordState, remap_labels
from stream_lscd.scoring.comparison import LabelledSample, compute_pair_scores

_MODELS = {"semeval-en": "bert-base-uncased", "semeval-la": "google-bert/bert-base-multilingual-uncased"}
_AP_DAMPING, _APP_DAMPING = 0.5, 0.7


def set_median_preference(similarity: np.ndarray) -> Tensor:
    np.fill_diagonal(similarity, np.median(similarity))
    return torch.from_numpy(similarity.astype(np.float32))


def find_exemplars(matrices: Tensor) -> np.ndarray:
    """Update `matrices` (similarity, responsibility, availability) in place until convergence."""
    _, responsibility, availability = matrices
    support = responsibility.clamp_min(0).fill_diagonal_(0).sum(0)
    messages = Messages(matrices[:, None], torch.stack([support, availability.diagonal()])[:, None])
    history = []
    for _ in range(MAX_ITERATIONS):
        exemplars = np.flatnonzero(messages.run_iteration(_AP_DAMPING)[0]).tolist()
        history.append(exemplars)
        if exemplars and history[-STABLE_ITERATIONS:].count(exemplars) == STABLE_ITERATIONS:
            break
    return np.array(exemplars, int)


def cluster_with_ap(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Cluster both periods at once, on negative squared Euclidean distances."""
    points = torch.from_numpy(np.vstack([earlier, later]))
    similarity = set_median_preference(-torch.cdist(points, points).square().numpy())
    return run_affinity_propagation([similarity], _AP_DAMPING)[0]


def cluster_with_iapna(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Sun and Guo (2014): each new point starts from the messages of its nearest old point."""
    points, old_count = normalize_vectors(np.vstack([earlier, later])), len(earlier)
    old_points, new_points = points[:old_count], points[old_count:]
    old_matrices, matrices = torch.zeros(3, old_count, old_count), torch.zeros(3, len(points), len(points))
    old_matrices[0] = set_median_preference(old_points @ old_points.T)
    find_exemplars(old_matrices)
    nearest = np.r_[np.arange(old_count), (new_points @ old_points.T).argmax(1)]
    matrices[1:] = old_matrices[1:, nearest][:, :, nearest]
    matrices[1:, old_count:, old_count:] = 0
    matrices[0] = set_median_preference(points @ points.T)
    matrices[0].diagonal()[:old_count] = old_matrices[0, 0, 0]
    return assign_labels(matrices[0], find_exemplars(matrices))


def cluster_with_app(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    state, labels = WordState(), np.zeros(0, int)
    for vectors in (earlier, later):
        clustering = IncrementalClustering(state, vectors)
        while not clustering.is_done:
            [batch_labels] = cluster_point_sets([clustering.get_points()], None, _APP_DAMPING)
            clustering.apply_labels(batch_labels, keep_senses_apart=False)
        labels = np.r_[remap_labels(labels, clustering.merged_into), clustering.labels]
    return labels


def assign_single_cluster(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return np.zeros(len(earlier) + len(later), int)


# (clustering function, scores), by name.
_METHODS = {
    "AP": (cluster_with_ap, ("jsd", "pdis", "pdiv")),
    "IAPNA": (cluster_with_iapna, ("jsd", "pdis", "pdiv")),
    "APP": (cluster_with_app, ("jsd", "pdis", "pdiv")),
    "no clusters": (assign_single_cluster, ("cd", "div")),
}


def embed_with_doc2vec(records: list[Record], adds_word_vector: bool) -> np.ndarray:
    documents = []
    for index, record in enumerate(records):
        text = f"{record['text'][: record['start']]} {record['word']} {record['text'][record['end'] :]}"
        documents.append(TaggedDocument(re.findall(r"\w+", text.lower()), [index]))
    model = Doc2Vec(documents, dm=1, vector_size=100, window=10, epochs=15, workers=1, seed=0)
    if adds_word_vector:
        return model.dv.vectors + np.stack([model.wv[record["word"].lower()] for record in records])
    return model.dv.vectors


def embed_with_bert(records: list[Record], model: str, cache_path: Path | None) -> np.ndarray:
    if cache_path and cache_path.exists():
        return np.load(cache_path)
    vectors = embed_usages(load_run_models(preset="widid", model=model), create_usages(records))
    if cache_path:
        np.save(cache_path, vectors)
    return vectors


def evaluate_vectors(name: str, records: list[Record], vectors: np.ndarray, gold: dict[str, float]) -> None:
    indices = defaultdict(list)
    for index, record in enumerate(records):
        indices[record["word"], record["period"]].append(index)
    for method, (cluster, scores) in _METHODS.items():
        rows = []
        for word in gold:
            earlier, later = vectors[indices[word, "1"]], vectors[indices[word, "2"]]
            earlier_labels, later_labels = np.split(cluster(earlier, later), [len(earlier)])
            rows.append(
                compute_pair_scores(
                    LabelledSample(earlier, earlier_labels, earlier_labels),
                    LabelledSample(later, later_labels, later_labels),
                )
            )
        cells = (
            f"{score.upper()} {spearmanr([row[score] for row in rows], list(gold.values())).statistic:.3f}"
            for score in scores
        )
        print_result(f"{name}, {method}", ", ".join(cells))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cache", type=Path, help="a directory in which BERT's vectors are saved and reused")
    arguments = parser.parse_args()
    for name, model in _MODELS.items():
        gold = read_gold_scores(arguments.data / name)
        records = read_jsonl(arguments.data / name / "usages.jsonl.gz")
        records = [record for record in records if record["word"] in gold]
        words = {record["word"] for record in records}
        gold = {word: score for word, score in gold.items() if word in words}
        vectors = embed_with_doc2vec(records, adds_word_vector=name == "semeval-en")
        evaluate_vectors(f"{name}, Doc2Vec", records, vectors, gold)
        vectors = embed_with_bert(records, model, arguments.cache / f"{name}.npy" if arguments.cache else None)
        evaluate_vectors(f"{name}, BERT", records, vectors, gold)


if __name__ == "__main__":
    main()
