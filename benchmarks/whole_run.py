"""A whole run on semeval-en, from process start to exit, against the plain script's embedding."""

import tempfile
from pathlib import Path

from benchmarks.common import (
    DEFAULT_MODEL,
    create_parser,
    create_usages,
    measure_seconds,
    print_result,
    read_jsonl,
    run_command,
    write_jsonl,
)
from benchmarks.plain import PlainScript
from stream_lscd import Results


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--copies", type=int, default=1, help="copies of each word; 110 give a million usages")
    parser.add_argument("--plain-step", type=int, default=1, help="time the plain script on every Nth usage")
    arguments = parser.parse_args()
    originals = read_jsonl(arguments.data / "semeval-en/usages.jsonl.gz")
    records = [
        record | {"word": f"{record['word']}{copy or ''}"} for copy in range(arguments.copies) for record in originals
    ]

    with tempfile.TemporaryDirectory() as directory:
        source = write_jsonl(Path(directory, "usages.jsonl"), records)
        run = run_command("run", source, "--period", "label", "--close", "--state", directory)
        word_count = sum(row["sed"] is not None and row["jsd"] is not None for row in Results(directory).scores())
    print_result(f"Whole run: {len(records):,} usages, {word_count:,} words scored", f"{run.seconds:.1f} s")
    print_result("Peak memory of its largest process", f"{run.peak_megabytes:,.0f} MB", "2,000 MB")

    plain, usages = PlainScript(DEFAULT_MODEL), create_usages(records[:: arguments.plain_step])
    plain.embed_usages(usages[:32])
    seconds = measure_seconds(lambda: plain.embed_usages(usages)) * len(records) / len(usages)
    print_result(
        "Against the plain script's embedding alone",
        f"{seconds / run.seconds:.1f}x ({seconds:.0f} s)",
        "2.5x on CPU, 5x on CUDA",
    )


if __name__ == "__main__":
    main()
