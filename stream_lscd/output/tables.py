"""Select and format the table columns of each row type. The other output formats include every field."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from textwrap import shorten

from stream_lscd.domain.rows import Row, get_share_direction
from stream_lscd.domain.usage import Usage

_QUOTATION_CONTEXT_CHARACTERS = 50
# A probe gets a warning unless its accuracy exceeds every control's by this margin.
_MIN_ACCURACY_MARGIN = 0.05
# Above this earlier share, the shares alone do not show that a sense is new.
_MAX_RARE_SHARE = 0.05


def select_columns(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def format_score_row(row: Row, events: Iterable[Row] = ()) -> Row:
    """`events` may include the cause of the row's alert."""
    cause = find_alert_cause(row, events)
    return {
        **select_columns(row, "word", "period", "status", "n", "per_million", "change"),
        "p_value": format_p_value(row),
        "alert": format_alert(row),
        **select_columns(row, "baseline_change", "jsd", "pdis", "pdiv", "sed"),
        **format_replacement_shifts(row),
        "cause": format_event(cause) if cause else "",
    }


def find_alert_cause(row: Row, events: Iterable[Row]) -> Row | None:
    """Return the one of `events` that raised the alert of the score `row`, if it has an alert."""
    for event in events if row["alert"] else ():
        # Events that were published without the field "alert" have the cause first.
        if (event["word"], event["period"]) == (row["word"], row["period"]) and event.get("alert", True):
            return event
    return None


def format_preview_row(row: Row) -> Row:
    columns = select_columns(row, "word", "period", "status", "n", "change", "noise", "as_of")
    return columns | format_replacement_shifts(row)


def add_usage_rates(event: Row, list_scores: Callable[[str], list[Row]]) -> Row:
    """Add `usage_rates`, the usages per period before and after, to the `event` of a new sense that was not rare.

    The event's own `n` counts a thinned sample, so a rate is the sense's share of the word's mean `n`.
    `list_scores` returns a word's score rows in period order.
    """
    if event["kind"] != "new_sense" or event["before"]["share"] <= _MAX_RARE_SHARE:
        return event
    scores, rates = list_scores(event["word"]), []
    index_by_period = {row["period"]: index for index, row in enumerate(scores)}
    for side in (event["before"], event["after"]):
        # A concurrent `word redo` can remove the rows after the event was read.
        if not {side["from"], side["to"]} <= index_by_period.keys():
            return event
        rows = scores[index_by_period[side["from"]] : index_by_period[side["to"]] + 1]
        rates.append(side["share"] * fmean(row["n"] for row in rows))
    return event | {"usage_rates": rates}


def format_event_row(row: Row) -> Row:
    return {
        **select_columns(row, "word", "period", "kind"),
        "alert": "ALERT" if row.get("alert") else "",
        **select_columns(row, "sense", "onset"),
        "compared": format_event_ranges(row),
        "label": get_event_label(row),
        "evidence": format_evidence(row),
        "quotation": _format_first_quotation(row),
    }


def format_event(event: Row) -> str:
    label = get_event_label(event)
    return format_event_kind(event) + (f' "{label}"' if label else "") + f": {format_evidence(event)}"


def format_event_ranges(event: Row) -> str:
    sides = event["before"], event["after"]
    return " with ".join("..".join(dict.fromkeys((side["from"], side["to"]))) for side in sides)


def format_event_kind(event: Row) -> str:
    if event["kind"] == "shift" and (direction := get_share_direction(event)):
        return "sense rose" if direction > 0 else "sense fell"
    return str(event["kind"]).replace("_", " ")


def get_event_label(event: Row) -> str | None:
    """Return None for an event of frequency, or one that was published without a label."""
    return event.get("label") if event["sense"] is not None else None


def format_evidence(event: Row) -> str:
    """Return the event's counts, and its keywords unless its label covers them."""
    before, after = event["before"], event["after"]
    is_within_sense = event["kind"] in ("shift", "topic") and not get_share_direction(event)
    if event["kind"] == "merged":
        text = f"took in sense {event['merged_sense']}"
    elif "per_million" in after:
        text = f"{before['per_million']:,.0f} to {after['per_million']:,.0f} per million"
    elif "usage_rates" in event:
        rates = " to ".join(f"{rate:.2g}" if rate < 10 else f"{rate:,.0f}" for rate in event["usage_rates"])
        text = f"{rates} usages a period ({before['share']:.0%} to {after['share']:.0%} of the word's)"
    else:
        text = "within the sense" if is_within_sense else f"{before['share']:.0%} to {after['share']:.0%} of usages"
    if event["within_sources"] is False:
        text += ", not within sources"
    if event["keywords"] and (is_within_sense or not get_event_label(event)):
        text += f"; near {join_words(event['keywords'], 4)}"
    return text


def format_comparison_row(row: Row) -> Row:
    return {
        **select_columns(row, "word", "n_earlier", "n_later", "change"),
        "p_value": format_p_value(row),
        "alert": format_alert(row),
        "sense_jsd": row["sense_jsd"],
        **_format_trending_words(row, 4),
    }


def format_p_value(row: Row) -> str | None:
    return None if row["p_value"] is None else f"{row['p_value']:.2g}"


def format_alert(row: Row) -> str:
    if not row["alert"]:
        return ""
    return "ALERT, not within sources" if row["within_sources"] is False else "ALERT"


def format_replacement_shifts(row: Row) -> Row:
    """The columns are empty if the change is within its noise, since their words would be arbitrary."""
    is_clear = row.get("alert") or (row["change"] or 0) > (row["noise"] or 0)
    replacements = (is_clear and row["replacements"]) or {}
    return {
        direction: join_words([entry["word"] for entry in replacements.get(direction, [])], 3)
        for direction in ("toward", "away")
    }


def format_sense_rows(rows: Iterable[Row], with_subsenses: bool) -> Iterator[Row]:
    """Yield a table row for each unmerged sense, followed by those of its sub-senses if requested."""
    for row in rows:
        if row["status"] == "merged":
            continue
        attestation = row["first_attestation"]
        table_row = {
            **select_columns(row, "word", "sense", "name"),
            "class": format_word_class(row),
            **select_columns(row, "status", "n"),
            "attested": attestation and format_date(attestation),
            **select_columns(row, "last_period", "label"),
            "quotation": _format_first_quotation(row),
        }
        yield table_row
        for subsense in row["subsenses"] if with_subsenses else ():
            description = {"label": f"  {subsense['label'] or '-'}", "quotation": _format_first_quotation(subsense)}
            yield dict.fromkeys(table_row, "") | {"n": subsense["n"]} | description


def format_word_class(sense: Row) -> str | None:
    word_class: str | None = "name" if sense["kind"] == "name" else sense["part_of_speech"]
    return word_class


def format_date(quotation: Row) -> str:
    return str(quotation["time"][:10] if quotation["time"] else quotation["period"])


def format_definition_row(row: Row) -> Row:
    definition = row["definition"]
    prefix = "no close definition; nearest: " if definition["is_missing"] else ""
    return {
        **select_columns(row, "word", "sense", "n", "label"),
        "similarity": definition["similarity"],
        "definition": prefix + shorten(definition["text"], 80),
    }


def format_similar_row(row: Row) -> Row:
    columns = select_columns(row, "kind", "similarity", "word", "sense")
    return columns | {"time": row["time"] or row["period"], "text": format_quotation(row)}


def format_polysemy_row(row: Row) -> Row:
    columns = select_columns(row, "period", "share")
    return columns | {"keywords": join_words(row["keywords"], 4), "quotation": format_quotation(row["quotation"])}


def format_substitute_row(row: Row) -> Row:
    return {
        **select_columns(row, "word", "period", "n", "substitution", "excess"),
        "substitutes": join_words([entry["word"] for entry in row["substitutes"]], 5),
        **_format_trending_words(row, 3),
    }


def format_probe_accuracy(row: Row) -> str:
    controls = ", ".join(f"{name.replace('_', ' ')} {share:.0%}" for name, share in row["controls"].items())
    text = f"Right on {row['accuracy']:.0%} of {row['n_labelled']:,} held-out labels ({controls})."
    if row["accuracy"] < max(row["controls"].values()) + _MIN_ACCURACY_MARGIN:
        text += " A control has similar accuracy, so the probe is unreliable."
    return text


def format_probe_period_row(row: Row) -> Row:
    return {name: f"{value:4.0%}" if type(value) is float else value for name, value in row.items()}


def format_discovery_lines(row: Row) -> list[Row]:
    """Return a line for the earlier usages of a discovered word, and one for the later usages."""
    heading = select_columns(row, "word", "score")
    return [
        columns
        | {
            "period": f"{relation} {row['from']}",
            "n": row[f"n_{side}"],
            "collocates": join_words(row[direction], 3),
            "quotation": format_quotation(row[f"{side}_quotation"]),
        }
        for columns, relation, side, direction in (
            (heading, "before", "earlier", "falling"),
            (dict.fromkeys(heading, ""), "from", "later", "rising"),
        )
    ]


def format_usage_row(row: Row) -> Row:
    return select_columns(row, "word", "period", "time", "sense", "cluster") | {"text": format_quotation(row)}


def format_quotation(row: Row) -> str:
    """Return the usage's text with its target in brackets, and an ellipsis where the context is clipped."""
    clipped = Usage(row["text"], row["start"], row["end"]).clip_context(_QUOTATION_CONTEXT_CHARACTERS)
    text, start, end = clipped.text, clipped.start, clipped.end
    prefix = "…" if start < row["start"] else ""
    suffix = "…" if len(text) - end < len(row["text"]) - row["end"] else ""
    return f"{prefix}{text[:start]}[{text[start:end]}]{text[end:]}{suffix}"


def format_reject_row(row: Row) -> Row:
    columns = select_columns(row, "kind", "source", "line", "cause")
    return columns | {"record": row["record"] and row["record"][:80]}


def format_check_rows(result: Row) -> list[Row]:
    return [{"measure": name, "value": value} for name, value in result.items()]


def format_status_rows(status: Row) -> list[Row]:
    settings, model, next_close = status["settings"], status["model"], status["next_close"]
    low_usage_counts = next_close["thin_words"] if next_close else {}
    due_time = next_close and next_close["due"]
    close_condition = f"the stream has passed {due_time}" if due_time else "a later label comes"
    fields = {
        "words": format_list(status["words"]),
        **{f"{state} periods": format_period_range(names) for state, names in status["periods"].items()},
        "next close": next_close and f"{next_close['period']}, once {close_condition}",
        "too thin so far": format_list([f"{word} ({count})" for word, count in low_usage_counts.items()]),
        **_format_live_status(status["live"]),
        "records": format_counts(status["records"]),
        "held dates": format_list([day["date"] for day in status["held"]]),
        "unfinished sources": format_list(status["unfinished_sources"]),
        "last seq": str(status["last_seq"]),
        "model": f"{model['name']} at {model['revision'][:12]}, {model.get('precision', 'not yet loaded')}",
        "settings": ", ".join(
            f"{name}={value}" for name, value in settings.items() if value and not isinstance(value, dict)
        ),
    }
    return [{"fact": name, "value": value} for name, value in fields.items() if value]


def format_counts(count_by_outcome: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {outcome.replace('_target', ' a target')}" for outcome, count in count_by_outcome.items() if count
    )


def format_list(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 200, placeholder=f" ... ({len(names):,} in all)")


def format_period_range(periods: Sequence[str]) -> str:
    return ", ".join(periods) if len(periods) <= 3 else f"{periods[0]} to {periods[-1]} ({len(periods):,})"


def join_words(words: Sequence[str] | None, max_count: int) -> str:
    return ", ".join((words or [])[:max_count])


def _format_trending_words(row: Row, max_count: int) -> Row:
    return {direction: join_words(row[direction], max_count) for direction in ("rising", "falling")}


def _format_first_quotation(row: Row) -> str | None:
    return format_quotation(row["quotations"][0]) if row["quotations"] else None


def _format_live_status(live_status: Row | None) -> Row:
    if live_status is None:
        return {}
    if not live_status["is_running"]:
        return {"writer": f"silent since {live_status['seen_at']}"}
    fields = {"newest document": live_status["event_time"]}
    for number, source in enumerate(live_status["sources"], 1):
        text = f"{source['name']}: {source['state'].replace('_', ' ')}"
        detail = source["problem"] or (source["behind"] and f"by {source['behind']:,}")
        fields[f"source {number}"] = f"{text} ({detail})" if detail else text
    return fields
