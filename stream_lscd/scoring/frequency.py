"""Frequency events, which need no vectors: a word appeared, surged or vanished."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from stream_lscd.domain.word_state import FrequencyCounts, WordState
from stream_lscd.scoring.significance import compute_fisher_p_value

_MAX_PERIODS = 12
# A surge needs these multiples of the history's rate and of the previous period's rate. The second
# condition reports a plateau only once.
_MIN_RATIO_TO_HISTORY = 3
_MIN_RATIO_TO_PREVIOUS = 2


def detect_frequency_event(state: WordState, current: FrequencyCounts, max_p_value: float) -> dict[str, Any] | None:
    """Append `current` to `state.frequency_history`, and return the resulting event, if any."""
    if not current.n_period_tokens:
        return None
    history = [*state.frequency_history, current]
    state.frequency_history = history[-_MAX_PERIODS:]
    if state.last_frequency_event == "vanished" and all(counts.n_usages for counts in history):
        # The word reappeared too gradually for an event, and can vanish again.
        state.last_frequency_event = "appeared"
    last_event = state.last_frequency_event
    before, after = _split_last_run(history)
    if not current.n_usages:
        kind = "vanished"
    elif last_event == "vanished" and before:
        kind, before = "appeared", _split_last_run(before)[1]
    elif last_event is None and before and not any(counts.n_usages for counts in before):
        kind = "appeared"
    elif _is_surge(history[:-1], current):
        kind, before, after = "surge", history[:-1], [current]
    else:
        return None
    if not before or kind == last_event == "vanished":
        return None
    higher, lower = (before, after) if kind == "vanished" else (after, before)
    p_value = compute_fisher_p_value(*_count_documents(higher), *_count_documents(lower))
    if p_value > max_p_value:
        return None
    state.last_frequency_event = kind
    return {
        "kind": kind,
        "alert": False,
        "p_value": p_value,
        "onset": after[0].period,
        "before": _summarize_counts(before),
        "after": _summarize_counts(after),
    }


def _split_last_run(history: list[FrequencyCounts]) -> tuple[list[FrequencyCounts], list[FrequencyCounts]]:
    """Split `history` before its last run of periods that all have usages, or that all have none."""
    has_usages = bool(history[-1].n_usages)
    run_length = len(list(takewhile(lambda counts: bool(counts.n_usages) == has_usages, reversed(history))))
    return history[:-run_length], history[-run_length:]


def _is_surge(history: Sequence[FrequencyCounts], current: FrequencyCounts) -> bool:
    return bool(history) and _compute_rate([current]) >= max(
        _MIN_RATIO_TO_HISTORY * _compute_rate(history), _MIN_RATIO_TO_PREVIOUS * _compute_rate(history[-1:])
    )


def _compute_rate(history: Sequence[FrequencyCounts]) -> float:
    """Return usages per million tokens."""
    return 1e6 * sum(counts.n_usages for counts in history) / sum(counts.n_period_tokens for counts in history)


def _count_documents(history: Sequence[FrequencyCounts]) -> tuple[int, int]:
    """Return the number of documents with the word, and the number of all documents."""
    n_with_word = sum(min(counts.n_documents, counts.n_period_documents) for counts in history)
    return n_with_word, sum(counts.n_period_documents for counts in history)


def _summarize_counts(history: Sequence[FrequencyCounts]) -> dict[str, Any]:
    return {
        "from": history[0].period,
        "to": history[-1].period,
        "n": sum(counts.n_usages for counts in history),
        "n_documents": _count_documents(history)[0],
        "per_million": _compute_rate(history),
    }
