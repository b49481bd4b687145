"""Close time and peak memory as the period count grows, and the latency of the reading commands."""

import random
import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import create_parser, print_result, read_jsonl, run_command, write_jsonl
from benchmarks.datasets import NEWS_FILE, Record
from stream_lscd import Tracker
from stream_lscd.domain.periods import Period
from stream_lscd.engine.period_processor import PeriodProcessor

_PERIOD_COUNT, _TARGETS = 210, "president,school"


def measure_close_durations(records: list[Record], state: Path) -> np.ndarray:
    """Return the seconds between consecutive publications."""
    close_periods, publication_times = PeriodProcessor.close_periods, []

    def close_individually(processor: PeriodProcessor, periods: Sequence[Period], listener: Any) -> Iterator[Any]:
        """Disable look-ahead across periods, as in a live run, so that each interval is one whole close."""
        for period in periods:
            yield from close_periods(processor, [period], listener)

    tracker = Tracker(state, targets=_TARGETS, period="day", max_usages=20, min_usages=3, sed_usages=3)
    with patch.object(PeriodProcessor, "close_periods", close_individually):
        tracker.run(records, close=True, on_close=lambda _: publication_times.append(time.perf_counter()))
    return np.diff(publication_times)


def main() -> None:
    records = read_jsonl(create_parser(__doc__).parse_args().data / NEWS_FILE)
    # Shuffling gives all periods the same expected usage count.
    random.Random(0).shuffle(records)
    period_size = len(records) // _PERIOD_COUNT
    records = [
        record | {"date": str(date(2019, 1, 1) + timedelta(index // period_size))}
        for index, record in enumerate(records[: period_size * _PERIOD_COUNT])
    ]
    with TemporaryDirectory() as directory:
        state = Path(directory, "timed")
        durations = measure_close_durations(records, state)
        early_ms, late_ms = (1000 * np.median(durations[index - 9 : index + 9]) for index in (10, 200))
        ratio = f"{late_ms / early_ms:.2f}x ({late_ms:.0f} ms, {early_ms:.0f} ms)"
        print_result("Closing period 200 against period 10", ratio, "1x")

        commands = [[name, "--state", str(state)] for name in ("scores", "senses", "usages", "rejects", "status")]
        for command in (["--help"], *commands):
            seconds = np.median([run_command(*command).seconds for _ in range(5)])
            print_result(f"`{command[0]}`", f"{seconds:.2f} s", "0.5 s")

        peaks = []
        for period_count in (_PERIOD_COUNT // 10, _PERIOD_COUNT):
            source = write_jsonl(Path(directory, "input.jsonl"), records[: period_size * period_count])
            new_state = Path(directory, str(period_count))
            peaks.append(run_command("run", source, "--like", state, "--close", "--state", new_state).peak_megabytes)
        ratio = f"{peaks[1] / peaks[0]:.2f}x ({peaks[1]:,.0f} MB)"
        print_result("Peak memory of a run at 10x the input", ratio, "1x")


if __name__ == "__main__":
    main()
