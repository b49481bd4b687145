"""The fields of the output rows, in order. docs/output.md explains each."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]
Fields = dict[str, Any]  # the type of each field, by name

# A smaller change in a sense's share has no direction, unless a test on that share established it.
MIN_SHARE_CHANGE = 0.1

_Name, _Count, _Score, _Flag = str | None, int | None, float | None, bool | None

SCORE_FIELDS: Fields = {
    "seq": int,
    "word": str,
    "period": str,
    "previous": _Name,
    "status": str,
    "pooled_from": _Name,
    "n": int,
    "n_sampled": int,
    "n_documents": int,
    "per_million": _Score,
    "change": _Score,
    "noise": _Score,
    "p_value": _Score,
    "alert": bool,
    "within_sources": _Flag,
    "moved_together": _Flag,
    "baseline": _Name,
    "baseline_change": _Score,
    **dict.fromkeys(("jsd", "pdis", "pdiv", "sense_jsd", "cd", "div", "apd", "apdp", "polysemy", "sed"), _Score),
    "replacements": dict[str, list[Row]] | None,
    "sed_reason": _Name,
    "revision": int,
}
# Testing an open period repeatedly would inflate the false-alarm rate, so a preview has no alert fields.
_PUBLISHED_ONLY = ("seq", "revision", "alert", "within_sources", "moved_together")
PREVIEW_FIELDS = {name: SCORE_FIELDS[name] for name in SCORE_FIELDS if name not in _PUBLISHED_ONLY} | {"as_of": str}
EVENT_FIELDS: Fields = {
    "seq": int,
    "word": str,
    "period": str,
    "kind": str,
    "sense": _Count,
    "label": _Name,
    "merged_sense": _Count,
    "onset": _Name,
    "alert": _Flag,
    "change": _Score,
    "p_value": _Score,
    "within_sources": _Flag,
    "before": Row,
    "after": Row,
    "keywords": list[str],
    "quotations": list[Row],
    "revision": int,
}
SENSE_FIELDS: Fields = {
    "word": str,
    "sense": int,
    "name": _Name,
    "label": _Name,
    "part_of_speech": _Name,
    "status": str,
    "kind": str,
    "merged_into": _Count,
    "split_from": _Count,
    "n": int,
    "n_clusters": int,
    "first_period": _Name,
    "last_period": _Name,
    "keywords": list[str] | None,
    "collocations": list[str] | None,
    "substitutes": list[str] | None,
    "quotations": list[Row] | None,
    "first_attestation": Row | None,
    "earliest_sampled_usage": Row | None,
    "definition": Row | None,
    "subsenses": list[Row],
    "periods": list[Row],
}
USAGE_FIELDS: Fields = {
    "id": str,
    "word": str,
    "period": str,
    "time": _Name,
    "source": _Name,
    "text": str,
    "start": int,
    "end": int,
    "cluster": _Count,
    "sense": _Count,
    "fields": Row | None,
}
SUBSTITUTE_FIELDS: Fields = {
    "word": str,
    "period": str,
    "previous": _Name,
    "status": str,
    "n": int,
    "substitution": _Score,
    "excess": _Score,
    "substitutes": list[Row],
    "rising": list[str] | None,
    "falling": list[str] | None,
    "model": str,
}
PROBE_FIELDS: Fields = {
    "word": str,
    "proposition": str,
    "n_labelled": int,
    "accuracy": float,
    "controls": dict[str, float],
    "periods": list[Row],
}
REJECT_FIELDS: Fields = {"seq": _Count, "kind": str, "source": str, "line": int | str, "cause": str, "record": _Name}


def select_fields(fields: Iterable[str], values: Row) -> Row:
    """Return a row with exactly `fields`, which are None where `values` lacks them."""
    return {field: values.get(field) for field in fields}


def get_share_direction(event: Row) -> int:
    """Return 1 if `event` reports that its sense rose, -1 if it fell, and otherwise 0."""
    if event["kind"] in ("merged", "topic") or "share" not in event["after"]:
        return 0
    gain: float = event["after"]["share"] - event["before"]["share"]
    # Only in store format 1, whose events have no field "alert", can a shift be a movement within the sense.
    if event["kind"] == "shift" and event.get("alert") is None and abs(gain) < MIN_SHARE_CHANGE:
        return 0
    return (gain > 0) - (gain < 0)
