"""Render the dashboard's pages, the HTML report and the alert feed from shared templates."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_lscd.analysis.polysemy_cells import list_polysemy_cells
from stream_lscd.analysis.probes import iterate_probe_rows
from stream_lscd.analysis.senses import iterate_sense_rows
from stream_lscd.analysis.status import get_live_status, get_status
from stream_lscd.analysis.substitutes import iterate_substitute_rows
from stream_lscd.domain.errors import LscdError
from stream_lscd.domain.periods import SECONDS_PER_DAY, format_timestamp, get_current_seconds
from stream_lscd.domain.rows import Row
from stream_lscd.domain.stored_usage import QUOTATION_CHARACTERS
from stream_lscd.output import charts, tables
from stream_lscd.output.formats import strip_control_characters
from stream_lscd.storage.store import Store, open_reader

_MAX_RANKED_WORDS, _MAX_TREND_PERIODS, _MAX_FEED_ENTRIES = 50, 60, 100
# A quotation is clipped at a space, so a clipped context is at most one word shorter than the limit.
_MIN_CLIPPED_LENGTH = QUOTATION_CHARACTERS - 40


def render_ranking(store: Store, period: str | None) -> str:
    return render_template("ranking.html", ranking=_rank_words(store, period, _MAX_RANKED_WORDS), period=period)


def render_overview_page(store: Store, period: str | None, ranking_html: str) -> str:
    status, previews = get_status(store), store.previews.list_rows()
    return render_template("overview.html", status=status, period=period, ranking_html=ranking_html, previews=previews)


def render_word_report(store: Store, word: str) -> str:
    return render_template("word_report.html", report=_build_word_report(store, word))


def render_word_page(store: Store, word: str, report_html: str) -> str:
    return render_template(
        "word.html",
        word=word,
        report_html=report_html,
        previews=store.previews.list_rows(word),
        words=store.words.list_words(),
        live_status=get_live_status(store),
    )


def render_alert_feed(store: Store, word: str | None, base_url: str) -> str:
    alerts = store.scores.list_recent_alerts(word, _MAX_FEED_ENTRIES)
    return render_template(
        "alerts.xml",
        alerts=[(row, _list_events(store, row["word"], row["period"]), closed_at) for row, closed_at in alerts],
        word=word,
        default_updated_at=format_timestamp(get_current_seconds() // SECONDS_PER_DAY * SECONDS_PER_DAY),
        store_id=store.metadata.store_id,
        base_url=base_url,
    )


def write_report(
    state_directory: Path, output_path: Path, period: str | None = None, word_count: int = _MAX_RANKED_WORDS
) -> None:
    """Write the top `word_count` words to one HTML file that needs no server and no script."""
    with open_reader(state_directory) as store:
        ranking = _rank_words(store, period, word_count)
        # Words without a change score come last; they still have senses to show.
        words = list(dict.fromkeys([row["word"] for row in ranking] + store.words.list_words()))[:word_count]
        html = render_template(
            "report.html",
            status=get_status(store),
            period=period,
            ranking=ranking,
            reports=[_build_word_report(store, word) for word in words],
            get_word_url={word: f"#word-{number}" for number, word in enumerate(words, 1)}.get,
            generated_at=format_timestamp(get_current_seconds()),
        )
    try:
        output_path.write_text(html, "utf-8", "replace")
    except OSError as error:
        raise LscdError(f"Cannot write the report to {output_path}: {error.strerror}.") from error


def render_template(name: str, **context: Any) -> str:
    return _environment.get_template(name).render(context)


def _list_events(store: Store, word: str, period: str | None = None) -> list[Row]:
    return [tables.add_usage_rates(event, store.scores.list_rows) for event in store.events.list_rows(word, period)]


def _rank_words(store: Store, period: str | None, limit: int) -> list[Row]:
    """Return the top score rows of `period`, with `events` and the `trend` up to it. None ranks each word's peak."""
    store.periods.validate_name(period)
    rows = store.scores.list_top_rows(period, limit)
    for row in rows:
        row["events"] = _list_events(store, row["word"], row["period"])
        if period:
            row["trend"] = store.scores.list_changes(row["word"], row["seq"], _MAX_TREND_PERIODS)
        else:
            row["trend"] = store.scores.list_changes(row["word"])
    return rows


def _build_word_report(store: Store, word: str) -> Row:
    return {
        "word": word,
        "scores": store.scores.list_rows(word),
        "senses": list(iterate_sense_rows(store, word)),
        "events": _list_events(store, word),
        "cells": list_polysemy_cells(store, word, None),
        "substitutes": list(iterate_substitute_rows(store, word)),
        "probes": list(iterate_probe_rows(store, word)),
    }


def _format_number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 10 else f"{value:.3f}"


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    # Autoescaping keeps control characters, which XML forbids, and bidirectional overrides.
    finalize=lambda value: strip_control_characters(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters.update(
    format_number=_format_number,
    format_percent=lambda share: "<1%" if 0 < share <= 0.005 else f"{share:.0%}",
    format_time=lambda iso_timestamp: iso_timestamp[:16].replace("T", " ") + " UTC",
    format_date=tables.format_date,
    format_word_class=tables.format_word_class,
    format_event_kind=tables.format_event_kind,
    get_event_label=tables.get_event_label,
    format_event_ranges=tables.format_event_ranges,
    format_evidence=tables.format_evidence,
    format_replacement_shifts=tables.format_replacement_shifts,
    format_p_value=tables.format_p_value,
    format_probe_accuracy=tables.format_probe_accuracy,
)
_environment.globals.update(
    charts=charts, min_clipped_length=_MIN_CLIPPED_LENGTH, get_word_url=lambda word: "word?" + urlencode({"name": word})
)
