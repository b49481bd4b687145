"""Fast SED, the default, against exact SED: agreement and speed."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import pearsonr, spearmanr

from benchmarks.common import create_parser, measure_seconds, print_result, read_jsonl
from stream_lscd import Tracker
from stream_lscd.domain.rows import Row


def collect_replacements(rows: list[Row]) -> set[tuple[str, str, str]]:
    """Return (word, direction, replacement) for each top replacement in the score `rows`."""
    return {
        (row["word"], direction, shift["word"])
        for row in rows
        for direction, shifts in row["replacements"].items()
        for shift in shifts
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--words", type=int, default=16)
    arguments = parser.parse_args()
    records = read_jsonl(arguments.data / "semeval-en/usages.jsonl.gz")
    words = sorted({record["word"] for record in records})[: arguments.words]
    records = [record for record in records if record["word"] in words]
    rows, seconds = {}, {}
    # The first run is a warm-up.
    for mode in ("off", "off", "fast", "exact"):
        with TemporaryDirectory() as state:
            tracker = Tracker(state, targets=None, period="label", sed=mode, max_usages=24)
            seconds[mode] = measure_seconds(partial(tracker.run, records, close=True))
            rows[mode] = tracker.scores(period="2")

    fast, exact = ([row["sed"] for row in rows[mode]] for mode in ("fast", "exact"))
    agreement = f"Pearson {pearsonr(fast, exact)[0]:.3f}, Spearman {spearmanr(fast, exact)[0]:.3f}"
    print_result(f"Fast against exact `sed`, {len(words)} words", agreement)
    print_result("Mean value", f"{np.mean(fast) / np.mean(exact):.2f} of exact")
    fast_top, exact_top = collect_replacements(rows["fast"]), collect_replacements(rows["exact"])
    print_result("Recall of exact SED's top replacements", f"{len(fast_top & exact_top) / len(exact_top):.0%}")
    speedup = (seconds["exact"] - seconds["off"]) / (seconds["fast"] - seconds["off"])
    print_result("Speed, candidates included", f"{speedup:.1f}x exact")


if __name__ == "__main__":
    main()
