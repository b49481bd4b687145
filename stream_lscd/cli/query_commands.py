"""Commands that only read a store."""

import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from stream_lscd.api.results import Results
from stream_lscd.cli.options import DEFAULT_STATE_DIRECTORY, FormatOption, StateOption, WordOption
from stream_lscd.cli.printing import MAX_TABLE_ROWS, print_record, print_rows, print_text, resolve_row_limit
from stream_lscd.cli.progress import display_progress
from stream_lscd.cli.run_output import format_score_row
from stream_lscd.domain.errors import LscdError
from stream_lscd.output import tables
from stream_lscd.output.formats import OutputFormat, format_dwug_lines

app = Typer()

PeriodOption = Annotated[str | None, Option(description="Only this period, such as 2020-03.")]
AfterOption = Annotated[
    int, Option("--after", metavar="SEQ", ge=0, le=2**63 - 1, description="Only rows after this seq.")
]
LimitOption = Annotated[
    int | None, Option(ge=1, description=f"The maximum row count. Default {MAX_TABLE_ROWS} for a table.")
]
AllUsagesOption = Annotated[bool, Option("--all-usages", description="Embed and search the unsampled usages too.")]


@app.command("scores")
def list_scores(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    period: PeriodOption = None,
    after_seq: AfterOption = 0,
    limit: LimitOption = None,
    superseded: Annotated[bool, Option("--superseded", description="The rows that `word redo` has replaced.")] = False,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Change scores for each word and closed period. With a limit, the latest."""
    limit, results = resolve_row_limit(limit, output_format), Results(state_directory)
    rows = results.superseded(word) if superseded else results.scores(word, period, after_seq, limit)
    format_row = tables.format_score_row if superseded else partial(format_score_row, results=results)
    print_rows(rows, format_row, output_format, limit, is_tail=not superseded)


@app.command("events")
def list_events(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    period: PeriodOption = None,
    after_seq: AfterOption = 0,
    limit: LimitOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """New, rising, falling and lost senses, and changes of frequency, with their evidence."""
    limit, results = resolve_row_limit(limit, output_format), Results(state_directory)
    rows = results.events(word, period, after_seq, limit)
    print_rows(
        rows,
        lambda row: tables.format_event_row(tables.add_usage_rates(row, results.scores)),
        output_format,
        limit,
        is_tail=True,
    )


@app.command("preview")
def list_previews(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    limit: LimitOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Provisional scores of open periods, from a run with --follow."""
    rows = Results(state_directory).preview(word)
    print_rows(rows, tables.format_preview_row, output_format, resolve_row_limit(limit, output_format))


@app.command("compare")
def compare_ranges(
    earlier_range: Annotated[
        str, Argument(metavar="EARLIER", description="A range such as 1810..1860, or one period.")
    ],
    later_range: Annotated[str, Argument(metavar="LATER", description="Another.")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    limit: LimitOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Score any two ranges of time against each other, from stored vectors."""
    rows = Results(state_directory).compare(earlier_range, later_range, word)
    print_rows(rows, tables.format_comparison_row, output_format, resolve_row_limit(limit, output_format))


@app.command("check")
def check_false_alarms(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    round_count: Annotated[int, Option("--rounds", ge=1, description="How many shuffles.")] = 1,
    seed: Annotated[int, Option(description="Another seed gives other shuffles.")] = 0,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Shuffle the dates of the stored documents, and count the false alarms."""
    with display_progress() as on_progress:
        result = Results(state_directory).check(word, round_count, seed, on_progress)
    print_record(result, tables.format_check_rows, output_format)


@app.command("senses")
def list_senses(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    limit: LimitOption = None,
    all_usages: AllUsagesOption = False,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Each word's senses: label, first attestation, quotations, and shares over time."""
    rows = Results(state_directory).iterate_senses(word, all_usages)
    if output_format is OutputFormat.TABLE:
        rows = tables.format_sense_rows(rows, with_subsenses=word is not None)
    print_rows(rows, dict, output_format, resolve_row_limit(limit, output_format))


@app.command("usages")
def list_usages(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    period: PeriodOption = None,
    include_vectors: Annotated[bool, Option("--vectors", description="Add each sampled usage's vector.")] = False,
    limit: LimitOption = None,
    format_name: Annotated[
        Literal["table", "json", "jsonl", "csv", "dwug"],
        Option("--format", description="dwug is a uses.csv, as DURel reads."),
    ] = "table",
) -> None:
    """The stored usages, with their clusters and senses."""
    if include_vectors and format_name in ("table", "dwug"):
        raise LscdError(f"--format {format_name} does not support --vectors. Use jsonl, json or csv.")
    rows = Results(state_directory).usages(word, period, include_vectors)
    if format_name == "dwug":
        sys.stdout.writelines(format_dwug_lines(islice(rows, limit)))
    else:
        output_format = OutputFormat(format_name)
        print_rows(rows, tables.format_usage_row, output_format, resolve_row_limit(limit, output_format))


@app.command("similar")
def find_similar_usages(
    sentence: Annotated[str, Argument(metavar="SENTENCE", description="With the word in brackets: 'on the [bank]'.")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: Annotated[str | None, Option(description="Search this word's usages, not the bracketed one's.")] = None,
    count: Annotated[int, Option(ge=1, le=10_000, description="How many of each kind.")] = 10,
    all_words: Annotated[bool, Option("--all-words", description="Search every word's usages.")] = False,
    all_usages: AllUsagesOption = False,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """The stored usages nearest to a sentence, and the earliest that are like it."""
    with display_progress() as on_progress:
        rows = Results(state_directory).similar(sentence, word, count, all_words, all_usages, on_progress)
    print_rows(rows, tables.format_similar_row, output_format)


@app.command("words")
def list_words(state_directory: StateOption = DEFAULT_STATE_DIRECTORY) -> None:
    """The tracked words and their forms, as a file for --targets."""
    status = Results(state_directory).status()
    for word in status["words"]:
        if word in status["retired_words"]:
            print_text(f"# {word} (retired)")
        elif word in status["forms"]:
            print_text(f"{word}: {', '.join(status['forms'][word])}")
        else:
            print_text(word)


@app.command("rejects")
def list_rejects(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    limit: LimitOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Records that were rejected, late or held, with cause and location."""
    limit = resolve_row_limit(limit, output_format)
    print_rows(Results(state_directory).rejects(limit), tables.format_reject_row, output_format, limit)


@app.command("status")
def print_status(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY, output_format: FormatOption = OutputFormat.TABLE
) -> None:
    """The store's periods, record counts and settings."""
    print_record(Results(state_directory).status(), tables.format_status_rows, output_format)


@app.command("backup")
def back_up_store(
    destination: Annotated[Path, Argument(metavar="FOLDER", description="A new directory for the copy.")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
) -> None:
    """Copy the store, even while a run is writing."""
    Results(state_directory).backup(destination)
    print(f"Copied {state_directory} to {destination}.", file=sys.stderr)
