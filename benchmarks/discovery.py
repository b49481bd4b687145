"""`discover`: the ranks of words with a new sense in 25 years of headlines, and the correlation with SemEval's gold."""

import json
import os
import subprocess
from pathlib import Path

from scipy.stats import spearmanr

from benchmarks.common import CLI_COMMAND, create_parser, print_result, read_jsonl
from benchmarks.datasets import read_gold_scores
from stream_lscd import Tracker
from stream_lscd.domain.morphology import find_target_lemma

_TOP_COUNT = 100
_ALL_WORDS = 1 << 20


def measure_headlines(directory: Path, budget: int | None, output_path: Path | None) -> None:
    """Run the command at its default settings, and time it from start to exit."""
    command = [*CLI_COMMAND, "discover", directory / "headlines.csv.xz", "--top", "1000", "--format", "json"]
    command += [] if budget is None else ["--budget", str(budget)]
    start = os.times()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    end = os.times()
    if output_path:
        output_path.write_bytes(output)
    found = {row["word"]: (rank, row["from"]) for rank, row in enumerate(json.loads(output), 1)}
    labels = json.loads((directory / "labels.json").read_bytes())
    onsets = {word: list(entry["new_senses"].values()) for word, entry in labels.items() if entry["new_senses"]}
    for word, years in onsets.items():
        result = "rank {}, from {}".format(*found[word]) if word in found else "not listed"
        print_result(word, result, ", ".join(map(str, years)))
    top_count = sum(word in found and found[word][0] <= _TOP_COUNT for word in onsets)
    print_result(f"headlines, words with a new sense in the top {_TOP_COUNT}", f"{top_count} of {len(onsets)}", "half")
    cpu_seconds = end.children_user + end.children_system - start.children_user - start.children_system
    print_result(
        "headlines, time", f"{end.elapsed - start.elapsed:.0f} s; {cpu_seconds:.0f} CPU s", "600 s on two cores"
    )


def measure_semeval(data: Path) -> None:
    """Measure the shortlist alone, since the encoder scores only the best words of the whole vocabulary."""
    for name, language in (("semeval-en-corpus", "en"), ("semeval-de", "de")):
        records = read_jsonl(data / name / "usages.jsonl.gz")
        documents = [{"period": record["period"], "text": record["text"]} for record in records]
        tracker = Tracker(period="label", language=language)
        rows = tracker.discover(documents, top=_ALL_WORDS, min_count=10, names=True, budget=0)
        scores = {row["word"]: row["score"] for row in rows}
        gold = {word.partition("_")[0].lower(): score for word, score in read_gold_scores(data / name).items()}
        predictions = [scores.get(find_target_lemma(word, language), 0) for word in gold]
        correlation = spearmanr(predictions, list(gold.values())).statistic
        print_result(f"{name}, {len(gold)} words, --budget 0", f"Spearman {correlation:.3f}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=("headlines", "semeval"))
    parser.add_argument("--budget", type=int, help="of the headline run; 0 measures the shortlist")
    parser.add_argument("--output", type=Path, help="a file for the headline run's rows, as JSON")
    arguments = parser.parse_args()
    if arguments.only != "headlines":
        measure_semeval(arguments.data)
    if arguments.only != "semeval":
        measure_headlines(arguments.data / "nyt-headlines", arguments.budget, arguments.output)


if __name__ == "__main__":
    main()
