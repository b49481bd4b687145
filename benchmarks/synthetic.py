"""Synthetic change: each score's correlation with the fraction of usages taken from other words."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import create_parser, print_result, read_jsonl
from benchmarks.datasets import NEWS_FILE, Record, find_distinct_usages
from benchmarks.intervals import format_spearman
from stream_lscd import Tracker

WORDS = """account address age area board book case cause centre character class condition course date
deal figure force form front ground issue key letter line market matter measure movement note office order
paper party piece point position program record region report role rule scene season service sign state
story term value""".split()
SCORES = "change sense_jsd jsd pdis pdiv cd div apd apdp sed substitution excess polysemy".split()


def generate_records(data: Path, period_size: int) -> tuple[list[Record], dict[str, float]]:
    """Return two periods of usages, and by word the fraction of period 2 that comes from other words."""
    texts = [record["text"] for record in read_jsonl(data / NEWS_FILE) if record["date"] < "2020"]
    pools = find_distinct_usages(texts, {word: [word] for word in WORDS})
    words = [word for word in WORDS if len(pools[word]) >= 2 * period_size]
    rng, records = random.Random(0), []
    rates = dict(zip(rng.sample(words, len(words)), np.linspace(0, 1, len(words)).tolist(), strict=True))
    for word, rate in rates.items():
        usages = rng.sample(list(pools[word].values()), 2 * period_size)
        donor_usages = [usage for donor in words if donor != word for usage in pools[donor].values()]
        injected = [usage.replace_target(word) for usage in rng.sample(donor_usages, round(rate * period_size))]
        usages[len(usages) - len(injected) :] = injected
        for index, usage in enumerate(usages):
            records.append({"word": word, "period": 1 + index // period_size} | usage._asdict())
    return records, rates


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--usages", type=int, default=50, help="usages per word and period")
    arguments = parser.parse_args()
    records, rates = generate_records(arguments.data, arguments.usages)
    with TemporaryDirectory() as state:
        tracker = Tracker(state, period="label")
        tracker.run(records, close=True)
        substitution_rows = [row for row in tracker.find_substitutes() if row["period"] == "2"]
        rows = [
            later | substitution | {"polysemy": later["polysemy"] - earlier["polysemy"]}
            for earlier, later, substitution in zip(
                tracker.scores(period="1"), tracker.scores(period="2"), substitution_rows, strict=True
            )
        ]
    for score in SCORES:
        pairs = [(row[score], rates[row["word"]]) for row in rows]
        print_result(f"`{score}`, {len(rows)} words", format_spearman(pairs, 300))


if __name__ == "__main__":
    main()
