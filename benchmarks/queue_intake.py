"""Ingestion from Redis through the command line, start-up included, against a file and a raw stream read."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.common import create_parser, measure_seconds, print_result, read_jsonl, run_command, write_jsonl
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, replicate_records, select_targets
from benchmarks.service import STREAM_NAME, publish_records, start_redis


def read_stream(client: Any) -> None:
    """Fetch and discard all entries. The prefix "(" makes a bound exclusive."""
    min_id = b"-"
    while entries := client.xrange(STREAM_NAME, min_id, "+", 4000):
        min_id = b"(" + entries[-1][0]


def main() -> None:
    records = read_jsonl(create_parser(__doc__).parse_args().data / NEWS_FILE)
    for copy_count in (1, 5):
        with TemporaryDirectory() as directory, start_redis() as (client, url):
            documents = list(replicate_records(records, copy_count))
            publish_records(client, documents)
            path = write_jsonl(Path(directory, "news.jsonl"), documents)
            raw_read_seconds = measure_seconds(partial(read_stream, client))
            for kind, first_rank in FIRST_RANKS.items():
                words = select_targets(records, first_rank)
                queue_cost, file_cost = (
                    run_command("run", source, "--targets", ",".join(words), "--state", Path(directory, kind, name))
                    for name, source in (("queue", url), ("file", path))
                )
                print_result(
                    f"{len(documents):,} documents, {len(words)} {kind} words",
                    f"{len(documents) / queue_cost.seconds:,.0f} documents/s: "
                    f"{file_cost.seconds / queue_cost.seconds:.2f}x a file, "
                    f"{raw_read_seconds / queue_cost.seconds:.2f}x a raw read; "
                    f"peak {queue_cost.peak_megabytes:,.0f} MB",
                    "10,000 documents/s",
                )


if __name__ == "__main__":
    main()
