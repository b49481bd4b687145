"""The grid polysemy score against WordNet's sense counts, with frequency and random baselines."""

import random
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.stats import kendalltau, spearmanr
from sklearn.metrics import ndcg_score

from benchmarks.common import (
    add_wordnet_option,
    create_parser,
    embed_usages,
    load_run_models,
    measure_seconds,
    print_result,
    read_jsonl,
)
from benchmarks.datasets import NEWS_FILE, SPEECHES_FILE, find_distinct_usages
from stream_lscd import Tracker
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.polysemy_grid import PolysemyGrid
from stream_lscd.domain.stored_usage import is_content_word
from stream_lscd.domain.usage import Usage
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.calibration import read_calibration_usages

_TUNING_WORD_COUNT, _TEST_WORD_COUNT, _USAGES_PER_WORD = 150, 250, 100


def sample_words(data: Path, wordnet: Path) -> tuple[list[list[Usage]], np.ndarray, np.ndarray]:
    """Return the usages, sense counts and frequencies of random words of the news and the speeches."""
    index_lines = (wordnet / "index.sense").read_text().splitlines()
    sense_counts = Counter(line.partition("%")[0] for line in index_lines)
    texts = [record["text"] for corpus in (NEWS_FILE, SPEECHES_FILE) for record in read_jsonl(data / corpus)]
    frequencies = Counter(word for text in texts for word in re.findall(r"\b[a-z]+\b", text))
    candidates = [
        word
        for word, frequency in frequencies.items()
        if frequency >= 2 * _USAGES_PER_WORD and sense_counts[word] and is_content_word(word, "en")
    ]
    words = random.Random(0).sample(sorted(candidates), _TUNING_WORD_COUNT + _TEST_WORD_COUNT)
    usages = find_distinct_usages(texts, {word: [f"={word}"] for word in words})
    return (
        [[usages[word][key] for key in sorted(usages[word])[:_USAGES_PER_WORD]] for word in words],
        np.array([sense_counts[word] for word in words]),
        np.array([frequencies[word] for word in words]),
    )


def compute_rank_biased_overlap(scores: np.ndarray, gold: np.ndarray, persistence: float = 0.98) -> float:
    """Return the extrapolated RBO of Webber, Moffat and Zobel (2010)."""
    ranks = np.maximum(*(np.argsort(-values, kind="stable").argsort() for values in (scores, gold)))
    depths = np.arange(1, len(gold) + 1)
    agreement = np.bincount(ranks, minlength=len(gold)).cumsum() / depths
    tail = agreement[-1] * persistence ** len(gold)
    return float((1 - persistence) * (agreement * persistence ** (depths - 1)).sum() + tail)


def compute_metrics(scores: np.ndarray, gold: np.ndarray) -> list[float]:
    """Return Spearman, Kendall, cosine after min-max scaling, precision at 10%, NDCG and RBO."""
    scaled_scores, scaled_gold = ((values - values.min()) / np.ptp(values) for values in (scores, gold))
    top_count = len(gold) // 10
    top_scores, top_gold = (set(np.argsort(-values, kind="stable")[:top_count]) for values in (scores, gold))
    return [
        spearmanr(scores, gold).statistic,
        kendalltau(scores, gold).statistic,
        scaled_scores @ scaled_gold / np.linalg.norm(scaled_scores) / np.linalg.norm(scaled_gold),
        len(top_scores & top_gold) / top_count,
        ndcg_score([gold], [scores]),
        compute_rank_biased_overlap(scores, gold),
    ]


def measure_overhead(data: Path) -> float:
    """Repeat the grid fit and all polysemy scores of a default run, and return their fraction of its time."""
    compute_score = PolysemyGrid.compute_score
    with (
        TemporaryDirectory() as state,
        patch.object(PolysemyGrid, "compute_score", autospec=True, side_effect=compute_score) as spy,
    ):
        tracker = Tracker(state, targets="show,race,court,star", period="quarter")
        run_seconds = measure_seconds(lambda: tracker.run(data / NEWS_FILE, close=True))
    assert spy.called, "The run computed its scores in worker processes. Set CUDA_VISIBLE_DEVICES=''."
    models = load_run_models()
    fit_seconds = measure_seconds(lambda: PolysemyGrid.from_vectors(embed_usages(models, read_calibration_usages())))
    score_seconds = measure_seconds(lambda: [compute_score(*call.args) for call in spy.call_args_list])
    return (fit_seconds + score_seconds) / run_seconds


def evaluate_grid_shapes(calibration: np.ndarray, samples: list[np.ndarray], gold: np.ndarray) -> None:
    for axis_count in (2, 3, 4, 6):
        grid, cells = PolysemyGrid.from_vectors(calibration, axis_count), []
        for level_count in (2, 3, 4, 5, 6, 8):
            scores = [grid.compute_score(vectors, level_count) for vectors in samples]
            cells.append(f"L={level_count} {spearmanr(scores, gold).statistic:.2f}")
        print_result(f"{len(samples)} tuning words, D={axis_count}", ", ".join(cells))


def evaluate_scores(grid: PolysemyGrid, samples: list[np.ndarray], gold: np.ndarray, frequencies: np.ndarray) -> None:
    scores_by_method = {
        "polysemy": np.array([grid.compute_score(vectors) for vectors in samples]),
        "polysemy from 30 usages": np.array([grid.compute_score(vectors[:30]) for vectors in samples]),
        "variance of the vectors": np.array([normalize_vectors(vectors).var(0).sum() for vectors in samples]),
        "frequency": frequencies,
    }
    metrics = {name: compute_metrics(scores, gold) for name, scores in scores_by_method.items()}
    random_scores = np.random.default_rng(0).lognormal(0, 0.6, (30, len(samples)))
    random_metrics = [compute_metrics(scores, gold) for scores in random_scores]
    metrics["log-normal chance"] = np.mean(random_metrics, 0).tolist()
    header = "Spearman, Kendall, cosine, precision at 10%, NDCG, RBO"
    print_result(f"{len(samples)} test words", header, "Spearman 0.40")
    for name, values in metrics.items():
        print_result(name, ", ".join(f"{value:.2f}" for value in values))


def main() -> None:
    parser = create_parser(__doc__)
    add_wordnet_option(parser)
    parser.add_argument("--head", default="auto")
    arguments = parser.parse_args()
    print_result("Fraction of a default run's time", f"{measure_overhead(arguments.data):.1%}", "5% at most")
    usages, gold, frequencies = sample_words(arguments.data, arguments.wordnet)
    with open_local_scheduler(load_run_models(head=arguments.head)) as scheduler:
        calibration = scheduler.embed_usages(read_calibration_usages())
        samples = list(map(scheduler.embed_usages, usages))
    tuning, test = slice(_TUNING_WORD_COUNT), slice(_TUNING_WORD_COUNT, None)
    evaluate_grid_shapes(calibration, samples[tuning], gold[tuning])
    evaluate_scores(PolysemyGrid.from_vectors(calibration), samples[test], gold[test], frequencies[test])


if __name__ == "__main__":
    main()
