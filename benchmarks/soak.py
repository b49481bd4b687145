"""The memory use of a polled service that follows Redis and closes a period every 10 s. Linux only."""

import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import create_parser, print_result, read_jsonl
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, select_targets
from benchmarks.service import HOST, start_producer, start_redis, start_service
from stream_lscd import Results

_POLLED_PATHS = ("/", "/api/scores", "/api/preview", "/api/status", "/metrics")


def read_rss_megabytes(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    arguments = parser.parse_args()
    records = read_jsonl(arguments.data / NEWS_FILE)
    targets = ",".join(select_targets(records, FIRST_RANKS["common"], count=10))
    writer_sizes, server_sizes = [], []
    with TemporaryDirectory() as directory, start_redis() as (client, url):
        with (
            start_producer(client, records, records_per_second=300, seconds_per_day=10),
            start_service(url, Path(directory), "--targets", targets, "--period", "day") as (writer_pid, port),
        ):
            for _ in range(60 * arguments.minutes):
                time.sleep(1)
                with closing(HTTPConnection(HOST, port)) as connection:
                    for path in _POLLED_PATHS:
                        connection.request("GET", path)
                        connection.getresponse().read()
                child_pids = subprocess.check_output(["pgrep", "-P", str(writer_pid)], text=True).split()
                writer_sizes.append(read_rss_megabytes(writer_pid))
                server_sizes.append(max(map(read_rss_megabytes, child_pids)))
        status = Results(directory).status()
    totals = f"{status['records']['read']:,} records, {len(status['periods']['closed'])} periods"
    print_result("Read and closed", totals)
    for name, sizes in (("Writer", writer_sizes), ("Server", server_sizes)):
        medians = [np.median(quarter) for quarter in np.array_split(sizes, 4)]
        ratio = f"{medians[3] / medians[1]:.2f}x ({', '.join(f'{size:,.0f}' for size in medians)} MB)"
        print_result(f"{name}: last quarter against second", ratio, "1x")


if __name__ == "__main__":
    main()
