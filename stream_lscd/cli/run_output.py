"""The output of `run`: a few lines per closed period and a summary, or the report of --dry-run."""

import math
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from datetime import timedelta
from itertools import batched, islice
from typing import TYPE_CHECKING

from stream_lscd.api.results import Results
from stream_lscd.cli.printing import print_text
from stream_lscd.cli.progress import display_progress
from stream_lscd.domain.rows import Row
from stream_lscd.output import tables
from stream_lscd.output.formats import OutputFormat, format_value, write_rows, write_table

if TYPE_CHECKING:
    from stream_lscd.api.tracker import Summary

_MAX_LIST_LENGTH, _MAX_FIELD_MAPPINGS, _MAX_PERIOD_COLUMNS, _MAX_FORMS = 10, 5, 12, 6
# Besides its alerts, a period lists the _TOP_WORD_COUNT largest changes with a p-value below _MAX_P_VALUE.
_TOP_WORD_COUNT, _MAX_P_VALUE = 3, 0.01
_PEAK_COLUMNS = ("word", "period", "change", "alert", "toward", "away", "cause")


def run_with_output(run: Callable[..., "Summary"], results: Results, as_jsonl: bool = False) -> None:
    """Call `run`, and print each period as it closes. With `as_jsonl`, stdout holds only score rows."""
    stdout = sys.stdout

    def print_closed_period(rows: list[Row]) -> None:
        if as_jsonl:
            with redirect_stdout(stdout):
                write_rows(rows, OutputFormat.JSONL)
        else:
            print_period(rows, results)
        stdout.flush()

    # Libraries such as Ray print messages to stdout, which would corrupt the JSON lines.
    with redirect_stdout(sys.stderr if as_jsonl else stdout):
        with display_progress(redirect_stdout=not as_jsonl) as on_progress:
            summary = run(on_close=print_closed_period, on_progress=on_progress)
        _print_summary(summary, results)


def print_period(rows: list[Row], results: Results) -> None:
    """Print the alerts, largest changes and events of the period whose score `rows` are given."""
    ranked_rows = _sort_by_change(rows)
    significant_rows = [row for row in ranked_rows if row["change"] and (row["p_value"] or 0) < _MAX_P_VALUE]
    changed_rows = [row for row in ranked_rows if row["alert"] or row in significant_rows[:_TOP_WORD_COUNT]]
    events = [tables.add_usage_rates(event, results.scores) for event in results.events(period=rows[0]["period"])]
    width = max(len(row["word"]) for row in rows)

    lines = []
    for row in changed_rows[:_MAX_LIST_LENGTH]:
        if cause := tables.find_alert_cause(row, events):
            events.remove(cause)
        prefix = f"{row['word']:{width}}  change {format_value(row['change'])}  {tables.format_alert(row):5}  "
        first, *others = [*filter(None, (cause and tables.format_event(cause), _format_directions(row)))] or [""]
        lines += [f"{prefix}{first}", *(f"{' ' * len(prefix)}{text}" for text in others)]
    lines += [f"{event['word']:{width}}  {tables.format_event(event)}" for event in events[:_MAX_LIST_LENGTH]]
    if omitted_count := len(changed_rows[_MAX_LIST_LENGTH:]) + len(events[_MAX_LIST_LENGTH:]):
        lines.append(f"and {omitted_count} more")
    if rows[0]["moved_together"]:
        lines.append("Most words moved together: look for a change in the text as a whole.")
    period = format_value(rows[0]["period"])
    for index, line in enumerate(lines or [_format_no_change_reason(rows)]):
        print(" " * len(period) if index else period, format_value(line).rstrip(), sep="  ")


def format_score_row(row: Row, results: Results) -> Row:
    """Return the table columns of the score `row`, with the cause of its alert."""
    events = results.events(row["word"], row["period"]) if row["alert"] else ()
    return tables.format_score_row(row, (tables.add_usage_rates(event, results.scores) for event in events))


def _format_directions(row: Row) -> str:
    shifts = tables.format_replacement_shifts(row)
    words_by_label = {"toward": shifts["toward"], "away from": shifts["away"]}
    return "; ".join(f"{label} {words}" for label, words in words_by_label.items() if words)


def _format_no_change_reason(rows: list[Row]) -> str:
    if any(row["change"] is not None for row in rows):
        return "no clear change"
    baseline_count = sum(row["status"] == "first" for row in rows)
    return f"baseline for {baseline_count} of {len(rows)} words" if baseline_count else "too few usages"


def _print_summary(summary: "Summary", results: Results) -> None:
    status, state_argument = results.status(), shlex.quote(str(results.state))
    if peak_rows := _sort_by_change(summary.peaks.values())[:_MAX_LIST_LENGTH]:
        print("\nChanged most:")
        table_rows = [format_score_row(row, results) for row in peak_rows]
        write_table([tables.select_columns(row, *_PEAK_COLUMNS) for row in table_rows], indent="  ")

    print()
    if record_count := sum(summary.records.values()):
        print_text(f"Read {record_count:,} records: {tables.format_counts(summary.records)}.")
    if summary.n_unchanged_files:
        print_text(f"Files already read, and unchanged: {summary.n_unchanged_files:,}.")
    print_text(f"Closed {tables.format_period_range(summary.closed)}." if summary.closed else "No period closed.")
    if sed_reasons := {row["sed_reason"] for row in summary.peaks.values()} - {None}:
        print_text(f"No SED for some words: {'; '.join(sorted(sed_reasons))}.")
    baseline = status["settings"]["baseline"]
    if baseline and peak_rows and not any(row["baseline"] for row in results.scores(period=summary.closed[-1])):
        print_text(f"No word has usages in --baseline {baseline} before {summary.closed[-1]}.")
    if open_periods := status["periods"]["open"]:
        print_text(f"Still open: {tables.format_period_range(open_periods)}. It takes later dates, or --close.")
    if coarse_date_count := status["n_placed_in_middle"]:
        print_text(f"Documents placed in the middle of a coarse date: {coarse_date_count:,}.")

    held_count = sum(day["n_documents"] for day in status["held"])
    if status["held"]:
        dates = tables.format_list([day["date"] for day in status["held"]])
        print_text(f"Held even from --close, for an outlier or future date ({dates}): {held_count:,} of the documents.")
    reject_counts = {outcome: summary.records.get(outcome, 0) for outcome in ("late", "rejected")}
    if status["held"] or any(reject_counts.values()):
        counts = tables.format_counts(reject_counts | {"held": held_count})
        print_text(f"Set aside: {counts}. See `stream-lscd rejects --state {state_argument}`.")
    else:
        print_text("Nothing was set aside.")
    if summary.closed:
        print_text(f"For more: `stream-lscd scores --state {state_argument}`, and likewise `senses` and `events`.")


def _sort_by_change(rows: Iterable[Row]) -> list[Row]:
    """Return the `rows` that have a change score, largest first."""
    return sorted((row for row in rows if row["change"] is not None), key=lambda row: -row["change"])


def print_dry_run(report: Row) -> None:
    """Print the `report` that `Tracker.dry_run` returns."""
    for mapping in report["fields"][:_MAX_FIELD_MAPPINGS]:
        print_text("Fields: " + ", ".join(f"{role} = {field}" for role, field in mapping.items()))
    if report["date_orders"]:
        print_text(f"Date order: {', '.join(report['date_orders'])}")
    print_text(f"Records: {tables.format_counts(report['records'])}")
    for reject in report["rejects"]:
        print_text(f"  {reject['source']}, {reject['line']}: {reject['cause']}")
    _print_usage_counts(report["hits"])

    print("\nForms matched:")
    for word, count_by_form in report["forms"].items():
        entries = [f"{form} {count:,}" for form, count in islice(count_by_form.items(), _MAX_FORMS)]
        if len(count_by_form) > _MAX_FORMS:
            entries.append(f"and {len(count_by_form) - _MAX_FORMS} more")
        if entries:
            print_text(f"  {word}: {', '.join(entries)}")
    if report["never_seen"]:
        print_text(f"Never seen: {', '.join(report['never_seen'])}")
    print(f"\nExpected time: about {timedelta(seconds=round(report['seconds']))}. Nothing was stored.")


def _print_usage_counts(counts_by_word: dict[str, dict[str, int]]) -> None:
    """Print each word's count per period, summing adjacent periods to fit _MAX_PERIOD_COLUMNS."""
    periods: list[str] = max(map(list, counts_by_word.values()), key=len, default=[])
    periods_per_column = math.ceil(len(periods) / _MAX_PERIOD_COLUMNS) or 1
    heading, column_suffix = f"Usages, in {tables.format_period_range(periods)}", ""
    if periods_per_column > 1:
        heading, column_suffix = f"{heading}, {periods_per_column} periods to a column", "+"
    print_text("", f"{heading}:")
    table_rows = []
    for word, count_by_period in counts_by_word.items():
        row: Row = {"word": word}
        for group in batched(periods, periods_per_column):
            row[format_value(group[0]) + column_suffix] = sum(count_by_period.get(name, 0) for name in group)
        table_rows.append(row)
    write_table(table_rows, indent="  ")
