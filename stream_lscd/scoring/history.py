"""Maintenance of a word's recent periods and baseline, and selection of the periods to compare."""

from collections.abc import Sequence

import numpy as np

from stream_lscd.domain.word_state import PeriodObservations, WordState

# The statistical tests use at most this many usages of each period, and of the whole baseline.
MAX_OBSERVED_USAGES = 500
# Ten documents per side can reach p = 0.00001, which suffices for a thousand tracked words.
MIN_DOCUMENTS = 10
# Between these counts of recent periods, the oldest is thinned if the rest has sufficient usages and documents.
_MIN_PERIODS, _MAX_PERIODS = 6, 24
_SUFFICIENT_USAGES, _SUFFICIENT_DOCUMENTS = 1000, 4 * MIN_DOCUMENTS
# Older periods are thinned to this many, evenly spaced, with this many usages each.
_MAX_OLD_PERIODS, _MAX_OLD_USAGES = 12, 100
# An automatic baseline grows until it reaches either limit.
_BASELINE_DOCUMENTS, _MAX_BASELINE_PERIODS = 50, 12


def count_documents(history: Sequence[PeriodObservations]) -> int:
    return len(set().union(*(observations.documents.tolist() for observations in history)) - {0})


def update_observed_senses(state: WordState, sense_by_cluster: dict[int, int], merged_into: dict[int, int]) -> None:
    """Relabel the history and the baseline. Usages of a pruned cluster keep their sense, after merges."""
    for observations in (*state.history, *state.baseline):
        senses = observations.senses.tolist()
        if merged_into:
            senses = [merged_into.get(sense, sense) for sense in senses]
        senses = map(sense_by_cluster.get, observations.clusters.tolist(), senses)
        observations.senses = np.fromiter(senses, np.int32)


def split_history(
    history: Sequence[PeriodObservations], reference_periods: Sequence[str], current_periods: Sequence[str]
) -> tuple[int, int]:
    """Return the start indices of the earlier and the later side, extended back to reach `MIN_DOCUMENTS`."""
    periods = [observations.period for observations in history]
    split = current_start = periods.index(current_periods[0])

    def can_extend_later_side() -> bool:
        # A period with sufficient documents would dominate the current one, which is then tested alone.
        is_small = count_documents(history[split - 1 : split]) < MIN_DOCUMENTS
        has_alerted = history[split - 1].has_alerted
        return is_small and not has_alerted and count_documents(history[: split - 1]) >= MIN_DOCUMENTS

    while count_documents(history[split:]) < MIN_DOCUMENTS and can_extend_later_side():
        split -= 1
    # The earlier side includes any incomplete pool between the reference and the current period.
    start = periods.index(reference_periods[0]) if split == current_start else split - 1
    # Neither side extends across an alert, or one change would be detected twice.
    while start and count_documents(history[start:split]) < MIN_DOCUMENTS and not history[start].has_alerted:
        start -= 1
    return start, split


def update_history(state: WordState, is_baseline: bool | None, has_changed: bool) -> None:
    """Update the baseline and thin old periods. An `is_baseline` of None selects the first periods."""
    # An automatic baseline ends at the first change, since it would otherwise hide part of the drift.
    state.has_changed |= has_changed
    if is_baseline is None:
        can_grow = state.n_periods < _MAX_BASELINE_PERIODS and not state.has_changed
        is_baseline = can_grow and count_documents(state.baseline) < _BASELINE_DOCUMENTS
    if is_baseline:
        baseline = [*state.baseline, state.history[-1]]
        keys = np.concatenate([observations.keys for observations in baseline])
        max_key = np.sort(keys)[:MAX_OBSERVED_USAGES][-1]
        counts = [int((observations.keys <= max_key).sum()) for observations in baseline]
        state.baseline = [period.limit_usages(count) for period, count in zip(baseline, counts, strict=True) if count]
    state.n_periods += 1

    _thin_history(state)


def _thin_history(state: WordState) -> None:
    """Bound `state.history` while it still spans all of the word's periods."""
    history, required_periods, old_count = state.history, {*state.reference.periods, *state.pool.periods}, 0
    while len(history) - old_count > _MIN_PERIODS and history[old_count].period not in required_periods:
        recent = history[old_count + 1 :]
        if len(recent) < _MAX_PERIODS:
            n_usages = sum(len(observations.keys) for observations in recent)
            if n_usages < _SUFFICIENT_USAGES or count_documents(recent) < _SUFFICIENT_DOCUMENTS:
                break
        if len(history[old_count].keys) > _MAX_OLD_USAGES:
            history[old_count] = history[old_count].limit_usages(_MAX_OLD_USAGES)
        old_count += 1
    for count in range(old_count, _MAX_OLD_PERIODS, -1):
        index = min(range(1, count), key=lambda index: history[index - 1].n_periods + history[index].n_periods)
        dropped = history.pop(index)
        history[index - 1].n_periods += dropped.n_periods
        history[index].has_alerted |= dropped.has_alerted
        for sense in state.senses:
            if sense.absent_since == dropped.period:
                sense.absent_since = history[index].period
