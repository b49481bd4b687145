"""Commands that edit a store's words and senses: the `word` and `sense` groups."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from stream_lscd.api.results import Results
from stream_lscd.cli.options import DEFAULT_STATE_DIRECTORY, DeviceOption, StateOption, WordArgument
from stream_lscd.cli.printing import print_text
from stream_lscd.cli.progress import display_progress
from stream_lscd.cli.tracker_options import WORKER_OPTIONS, add_options, create_tracker
from stream_lscd.domain.rows import Row
from stream_lscd.output import tables
from stream_lscd.output.formats import format_value, write_table

word_app = Typer(description="Add, redo or retire a word.", no_args_is_help=True)
sense_app = Typer(description="Name, merge, ignore or seed a sense. Later periods respect it.", no_args_is_help=True)

TargetsArgument = Annotated[
    str, Argument(metavar="a,b,c|FILE", description="As for `run --targets`, such as 'bank: +banke, -West Bank'.")
]
SenseArgument = Annotated[str, Argument(metavar="SENSE", description="Its id or its name.")]
NameArgument = Annotated[str, Argument(metavar="NAME")]
SourcesOption = Annotated[
    list[str] | None,
    Option("--source", metavar="PATH", description="The new location of moved or piped documents. May be repeated."),
]


@word_app.command("add")
@add_options(*WORKER_OPTIONS)
def add_words(
    targets: TargetsArgument,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    sources: SourcesOption = None,
    **options: Any,
) -> None:
    """Track more words, and score their past from the recorded sources."""
    tracker = create_tracker(state_directory, **options)
    with display_progress() as on_progress:
        backfill = tracker.add_words(targets, sources or [], on_progress=on_progress)
    _print_backfill(backfill, tracker)


@word_app.command("redo")
@add_options(*WORKER_OPTIONS)
def redo_words(
    targets: TargetsArgument,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    sources: SourcesOption = None,
    allow_gaps: Annotated[
        bool, Option("--allow-gaps", description="Skip periods whose documents are missing.")
    ] = False,
    **options: Any,
) -> None:
    """Score words again, with new forms or seeded senses. The new rows supersede the old."""
    tracker = create_tracker(state_directory, **options)
    with display_progress() as on_progress:
        backfill = tracker.redo_words(targets, sources or [], allow_gaps, on_progress=on_progress)
    _print_backfill(backfill, tracker)


@word_app.command("retire")
def retire_words(
    words: Annotated[list[str], Argument(metavar="WORD...")], state_directory: StateOption = DEFAULT_STATE_DIRECTORY
) -> None:
    """Stop tracking words. Their history stays."""
    create_tracker(state_directory).retire_words(*words)
    print_text(f"Retired {', '.join(words)}.")


@sense_app.command("name")
def name_sense(
    word: WordArgument, sense: SenseArgument, name: NameArgument, state_directory: StateOption = DEFAULT_STATE_DIRECTORY
) -> None:
    """Give a sense a name."""
    create_tracker(state_directory).name_sense(word, sense, name)
    _print_senses(state_directory, word)


@sense_app.command("merge")
def merge_senses(
    word: WordArgument,
    target_sense: SenseArgument,
    source_sense: Annotated[str, Argument(metavar="OTHER")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
) -> None:
    """Count the OTHER sense as the first from now on."""
    create_tracker(state_directory).merge_senses(word, target_sense, source_sense)
    _print_senses(state_directory, word)


@sense_app.command("ignore")
def ignore_sense(
    word: WordArgument,
    sense: SenseArgument,
    undo: Annotated[bool, Option("--undo", description="Include the sense again.")] = False,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
) -> None:
    """Exclude a sense from later scores and events."""
    create_tracker(state_directory).ignore_sense(word, sense, not undo)
    _print_senses(state_directory, word)


@sense_app.command("seed")
def seed_sense(
    word: WordArgument,
    name: NameArgument,
    examples: Annotated[list[str], Argument(metavar="EXAMPLE...", description="Such as 'She sat on the [bank].'")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Define a sense by your own sentences."""
    create_tracker(state_directory, device=device).seed_sense(word, name, examples)
    _print_senses(state_directory, word)


def _print_backfill(backfill: Row, results: Results) -> None:
    """Print the periods, gaps and words in `backfill`, the result of `add_words` or `redo_words`."""
    if periods := backfill["periods"]:
        print_text(f"Scored back to {periods[0]}: {tables.format_period_range(periods)}.")
    else:
        print_text("No past period was scored.")
    if backfill["gaps"]:
        gaps = tables.format_period_range(backfill["gaps"])
        print_text(
            f"Gaps: {gaps}. Their documents were piped, or have moved or expired.",
            "If you have them, run `stream-lscd word redo` with --source.",
        )
    for word in backfill["words"]:
        rows = results.scores(word)
        line = f"{word}: {sum(row['n'] for row in rows):,} usages"
        peak_row = max(rows, key=lambda row: row["change"] or 0, default=None)
        if peak_row and peak_row["change"]:
            line += f"; changed most in {peak_row['period']}, by {format_value(peak_row['change'])}"
        print_text(f"{line}.")


def _print_senses(state_directory: Path, word: str) -> None:
    write_table(list(tables.format_sense_rows(Results(state_directory).senses(word), with_subsenses=False)))
