"""Agreement with human judgments on the SemEval and DWUG test sets, which must not be used for tuning."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import print_result, read_jsonl
from benchmarks.datasets import read_gold_scores, read_tsv
from benchmarks.intervals import format_bootstrap, format_spearman
from stream_lscd import Tracker
from stream_lscd.domain.arrays import normalize_vectors


def evaluate_ranking(dataset: Path, work_directory: Path, language: str, targets: dict[str, str]) -> Tracker:
    """Run `dataset`, and correlate each score of `targets` (score name to target value) with the gold."""
    sed = "fast" if "sed" in targets else "off"
    tracker = Tracker(work_directory / dataset.name, period="label", language=language, sed=sed)
    tracker.run(dataset / "usages.jsonl.gz", close=True)
    gold = read_gold_scores(dataset)
    rows = [row for row in tracker.scores(period="2") if row["word"] in gold]
    for score, target in targets.items():
        correlation = format_spearman([(row[score], gold[row["word"]]) for row in rows])
        print_result(f"{dataset.name}: `{score}` against gold, {len(rows)} words", correlation, target)
    return tracker


def evaluate_senses(dataset: Path, tracker: Tracker) -> None:
    """Compare the vectors of `tracker` with the pair judgments, and its senses with the gold clusters."""
    usages = {(row["word"], row["id"]): row for row in tracker.usages(vectors=True)}
    vectors = {key: normalize_vectors(np.array(row["vector"])) for key, row in usages.items()}
    judgments = defaultdict(list)
    for row in read_tsv(dataset / "judgments.tsv.gz"):
        # 0 means that the annotator could not decide.
        if judgment := float(row["judgment"]):
            judgments[row["word"], *sorted((row["id1"], row["id2"]))].append(judgment)
    pairs_by_word = defaultdict(list)
    for (word, first_id, second_id), ratings in judgments.items():
        if (word, first_id) in vectors and (word, second_id) in vectors:
            pairs_by_word[word].append((vectors[word, first_id] @ vectors[word, second_id], np.mean(ratings)))
    correlation = format_spearman(list(map(np.array, pairs_by_word.values())), 300)
    print_result(f"{dataset.name}: cosine against pair judgments", correlation, "0.65")

    gold_senses, predicted_senses = defaultdict(list), defaultdict(list)
    for record in read_jsonl(dataset / "usages.jsonl.gz"):
        if record["sense"] is not None and (usage := usages.get((record["word"], record["id"]))):
            gold_senses[record["word"]].append(record["sense"])
            predicted_senses[record["word"]].append(usage["sense"])
    rand_indices = list(map(adjusted_rand_score, gold_senses.values(), predicted_senses.values()))
    print_result(f"{dataset.name}: mean ARI of senses", format_bootstrap(np.mean, rand_indices), "0.42")
    print_result(f"{dataset.name}: senses per word", f"{len(tracker.senses()) / len(gold_senses):.1f}")


def evaluate_english(data: Path, work_directory: Path) -> None:
    dataset, targets = data / "semeval-en", {"change": "0.78", "sed": "0.55", "sense_jsd": ""}
    evaluate_senses(dataset, evaluate_ranking(dataset, work_directory, "en", targets))


def evaluate_languages(data: Path, work_directory: Path) -> None:
    for name, language, target in (("dwug-de", "de", "0.80"), ("dwug-es", "es", "0.65"), ("chiwug", "zh", "0.73")):
        evaluate_ranking(data / name, work_directory, language, {"change": target})
    evaluate_ranking(data / "semeval-la", work_directory, "la", {"change": ""})


def evaluate_corpora(data: Path, work_directory: Path) -> None:
    """Evaluate on the shared task's lemmatized corpora, which have up to 1,000 usages a word and period."""
    for name, language in (("semeval-en-corpus", "en"), ("semeval-de", "de")):
        evaluate_ranking(data / name, work_directory, language, {"change": "0.70", "sed": ""})
