"""The speed-up from one to two single-core Ray workers, and the throughput ceiling of the single writer."""

import json
import subprocess
import sys
import time
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.common import create_parser, print_result, read_jsonl, write_jsonl
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, replicate_records, select_targets
from benchmarks.isolated_ray import IsolatedRay, can_create_namespace, start_isolated_ray
from stream_lscd import Results, Tracker
from stream_lscd.domain.progress import Progress
from stream_lscd.domain.settings import STORE_FILE_NAME
from stream_lscd.storage.store import open_reader

_RECORDS_PER_FILE = 1000


class RunTimes(NamedTuple):
    total_seconds: float
    # From the first progress report, at which the workers have started.
    steady_seconds: float
    writer_cpu_seconds: float


def print_run_times(source: str, close: bool, options: dict[str, Any]) -> None:
    """Run a tracker in this process, and print its `RunTimes` as JSON."""
    stages = ("Closing",) if close else ("Closing", "Reading")
    start_time, report_times = time.perf_counter(), []

    def record_progress(progress: Progress) -> None:
        if progress.stage.startswith(stages):
            report_times.append((time.perf_counter(), time.process_time()))

    Tracker(**options).run(source, close=close, on_progress=record_progress)
    end_time, end_cpu_time = time.perf_counter(), time.process_time()
    steady_time, steady_cpu_time = report_times[0]
    print(json.dumps(RunTimes(end_time - start_time, end_time - steady_time, end_cpu_time - steady_cpu_time)))


def measure_run(cluster: IsolatedRay, source: Path, close: bool, **options: object) -> RunTimes:
    """Call `print_run_times` in a new process in the network namespace of `cluster`."""
    script = f"from benchmarks import scale; scale.print_run_times({str(source)!r}, {close}, {options!r})"
    output = subprocess.check_output([*cluster.command_prefix, sys.executable, "-c", script])
    return RunTimes(*json.loads(output.splitlines()[-1]))


def measure_closing(cluster: IsolatedRay, data: Path, directory: Path) -> None:
    source, times, scores = data / "semeval-en-corpus/usages.jsonl.gz", [], []
    for name, worker_count in (("one worker", 1), ("two workers", 2), ("no Ray", None)):
        state = str(directory / name)
        options = {"ray": cluster.address, "ray_workers": worker_count} if worker_count else {}
        run = measure_run(cluster, source, close=True, state=state, period="label", max_usages=300, **options)
        times.append(run)
        scores.append(Results(state).scores())
        summary = f"{run.total_seconds:.1f} s, of which {run.steady_seconds:.1f} with the model loaded"
        print_result(f"Closing, {name}", summary)
    one_worker, two_workers, _ = times
    print_result(
        "Two workers against one",
        f"{one_worker.total_seconds / two_workers.total_seconds:.2f}x, "
        f"and {one_worker.steady_seconds / two_workers.steady_seconds:.2f}x with the model loaded",
        "1.8x",
    )
    print_result("The three stores' scores are equal", str(scores[0] == scores[1] == scores[2]))
    usage_count, cpu_seconds = sum(row["n_sampled"] for row in scores[0]), two_workers.writer_cpu_seconds
    rates = f"{usage_count / cpu_seconds:,.0f} usages/s, {len(scores[0]) / cpu_seconds:.0f} rows/s"
    print_result(f"The writer's ceiling, from {usage_count:,} usages", rates)


def measure_scanning(cluster: IsolatedRay, data: Path, directory: Path) -> None:
    records, source = read_jsonl(data / NEWS_FILE), directory / "files"
    documents = list(replicate_records(records, 5))
    source.mkdir()
    for index, batch in enumerate(batched(documents, _RECORDS_PER_FILE)):
        write_jsonl(source / f"{index}.jsonl", batch)
    for kind, word_count in (("rare", 200), ("common", 2000)):
        state, words = directory / kind, select_targets(records, FIRST_RANKS[kind], word_count)
        run = measure_run(cluster, source, close=False, state=str(state), targets=words, ray=cluster.address)
        with open_reader(state) as store:
            usage_count = store.usages.count_all_usages()
        print_result(
            f"The writer's ceiling in a scan, {word_count:,} {kind} words",
            f"{len(documents) / run.writer_cpu_seconds:,.0f} documents/s, "
            f"{usage_count / run.writer_cpu_seconds:,.0f} usages/s; "
            f"{usage_count:,} usages in {(state / STORE_FILE_NAME).stat().st_size / 1e6:,.0f} MB",
        )


def main() -> None:
    data = create_parser(__doc__).parse_args().data.absolute()
    if not can_create_namespace():
        sys.exit("Ray must run in a network namespace, and `unshare -n -u` or `nsenter` fails on this machine.")
    with start_isolated_ray() as cluster, TemporaryDirectory() as directory:
        measure_closing(cluster, data, Path(directory))
        measure_scanning(cluster, data, Path(directory))


if __name__ == "__main__":
    main()
