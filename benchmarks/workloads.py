"""Five kinds of input at 1x and 10x: run time, memory, store size, and read latency of each interface."""

import shutil
import subprocess
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from benchmarks.common import (
    CLI_COMMAND,
    create_parser,
    measure_seconds,
    print_row,
    read_jsonl,
    run_command,
    write_jsonl,
)
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, SPEECHES_FILE, select_targets
from stream_lscd import Results
from stream_lscd.domain.settings import STORE_FILE_NAME

# Each is a command, a method of `Results` and an HTTP route.
_QUERIES = ("status", "scores", "events", "senses", "usages")


def write_books(data: Path, directory: Path, scale: int) -> list[str]:
    speeches = read_jsonl(data / SPEECHES_FILE)[: 23 * scale]
    books = (speeches[:12], speeches[12:]) if scale == 1 else (speeches[:80], speeches[80:130], speeches[130:])
    for book in books:
        (directory / f"{book[0]['date'][:4]}.txt").write_text("\n\n".join(speech["text"] for speech in book))
    return ["--targets", "interest,power,duty,force,office,measure", "--period", "year"]


def write_posts(data: Path, directory: Path, scale: int) -> list[str]:
    records = read_jsonl(data / NEWS_FILE)[:: 10 // scale]
    posts = ({"date": record["date"], "text": record["text"][:80]} for record in records)
    write_jsonl(directory / "posts.jsonl", posts)
    return ["--targets", "show,race,house,game,court,play,star,party", "--period", "quarter"]


def write_many_targets(data: Path, directory: Path, scale: int) -> list[str]:
    records, targets_path = read_jsonl(data / NEWS_FILE), directory / ".targets.txt"
    targets_path.write_text("\n".join(select_targets(records, FIRST_RANKS["common"], count=5000)))
    write_jsonl(directory / "news.jsonl", records[:: 800 // scale])
    return ["--targets", str(targets_path), "--period", "year"]


def write_daily_news(data: Path, directory: Path, scale: int) -> list[str]:
    records = read_jsonl(data / NEWS_FILE)[: 10_800 * scale]
    for index, record in enumerate(records):
        record["date"] = str(date(2010, 1, 1) + timedelta(index * 365 * scale // len(records)))
    write_jsonl(directory / "days.jsonl", records)
    return ["--targets", "show,state,work", "--period", "day"]


def write_german_sentences(data: Path, directory: Path, scale: int) -> list[str]:
    records = read_jsonl(data / "semeval-de/usages.jsonl.gz")[:: 10 // scale]
    documents = ({"period": record["period"], "text": record["text"]} for record in records)
    write_jsonl(directory / "de.jsonl", documents)
    targets, model = "Zeit,Land,Haus,Kraft,Stelle,Weg,Seite,Grund", "FacebookAI/xlm-roberta-base"
    return ["--targets", targets, "--period", "label", "--language", "de", "--model", model]


# Each function writes the input files to a directory, and returns the options of `run`.
WORKLOADS: dict[str, Callable[[Path, Path, int], list[str]]] = {
    "books": write_books,
    "posts": write_posts,
    "many_targets": write_many_targets,
    "daily": write_daily_news,
    "german": write_german_sentences,
}


def run_workload(name: str, scale: int, data: Path, work_directory: Path) -> Path:
    """Print the workload's table row, and return its state directory."""
    directory = work_directory / f"{name}{scale}"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    options, state = WORKLOADS[name](data, directory, scale), directory / "state"
    input_bytes = sum(path.stat().st_size for path in directory.iterdir())
    cost = run_command("run", directory, *options, "--state", state, "--close")
    rows = Results(state).scores()
    values = (sum(row["n_sampled"] for row in rows), len(rows), cost.seconds, cost.peak_megabytes)
    print_row(
        f"{name}, {scale}x",
        f"{input_bytes / 1e6:.1f}",
        *(f"{value:,.0f}" for value in values),
        f"{(state / STORE_FILE_NAME).stat().st_size / 1e6:.1f}",
    )
    return state


def measure_http_reads(state: Path, word: str) -> dict[str, float]:
    command = [*CLI_COMMAND, "serve", "--state", str(state), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, requests.Session() as session:
        assert server.stderr
        base_url, session.trust_env = server.stderr.readline().split()[-1], False

        def fetch_path(path: str) -> None:
            session.get(base_url + path).raise_for_status()

        try:
            session.get(base_url + "health")
            paths = ("", f"word?name={word}", "metrics", "alerts.atom", *(f"api/{name}" for name in _QUERIES))
            return {f"/{path}": measure_seconds(partial(fetch_path, path)) for path in paths}
        finally:
            server.terminate()


def measure_reads(state: Path) -> None:
    results = Results(state)
    first_period, *_, last_period = results.status()["periods"]["closed"]
    word = max(results.scores(period=last_period), key=itemgetter("n"))["word"]
    options_by_command = {name: ["--format", "jsonl"] for name in _QUERIES} | {
        "compare": [first_period, last_period],
        "polysemy": [word],
        "check": ["--word", word],
        "report": ["-o", str(state / "report.html")],
    }

    def call_query(name: str) -> None:
        list(getattr(results, name)())

    seconds_by_interface = {
        "CLI": {
            name: run_command(name, *options, "--state", state).seconds for name, options in options_by_command.items()
        },
        "Python": {name: measure_seconds(partial(call_query, name)) for name in _QUERIES},
        "HTTP": measure_http_reads(state, word),
    }
    for interface, seconds_by_query in seconds_by_interface.items():
        cells = (f"{name} {seconds:.2f}" for name, seconds in seconds_by_query.items())
        print(f"    {interface}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--work", type=Path, help="a directory in which to save the inputs and the stores")
    arguments = parser.parse_args()
    print_row("Input", "MB", "Usages embedded", "Rows", "Seconds", "Peak MB", "Store MB")
    with TemporaryDirectory() as directory:
        work_directory = Path(arguments.work or directory)
        for name in arguments.only:
            run_workload(name, 1, arguments.data, work_directory)
            measure_reads(run_workload(name, 10, arguments.data, work_directory))


if __name__ == "__main__":
    main()
