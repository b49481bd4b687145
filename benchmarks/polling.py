"""HTTP latency for 50 clients on a store of 1,000 words by 200 periods, while its writer closes periods."""

import json
import random
import sqlite3
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from http.client import HTTPConnection
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import create_parser, print_result, read_jsonl
from benchmarks.datasets import NEWS_FILE, Record, select_targets
from benchmarks.service import HOST, start_producer, start_redis, start_service
from stream_lscd import Results, Tracker
from stream_lscd.domain.settings import STORE_FILE_NAME

_WORD_COUNT, _PERIOD_COUNT, _CLIENT_COUNT = 1000, 200, 50
_WARM_UP_SECONDS, _DURATION_SECONDS = 10, 90


def build_store(state: Path, records: list[Record], words: list[str]) -> None:
    """Close periods without usages, then overwrite their score rows with rows of realistic size."""
    template_tracker = Tracker(state / "templates", targets="school,city", max_usages=50)
    template_tracker.run(records)
    templates = [row for row in template_tracker.scores() if row["sed"]]
    documents = [{"date": str(date(2020, 1, 1) + timedelta(day)), "text": "."} for day in range(_PERIOD_COUNT)]
    Tracker(state, targets=words, period="day").run(documents, close=True)
    # Published rows are immutable, so no repository updates them.
    with closing(sqlite3.connect(state / STORE_FILE_NAME)) as connection, connection:
        for seq, word, period in connection.execute("SELECT seq, word, period FROM scores").fetchall():
            row = random.choice(templates) | {"seq": seq, "word": word, "period": period}
            connection.execute("UPDATE scores SET row = ? WHERE seq = ?", (json.dumps(row), seq))


def poll_server(port: int, words: list[str], cursor: int, client_index: int) -> list[tuple[str, float]]:
    """Send one request per second, and return each request's endpoint name and latency in seconds.

    Four clients in five follow the scores from `cursor`. The others choose among three endpoints at random.
    """
    rng, connection, latencies = random.Random(client_index), HTTPConnection(HOST, port), []
    etags: dict[str, str] = {}
    follows_scores = client_index % 5 < 4
    first_request_time = time.monotonic() + rng.random()
    for second in range(_DURATION_SECONDS):
        time.sleep(max(first_request_time + second - time.monotonic(), 0))
        if follows_scores:
            endpoint, path = "scores", f"/api/scores?after={cursor}"
        else:
            history_path = f"/api/scores?word={rng.choice(words)}"
            endpoint, path = rng.choice([("history", history_path), ("status", "/api/status"), ("dashboard", "/")])
        start_time = time.perf_counter()
        connection.request("GET", path, headers={"If-None-Match": etags.get(path, "")})
        response = connection.getresponse()
        body = response.read()
        latencies.append((endpoint, time.perf_counter() - start_time))
        assert response.status in (200, 304), body
        etags[path] = response.headers["ETag"]
        if body and follows_scores:
            # Parses only the last key, since the clients share the CPU with the server.
            cursor = json.loads(b"{" + body[body.rindex(b'"next"') :])["next"]
    return latencies


def main() -> None:
    records = read_jsonl(create_parser(__doc__).parse_args().data / NEWS_FILE)
    words = select_targets(records, first_rank=1000, count=_WORD_COUNT)
    with TemporaryDirectory() as directory, start_redis() as (client, url):
        state = Path(directory)
        build_store(state, records, words)
        with (
            start_producer(client, records, records_per_second=100, seconds_per_day=15),
            start_service(url, state, "--lateness", 0) as (_, port),
            ThreadPoolExecutor(_CLIENT_COUNT) as pool,
        ):
            time.sleep(_WARM_UP_SECONDS)
            cursor = Results(state).status()["last_seq"]
            latencies = list(chain(*pool.map(partial(poll_server, port, words, cursor), range(_CLIENT_COUNT))))
        row_count = Results(state).status()["last_seq"] - cursor
    print_result("Periods closed during polling", str(row_count // _WORD_COUNT))
    milliseconds_by_endpoint = defaultdict(list)
    for endpoint, seconds in latencies:
        for name in ("all", endpoint):
            milliseconds_by_endpoint[name].append(1000 * seconds)
    for name, milliseconds in milliseconds_by_endpoint.items():
        median, p95 = np.percentile(milliseconds, [50, 95])
        summary = f"median {median:.1f} ms, 95th percentile {p95:.1f} ms"
        print_result(f"{len(milliseconds):,} polls: {name}", summary, "20 ms")


if __name__ == "__main__":
    main()
