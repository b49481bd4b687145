"""Selection of a period's alerts among the candidates of all words, with a bounded false discovery rate."""

from collections.abc import Iterable, Sequence
from typing import Any

from stream_lscd.domain.word_state import WordState

# The "event" that an alert would report, the "row" fields that it would set, and the "trends" by sense id.
# It is a dict because staged updates store it.
Candidate = dict[str, Any]


def compute_alert_threshold(
    candidates_by_word: Iterable[Sequence[Candidate]], word_count: int, alpha: float, published_count: int = 0
) -> float:
    """Return the largest p-value that alerts, by the procedure of Benjamini and Hochberg (1995).

    `word_count` includes the words without candidates. `published_count` is the number of alerts that
    other words already have in the period, as in a backfill.
    """
    p_values = sorted(min(item["event"]["p_value"] for item in items) for items in candidates_by_word if items)
    thresholds = (alpha * rank / word_count for rank in range(published_count + 1, published_count + len(p_values) + 1))
    return max((limit for p_value, limit in zip(p_values, thresholds, strict=True) if p_value <= limit), default=0)


def confirm_alerts(
    state: WordState,
    row: dict[str, Any],
    events: list[dict[str, Any]],
    candidates: Sequence[Candidate],
    threshold: float,
) -> None:
    """Add the `candidates` within `threshold` to `row` and `events`, and record them in `state`."""
    confirmed = [candidate for candidate in candidates if candidate["event"]["p_value"] <= threshold]
    if not confirmed:
        return
    causes = [candidate["event"] | {"alert": True} for candidate in confirmed]
    # An alert replaces the other events about the same change.
    replaced = {(event["kind"], event["sense"]) for event in causes}
    others = [event for event in events if event["kind"] != "topic"]
    events[:] = causes + [event for event in others if (event["kind"], event.get("sense")) not in replaced]
    row |= confirmed[0]["row"] | {"alert": True}
    state.history[-1].has_alerted = True
    for sense in state.senses:
        sense.trend = confirmed[0]["trends"].get(sense.id, 0)
        if {("new_sense", sense.id), ("sense_surge", sense.id)} & replaced:
            sense.reported_status, sense.trend = "present", 1
