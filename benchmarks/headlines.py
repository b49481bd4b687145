"""Senses, events and alerts on 25 years of headlines, against model-labelled usages."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from sklearn.metrics import adjusted_rand_score

from benchmarks.common import create_parser, print_result
from stream_lscd import Results, Tracker
from stream_lscd.domain.rows import Row
from stream_lscd.domain.settings import STORE_FILE_NAME
from stream_lscd.domain.word_classes import NAME

# A word counts for the ARI only if its most common label has at most this share.
_MAX_LABEL_SHARE = 0.9
# An alert is correct if the labels' shares in these two ranges of years, relative to it, differ by this much.
_YEARS_BEFORE, _YEARS_FROM, _MIN_TOTAL_VARIATION = 5, 3, 0.2
_TARGETS = {
    "ari": "0.60",
    "senses_per_word": "6 at most",
    "new_sense_precision": "0.8",
    "new_sense_recall": "0.8",
    "timely_recall": "0.6",
    "alert_precision": "0.85",
}


class LabelledUsage(NamedTuple):
    year: int
    label: str
    sense: int  # -1 for every sense that is a name


def join_labels(results: Results, word: str, labelled: Iterable[Sequence[Any]]) -> list[LabelledUsage]:
    """Return those of `labelled` that have a sense. A label is for the first usage in its record."""
    name_ids = {row["sense"] for row in results.senses(word) if row["kind"] == NAME}
    senses: dict[str, int | None] = {}
    for row in results.usages(word):
        senses.setdefault(row["id"], -1 if row["sense"] in name_ids else row["sense"])
    return [
        LabelledUsage(year, label, sense)
        for record_id, year, label in labelled
        if (sense := senses.get(str(record_id))) is not None
    ]


def is_alert_correct(usages: Sequence[LabelledUsage], year: int) -> bool:
    sides: defaultdict[bool, Counter[str]] = defaultdict(Counter)
    for usage in usages:
        if -_YEARS_BEFORE <= usage.year - year < _YEARS_FROM and usage.label != NAME:
            sides[usage.year >= year][usage.label] += 1
    if len(sides) < 2:
        return True
    earlier, later = sides.values()
    differences = (abs(earlier[label] / earlier.total() - later[label] / later.total()) for label in earlier | later)
    return sum(differences) / 2 >= _MIN_TOTAL_VARIATION


def compute_metrics(
    gold: Mapping[str, Any], usages: Mapping[str, Sequence[LabelledUsage]], events: Sequence[Row], alerts: Sequence[Row]
) -> dict[str, float]:
    """`events` are the `new_sense` events in order, and `alerts` the score rows with an alert."""
    ari_scores, delays, correct_count = [], [], 0
    for word, entry in gold.items():
        label_counts = Counter(label for _, _, label in entry["usages"])
        if max(label_counts.values()) <= _MAX_LABEL_SHARE * label_counts.total():
            _, labels, senses = zip(*usages[word], strict=True)
            ari_scores.append(adjusted_rand_score(labels, senses))
        first_years: dict[str, int] = {}
        for event in (event for event in events if event["word"] == word):
            member_labels = Counter(usage.label for usage in usages[word] if usage.sense == event["sense"])
            for label, _ in member_labels.most_common(1):
                first_years.setdefault(label, int(event["period"]))
        correct_count += len(first_years.keys() & {*entry["new_senses"], *entry["rising_senses"]})
        delays += [
            first_years[label] - year if label in first_years else None for label, year in entry["new_senses"].items()
        ]
    correct_alert_count = sum(is_alert_correct(usages[row["word"]], int(row["period"])) for row in alerts)
    return {
        "coverage": sum(map(len, usages.values())) / sum(len(entry["usages"]) for entry in gold.values()),
        "ari": fmean(ari_scores),
        "senses_per_word": fmean(len({usage.sense for usage in rows}) for rows in usages.values()),
        "new_sense_precision": correct_count / max(len(events), 1),
        "new_sense_recall": fmean(delay is not None for delay in delays),
        "timely_recall": fmean(delay is not None and delay <= 1 for delay in delays),
        "alert_precision": correct_alert_count / max(len(alerts), 1),
        "new_sense_count": len(events),
        "alert_count": len(alerts),
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--state", type=Path, default=Path("state/headlines"), help="the store to build or reuse")
    arguments = parser.parse_args()
    directory = arguments.data / "nyt-headlines"
    gold = json.loads((directory / "labels.json").read_text())
    if not (arguments.state / STORE_FILE_NAME).exists():
        tracker = Tracker(arguments.state, targets=list(gold), period="year", sed="off")
        tracker.run(directory / "headlines.csv.xz", close=True)
    results = Results(arguments.state)
    usages = {word: join_labels(results, word, entry["usages"]) for word, entry in gold.items()}
    events = [event for event in results.events() if event["kind"] == "new_sense"]
    alerts = [row for row in results.scores() if row["alert"]]
    for name, value in compute_metrics(gold, usages, events, alerts).items():
        print_result(f"`{name}`", f"{value:.3g}", _TARGETS.get(name, ""))


if __name__ == "__main__":
    main()
