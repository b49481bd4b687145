"""Each method of `train sentences` on STS, SentEval-style tasks, and probing tasks for surface features."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from xopen import xopen

from benchmarks.common import add_wordnet_option, create_parser, print_result, read_jsonl
from benchmarks.datasets import SEMCOR_FILE, read_tsv
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.sentences import PooledModel, SentenceEncoder
from stream_lscd.training.sentences import Recipe, train_sentences

# (text, class label)
type Example = tuple[str, object]

_DOWNSTREAM_TASKS = "rt-polarity.all custrev.all subj.all mpqa.all stsa.binary.train TREC.train.all".split()
# (task, the sense key's part-of-speech digit, suffixes). The first suffix marks the positive class.
_INFLECTION_TASKS = (("tense", "2", ("s", "ed", "d")), ("subject number", "1", ("", "s")))
_MAX_EXAMPLES = 3000


class SentencePair(NamedTuple):
    dataset: str
    subset: str
    first: str
    second: str
    gold: float


def read_similarity_pairs(data: Path) -> list[SentencePair]:
    pairs = [
        SentencePair(f"STS{row['year'] % 100}", row["subset"], row["s1"], row["s2"], row["score"])
        for row in read_jsonl(data / "sts/sts12-16-test.jsonl.gz")
    ]
    with xopen(data / "sts/stsb-en-test.csv.gz") as lines:
        for first, second, gold in csv.reader(lines):
            pairs.append(SentencePair("STS-B", "STS-B", first, second, float(gold)))
    return pairs + [
        SentencePair("SICK", "SICK", row["sentence_A"], row["sentence_B"], float(row["relatedness_score"]))
        for row in read_tsv(data / "sts/SICK_test_annotated.txt.gz")
    ]


def read_classification_tasks(data: Path) -> dict[str, list[Example]]:
    tasks: dict[str, list[Example]] = defaultdict(list)
    for task in _DOWNSTREAM_TASKS:
        with xopen(data / f"senteval-downstream/{task}.gz", encoding="latin-1") as lines:
            tasks[task] = [(line[2:].strip(), line[0]) for line in lines]
    sentences = read_jsonl(data / SEMCOR_FILE)
    counts = Counter(word for sentence in sentences for word in set(re.findall("[a-z]{4,}", sentence["text"])))
    content_words = {word for word, _ in counts.most_common()[200:250]}
    for sentence in sentences:
        text = sentence["text"]
        tasks["length"].append((text, min(len(text.split()) // 8, 5)))
        if len(matches := content_words.intersection(text.split())) == 1:
            tasks["word content"].append((text, matches.pop()))
        # SemCor has no parses, so the first tagged verb and noun approximate the main verb and the subject.
        tags = [(text[start:end].lower(), *key.split("%")) for start, end, key in sentence["tags"]]
        for task, digit, suffixes in _INFLECTION_TASKS:
            form, lemma = next(((form, lemma) for form, lemma, key in tags if key[0] == digit), ("", "?"))
            if form in [lemma + suffix for suffix in suffixes]:
                tasks[task].append((text, form == lemma + suffixes[0]))
    return {task: sample_examples(examples) for task, examples in tasks.items()}


def sample_examples(examples: list[Example]) -> list[Example]:
    """Return at most `_MAX_EXAMPLES` in random order, with balanced classes if the task is binary."""
    rng, class_sizes = np.random.default_rng(0), Counter(label for _, label in examples)
    max_per_class = len(examples) if len(class_sizes) > 2 else min(*class_sizes.values(), _MAX_EXAMPLES // 2)
    seen_counts, selected = Counter[object](), []
    for index in rng.permutation(len(examples)):
        text, label = examples[index]
        seen_counts[label] += 1
        if seen_counts[label] <= max_per_class:
            selected.append((text, label))
    return [selected[index] for index in rng.permutation(len(selected))[:_MAX_EXAMPLES]]


def compute_dice_overlap(pair: SentencePair) -> float:
    first, second = (set(re.findall(r"\w+", text.lower())) for text in (pair.first, pair.second))
    return 2 * len(first & second) / max(len(first) + len(second), 1)


def correlate_by_group(cosines: np.ndarray, gold: np.ndarray, groups: np.ndarray) -> dict[object, float]:
    """Return Spearman's correlation times 100 for each distinct value of `groups`, in sorted order."""
    return {
        group: 100 * spearmanr(cosines[groups == group], gold[groups == group]).statistic for group in np.unique(groups)
    }


def compute_accuracy(encoder: SentenceEncoder, examples: list[Example]) -> float:
    """Fit a linear classifier on two thirds of `examples`, and return its percent accuracy on the rest."""
    texts, labels = zip(*examples, strict=True)
    vectors, train_count = scale(encoder.encode_sentences(texts).astype(float)), len(texts) * 2 // 3
    classifier = LogisticRegression(C=0.1, max_iter=500).fit(vectors[:train_count], labels[:train_count])
    return 100 * classifier.score(vectors[train_count:], labels[train_count:])


def evaluate_encoder(
    name: str, encoder: SentenceEncoder, pairs: list[SentencePair], tasks: dict[str, list[Example]]
) -> None:
    first = normalize_vectors(encoder.encode_sentences([pair.first for pair in pairs]))
    second = normalize_vectors(encoder.encode_sentences([pair.second for pair in pairs]))
    cosines, gold = (first * second).sum(1), np.array([pair.gold for pair in pairs])
    datasets = np.array([pair.dataset for pair in pairs])
    by_dataset = correlate_by_group(cosines, gold, datasets)
    by_subset = correlate_by_group(cosines, gold, np.array([pair.subset for pair in pairs]))
    is_stsb = datasets == "STS-B"
    overlaps = np.array(list(map(compute_dice_overlap, pairs)))[is_stsb]
    tertiles = np.digitize(overlaps, np.quantile(overlaps, [1 / 3, 2 / 3]))
    by_overlap = correlate_by_group(cosines[is_stsb], gold[is_stsb], tertiles)

    accuracies = {task: compute_accuracy(encoder, examples) for task, examples in tasks.items()}
    downstream_accuracy = np.mean([accuracies.pop(task) for task in _DOWNSTREAM_TASKS])
    parts = [
        f"STS {np.mean(list(by_dataset.values())):.1f}",
        "STS-B by overlap " + ", ".join(f"{value:.1f}" for value in by_overlap.values()),
        f"downstream {downstream_accuracy:.1f}",
        ", ".join(f"{task} {accuracy:.1f}" for task, accuracy in sorted(accuracies.items())),
    ]
    print_result(name, "; ".join(parts))
    print_result(f"{name}, by source", ", ".join(f"{key} {value:.0f}" for key, value in by_subset.items()))


def main() -> None:
    parser = create_parser(__doc__)
    add_wordnet_option(parser)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--max-examples", type=int, default=20_000)
    parser.add_argument("--keep", type=Path, help="a directory in which to save the encoders")
    arguments = parser.parse_args()
    pairs, tasks = read_similarity_pairs(arguments.data), read_classification_tasks(arguments.data)
    nli_paths = sorted(arguments.data.glob("nli/*.jsonl.gz"))
    untuned = PooledModel(locate_model(arguments.model).directory, "mean", torch.device("cpu"))
    evaluate_encoder("untuned", SentenceEncoder([untuned]), pairs, tasks)
    encoders = {}
    for method in ("sbert", "defsent", "s+d", "d+s", "multi"):
        recipe = Recipe(method, arguments.model, "mean", 32, arguments.learning_rate, arguments.max_examples)
        encoders[method] = train_sentences(recipe, nli_paths, arguments.wordnet)
        evaluate_encoder(method, encoders[method], pairs, tasks)
        if arguments.keep:
            encoders[method].save_directory(arguments.keep / method)
    # Both ensemble methods would train these two models again.
    members = [*encoders["sbert"].members, *encoders["defsent"].members]
    for method in ("average", "concat"):
        evaluate_encoder(method, SentenceEncoder(members, concatenates=method == "concat"), pairs, tasks)


if __name__ == "__main__":
    main()
