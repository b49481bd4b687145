"""Ingestion time for each file format and date format, through the command line, start-up included."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas
from pandas import DataFrame

from benchmarks.common import ProcessCost, create_parser, print_result, read_jsonl, run_command
from benchmarks.datasets import FIRST_RANKS, NEWS_FILE, select_targets

_RECORDS_PER_TEXT_FILE = 20


def write_timestamped_csv(time_format: str, frame: DataFrame, path: Path) -> None:
    # Distinct timestamps defeat the date parser's cache.
    times = pandas.to_datetime(frame["date"]) + pandas.to_timedelta(frame.index * 61 % 86400, "s")
    frame.assign(date=times.dt.strftime(time_format)).to_csv(path, index=False)


def write_text_files(frame: DataFrame, directory: Path) -> None:
    directory.mkdir()
    for index, rows in frame.groupby(frame.index // _RECORDS_PER_TEXT_FILE):
        path = directory / f"{rows['date'].iloc[0]}_page{index:06}.txt"
        path.write_text("\n\n".join(rows["text"]), "utf-8")


def write_json_lines(frame: DataFrame, path: Path) -> None:
    frame.to_json(path, orient="records", lines=True)


WRITERS: dict[str, Callable[[DataFrame, Path], object]] = {
    "lines.jsonl": write_json_lines,
    "lines.jsonl.gz": write_json_lines,
    "nested.jsonl": lambda frame, path: write_json_lines(
        frame.assign(text=[{"main": text} for text in frame["text"]]), path
    ),
    "html.jsonl": lambda frame, path: write_json_lines(frame.assign(text="<p><b>" + frame["text"] + "</b></p>"), path),
    "array.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "table.csv": lambda frame, path: frame.to_csv(path, index=False),
    "day-first.csv": partial(write_timestamped_csv, "%d/%m/%Y %H:%M:%S"),
    "rfc-2822.csv": partial(write_timestamped_csv, "%a, %d %b %Y %H:%M:%S GMT"),
    "dates-in-words.csv": partial(write_timestamped_csv, "%I:%M %p ET %a, %d %B %Y"),
    "columns.parquet": lambda frame, path: frame.to_parquet(path),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "text-files": write_text_files,
}


def measure_ingestion(file_name: str, frame: DataFrame, targets: str) -> ProcessCost:
    with TemporaryDirectory() as directory:
        source, state = Path(directory, file_name), Path(directory, "state")
        WRITERS[file_name](frame, source)
        return run_command("run", source, "--targets", targets, "--lateness", "99y", "--state", state)


def main() -> None:
    records = read_jsonl(create_parser(__doc__).parse_args().data / NEWS_FILE)
    targets = ",".join(select_targets(records, FIRST_RANKS["rare"]))
    frame = DataFrame(records)[["date", "text"]]
    sample = frame[:: len(frame) // 1000].reset_index(drop=True)
    for file_name in WRITERS:
        sample_cost, cost = (measure_ingestion(file_name, rows, targets) for rows in (sample, frame))
        print_result(
            file_name,
            f"1,000 records: {sample_cost.seconds:.1f} s; "
            f"{len(frame):,}: {cost.seconds:.1f} s, {cost.peak_megabytes:,.0f} MB",
        )


if __name__ == "__main__":
    main()
