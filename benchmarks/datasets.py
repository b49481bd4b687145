"""Reading the data sets of docs/benchmarks.md, and deriving benchmark inputs from them."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

from xopen import xopen

from benchmarks.common import read_jsonl
from stream_lscd.domain.usage import Usage
from stream_lscd.ingestion.matching import TargetMatcher

type Record = dict[str, Any]

# Relative to the data directory.
NEWS_FILE = "nyt-2019-2020/news.jsonl.gz"
SPEECHES_FILE = "sotu/sotu.jsonl.gz"
SEMCOR_FILE = "semcor/sentences.jsonl.gz"

TARGET_COUNT = 200
# The frequency rank at which each kind of target word starts.
FIRST_RANKS = {"rare": 3000, "common": 100}
_MATCHER_BATCH_SIZE = 1000


def read_tsv(path: Path) -> list[dict[str, str]]:
    with xopen(path) as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def read_gold_scores(directory: Path) -> dict[str, float]:
    """Return the graded change score of each word of a SemEval set."""
    return {row["word"]: float(row["graded"]) for row in read_tsv(directory / "gold.tsv")}


def read_semeval_usages(directory: Path) -> dict[str, list[list[Usage]]]:
    """Return each word's usages in periods 1 and 2, in the order in which a store samples them."""
    usages: dict[str, list[list[Usage]]] = defaultdict(lambda: [[], []])
    for record in read_jsonl(directory / "usages.jsonl.gz"):
        usage = Usage(record["text"], record["start"], record["end"])
        usages[record["word"]][int(record["period"]) - 1].append(usage)
    for word, samples in usages.items():
        for sample in samples:
            sample.sort(key=methodcaller("compute_key", word))
    return dict(usages)


def find_distinct_usages(texts: Sequence[str], forms: dict[str, list[str]]) -> dict[str, dict[int, Usage]]:
    """Return the usages in the English `texts` of each word of `forms`, by usage key."""
    matcher = TargetMatcher(forms, "en")
    usages: dict[str, dict[int, Usage]] = {word: {} for word in forms}
    for offset in range(0, len(texts), _MATCHER_BATCH_SIZE):
        for matches in matcher.find_usages(texts[offset : offset + _MATCHER_BATCH_SIZE])[1].values():
            for word, usage in matches:
                usages[word][usage.compute_key(word)] = usage
    return usages


def select_targets(records: Sequence[Record], first_rank: int, count: int = TARGET_COUNT) -> list[str]:
    """Return `count` words of four or more letters in order of frequency, starting at `first_rank`."""
    counts = Counter(word for record in records for word in re.findall(r"\b[a-z]{4,}\b", record["text"]))
    return [word for word, _ in counts.most_common()[first_rank : first_rank + count]]


def replicate_records(records: Sequence[Record], copy_count: int) -> Iterator[Record]:
    """Yield `copy_count` copies of `records` in one open period, altered so that none is a duplicate."""
    for copy_index in range(copy_count):
        for record in records:
            text = re.sub(r"\b(the|of|and|a|to|in)\b", rf"\g<1>{copy_index or ''}", record["text"])
            yield record | {"date": "2020-01-01", "text": text}
