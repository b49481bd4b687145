"""Ingestion throughput of the command line, start-up included, at 1x and 10x the input."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import create_parser, print_result, read_jsonl, run_command, write_jsonl
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, SPEECHES_FILE, replicate_records, select_targets
from stream_lscd.storage.store import open_reader

_TARGET_RATES = {"rare": "20 MB/s", "common": "30,000 usages/s"}


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    for name, corpus in (("speeches", SPEECHES_FILE), ("news items", NEWS_FILE)):
        records = read_jsonl(data / corpus)
        for copy_count in (1, 10):
            with TemporaryDirectory() as directory:
                source = write_jsonl(Path(directory, "input.jsonl"), replicate_records(records, copy_count))
                megabytes = source.stat().st_size / 1e6
                for kind, first_rank in FIRST_RANKS.items():
                    state, words = Path(directory, kind), select_targets(records, first_rank)
                    cost = run_command("run", source, "--targets", ",".join(words), "--state", state)
                    with open_reader(state) as store:
                        usage_count = store.usages.count_all_usages()
                    print_result(
                        f"{megabytes:,.0f} MB of {name}, {len(words)} {kind} words",
                        f"{megabytes / cost.seconds:.0f} MB/s, {usage_count / cost.seconds:,.0f} usages/s, "
                        f"peak {cost.peak_megabytes:,.0f} MB",
                        _TARGET_RATES[kind],
                    )


if __name__ == "__main__":
    main()
