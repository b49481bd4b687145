"""Commands that explain a change: substitutes, replacements, layers, probe, polysemy and define."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stream_lscd.api.results import Results
from stream_lscd.cli.options import (
    DEFAULT_STATE_DIRECTORY,
    DeviceOption,
    FormatOption,
    ModelOption,
    StateOption,
    WordArgument,
    WordOption,
)
from stream_lscd.cli.printing import MAX_TABLE_ROWS, print_rows, print_text
from stream_lscd.cli.progress import display_progress
from stream_lscd.cli.tracker_options import create_tracker
from stream_lscd.domain.errors import LscdError
from stream_lscd.output import tables
from stream_lscd.output.formats import OutputFormat, write_rows, write_table

app = Typer()

WordNetArgument = Annotated[Path, Argument(metavar="WORDNET", description="WordNet 3.0's database directory.")]


@app.command("substitutes")
def find_substitutes(
    word: Annotated[str | None, Argument(metavar="[WORD]", description="Default: every word.")] = None,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    model: Annotated[
        str | None,
        Option(metavar="NAME", description="A masked or a generative LM. Default: as before, or the store's."),
    ] = None,
    usage_count: Annotated[
        int | None, Option("--usages", metavar="N", description="Per period. Default: as before, or 50.")
    ] = None,
    stored_only: Annotated[bool, Option("--stored", description="Only show stored results. Needs no lock.")] = False,
    device: DeviceOption = "auto",
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """What could replace the word, then and now? Its substitutes in each period, and their score."""
    if stored_only:
        if model or usage_count:
            raise LscdError("--stored generates no substitutes, so it cannot be combined with --model or --usages.")
        rows = Results(state_directory).substitutes(word)
    else:
        with display_progress() as on_progress:
            tracker = create_tracker(state_directory, device=device)
            rows = tracker.find_substitutes(word, model, usage_count, on_progress)
    message = "There are none yet. They need a scored period, and no --stored."
    print_rows(rows, tables.format_substitute_row, output_format, empty_message=message)


@app.command("replacements")
def list_replacements(
    wordnet_directory: WordNetArgument,
    targets: Annotated[str, Option(metavar="a,b,c|FILE", description="The words to find replacements for.")],
    classes: Annotated[str, Option(description="Any of synonym, hypernym, antonym, random.")] = "synonym,hypernym",
    random_word_count: Annotated[
        int, Option("--random", ge=1, description="How many words the class random has.")
    ] = 100,
) -> None:
    """Print replacements from WordNet, as a file for `run --replacements`."""
    tracker = create_tracker(targets=targets)
    for word, replacements in tracker.replacements(wordnet_directory, classes, random_word_count).items():
        if replacements:
            print_text(f"{word}: {', '.join(replacements)}")
        else:
            print_text(f"# {word}: WordNet lacks it, or has none of these classes")


@app.command("layers")
def compare_layers(
    wordnet_directory: WordNetArgument,
    plot_path: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", description="An SVG, PNG or PDF plot.")
    ] = None,
    model: ModelOption = None,
    sentence_count: Annotated[int, Option("--sentences", ge=1, description="For each part of speech and class.")] = 100,
    device: DeviceOption = "auto",
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Which layer of a model best distinguishes a word's synonyms from other words?"""
    from stream_lscd.domain.settings import Settings
    from stream_lscd.output.layers import create_figure, plot_layers, summarize_layers

    figure = create_figure(plot_path) if plot_path else None
    with display_progress() as on_progress:
        rows = create_tracker(device=device, model=model).layers(wordnet_directory, sentence_count, on_progress)
    write_rows(summarize_layers(rows) if output_format is OutputFormat.TABLE else rows, output_format)
    if plot_path:
        plot_layers(figure, {model or Settings.model: rows}, plot_path)


@app.command("probe")
def run_probes(
    labels_path: Annotated[
        Path | None,
        Argument(metavar="[LABELS]", description="A table of text, proposition and label. Default: list probes."),
    ] = None,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    word: WordOption = None,
    device: DeviceOption = "auto",
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """How often is a proposition true of the word? Learns that from a few labelled usages."""
    if labels_path:
        with display_progress() as on_progress:
            create_tracker(state_directory, device=device).probe(labels_path, on_progress)
    rows = Results(state_directory).probes(word)
    if output_format is OutputFormat.TABLE and rows:
        for row in rows:
            print_text(f"{row['word']}: {row['proposition']}  {tables.format_probe_accuracy(row)}")
            write_table([tables.format_probe_period_row(entry) for entry in row["periods"]], indent="  ")
    else:
        print_rows(rows, dict, output_format, empty_message="There are no probes yet. Give a file of labels.")


@app.command("polysemy")
def print_polysemy(
    word: WordArgument,
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    period: Annotated[str | None, Option(description="Take the examples from this period, not the latest.")] = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Is the word gaining meanings? Its polysemy in each period, and examples from across its range."""
    results = Results(state_directory)
    cells = results.polysemy(word, period)
    if output_format is OutputFormat.TABLE:
        score_rows = [row for row in results.scores(word) if row["polysemy"]][-MAX_TABLE_ROWS:]
        if score_rows:
            write_table([tables.select_columns(row, "period", "n", "polysemy") for row in score_rows])
            print()
    message = "Examples need a closed period with 30 or more usages."
    print_rows(cells, tables.format_polysemy_row, output_format, empty_message=message)


@app.command("define")
def define_senses(
    dictionary_path: Annotated[
        Path, Argument(metavar="DICTIONARY", description="WordNet's directory, or a table of word and definition.")
    ],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Which dictionary sense is each of these, or is it missing from the dictionary?"""
    tracker = create_tracker(state_directory, device=device)
    missing_words = tracker.define(dictionary_path)
    write_table([tables.format_definition_row(row) for row in tracker.senses() if row["definition"]])
    if missing_words:
        print_text(f"It has no entry for: {tables.format_list(missing_words)}.")
