"""Compare the results of one `stream-lscd run` between a git revision and the working tree.

    python -m benchmarks.regression REVISION -- news.jsonl --targets cloud,viral --period year --close

Both runs use this interpreter and its libraries, and each writes a temporary store. Values are compared
exactly. The exit status is 1 if any field differs.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
EXPORT_OPTIONS = {"scores": [], "events": [], "senses": [], "usages": ["--vectors"]}
MISSING = "<missing>"
MAX_EXAMPLE_LENGTH = 100


class TableComparison(NamedTuple):
    row_counts: Counter[str]  # keys: "revision" and "working tree"
    difference_counts: Counter[str]  # rows that differ, by field
    examples: dict[str, str]  # the first difference, by field


def run_command(command: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Run `command`, and exit with its stderr if it fails."""
    process = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
    if process.returncode:
        stderr = process.stderr.decode(errors="replace")
        sys.exit(f"`{' '.join(command)}` exited with status {process.returncode}:\n{stderr}")
    return process


def export_revision(revision: str, source_directory: Path) -> None:
    """Write the files of `revision` to `source_directory`, leaving the repository's index unchanged."""
    archive = f"{source_directory}.tar"
    run_command(["git", "archive", "--output", archive, "--end-of-options", revision], cwd=REPOSITORY)
    source_directory.mkdir()
    run_command(["tar", "-xf", archive, "-C", str(source_directory)])
    if not (source_directory / "stream_lscd").is_dir():
        sys.exit(f"Revision {revision!r} has no stream_lscd package.")


def run_and_export(source_directory: Path, run_arguments: list[str], output_directory: Path) -> float:
    """Run the code in `source_directory` and export each table as JSONL. Return the run's seconds."""
    # -P keeps the current directory off sys.path, so PYTHONPATH selects the package.
    cli = [sys.executable, "-P", "-m", "stream_lscd"]
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    state_option = ["--state", str(output_directory / "state")]
    output_directory.mkdir()
    start_time = time.monotonic()
    run_command([*cli, "run", *run_arguments, *state_option], env=environment, stdout=subprocess.DEVNULL)
    run_seconds = time.monotonic() - start_time
    for table, options in EXPORT_OPTIONS.items():
        with (output_directory / f"{table}.jsonl").open("wb") as file:
            command = [*cli, table, *options, "--format", "jsonl", *state_option]
            run_command(command, env=environment, stdout=file)
    return run_seconds


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from map(json.loads, file)


def compare_rows(old_rows: Iterable[dict[str, Any]], new_rows: Iterable[dict[str, Any]]) -> TableComparison:
    """Compare rows by index. A field or row on one side only counts as a difference."""
    comparison = TableComparison(Counter(), Counter(), {})
    for index, (old_row, new_row) in enumerate(zip_longest(old_rows, new_rows, fillvalue={})):
        comparison.row_counts.update({"revision": int(bool(old_row)), "working tree": int(bool(new_row))})
        for field in old_row | new_row:
            old_value, new_value = old_row.get(field, MISSING), new_row.get(field, MISSING)
            if old_value != new_value:
                comparison.difference_counts[field] += 1
                if field not in comparison.examples:
                    values = (json.dumps(value)[:MAX_EXAMPLE_LENGTH] for value in (old_value, new_value))
                    comparison.examples[field] = f"row {index}: {' -> '.join(values)}"
    return comparison


def print_comparison(table: str, comparison: TableComparison) -> None:
    row_counts, difference_counts, examples = comparison
    print(
        f"{table}: {row_counts['revision']:,} rows in the revision, {row_counts['working tree']:,} in the "
        f"working tree, {'DIFFERENT' if difference_counts else 'identical'}"
    )
    for field, count in difference_counts.items():
        print(f"  {field}: {count:,} rows differ, first at {examples[field]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("revision", help="the git revision to compare with")
    parser.add_argument("run_arguments", nargs="+", help="arguments of `stream-lscd run`, after --")
    arguments = parser.parse_args()
    if any(argument.partition("=")[0] == "--state" for argument in arguments.run_arguments):
        parser.error("--state is not allowed in run_arguments: each run writes a temporary store")

    with TemporaryDirectory() as temporary_directory:
        source_directory, old_directory, new_directory = (
            Path(temporary_directory, name) for name in ("source", "old", "new")
        )
        export_revision(arguments.revision, source_directory)
        old_seconds = run_and_export(source_directory, arguments.run_arguments, old_directory)
        new_seconds = run_and_export(REPOSITORY, arguments.run_arguments, new_directory)
        comparisons = {
            table: compare_rows(*(read_rows(path / f"{table}.jsonl") for path in (old_directory, new_directory)))
            for table in EXPORT_OPTIONS
        }

    print(f"run time: {old_seconds:.1f} s for {arguments.revision}, {new_seconds:.1f} s for the working tree")
    for table, comparison in comparisons.items():
        print_comparison(table, comparison)
    if not comparisons["scores"].row_counts.total():
        sys.exit("Neither run published a score row, so nothing was compared. Add --close to run_arguments.")
    sys.exit(int(any(comparison.difference_counts for comparison in comparisons.values())))


if __name__ == "__main__":
    main()
