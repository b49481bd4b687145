"""The changes in a word's senses that could explain an alert, with p-values that are corrected within the word."""

import math
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

from stream_lscd.domain.settings import Settings
from stream_lscd.domain.word_state import Sense
from stream_lscd.scoring.sense_history import SenseHistory
from stream_lscd.scoring.sense_tests import MIN_SENSE_DOCUMENTS, ChangePoint, detect_emergence, detect_share_change

# The part of a word's error rate that the tests for new senses get. The tests for changed shares get the rest.
_EMERGENCE_WEIGHT = 0.7
# Multiples of `min_change` that a new sense needs: in general, and if it is near a larger one.
_NEW_CHANGE_FACTOR, _CHILD_CHANGE_FACTOR = 0.5, 1.25
# An old sense surges if its share rises and its own frequency grows by this factor.
_MIN_SURGE_RATIO = 2
# A sense is minor below this share, and steady below this overdispersion.
_MAX_MINOR_SHARE, _MAX_DISPERSION = 1 / 3, 3
# Another sense moves with a cause if its share changes by this fraction of the cause's change.
_MIN_RELATIVE_CHANGE = 0.5


class Cause(NamedTuple):
    kind: str
    sense: Sense
    change_point: ChangePoint
    trends: dict[int, int]  # by sense id: 1 if its share rises with this change, else -1


def find_causes(
    history: SenseHistory, last_alert: int, revived_ids: Collection[int], settings: Settings
) -> list[Cause]:
    """Return the new senses and the main change of shares since period `last_alert`, with p at most alpha."""
    senses = [sense for sense in history.senses if round(history.counts[sense.id].members.sum()) >= MIN_SENSE_DOCUMENTS]
    emergences = _test_emergences(history, senses, settings.min_change)
    causes = [cause for cause in emergences if cause.change_point.p_value <= settings.alpha]
    shift = min(_test_shares(history, senses, last_alert, settings.min_change), default=None)
    if shift and shift.p_value <= settings.alpha:
        # One change moves several shares. It is attributed to a new sense if one takes part in it.
        changes = {sense.id: history.counts[sense.id].compute_share_change(*shift[1:]) for sense in senses}
        min_size = _MIN_RELATIVE_CHANGE * max(map(abs, changes.values()))
        if involved := [index for index, cause in enumerate(causes) if changes[cause.sense.id] >= min_size]:
            cause = causes[involved[0]]
            p_value = min(shift.p_value, cause.change_point.p_value)
            causes[involved[0]] = cause._replace(change_point=cause.change_point._replace(p_value=p_value))
        else:
            moved = [sense for sense in senses if abs(changes[sense.id]) >= min_size]
            causes.append(_attribute_shift(history, moved, shift, revived_ids))
    return sorted(causes, key=lambda cause: cause.change_point.p_value)


def _test_emergences(history: SenseHistory, senses: list[Sense], min_change: float) -> Iterator[Cause]:
    senses = [
        sense for sense in senses if sense.reported_status == "minor" and not history.counts[sense.id].is_established()
    ]
    for sense in senses:
        factor = _CHILD_CHANGE_FACTOR if sense.id in history.child_ids else _NEW_CHANGE_FACTOR
        if change_point := detect_emergence(history.counts[sense.id], factor * min_change):
            yield _create_cause(
                history, "new_sense", sense, change_point.scale_p_value(len(senses) / _EMERGENCE_WEIGHT)
            )


def _test_shares(
    history: SenseHistory, senses: list[Sense], last_alert: int, min_change: float
) -> Iterator[ChangePoint]:
    # With two senses, the rise of one and the fall of the other are the same test.
    test_count = 2 * len(senses) if len(senses) > 2 else 2
    for sense, direction in product(senses, (1, -1)):
        counts = history.counts[sense.id]
        if change_point := detect_share_change(counts, direction, last_alert, min_change, sense.trend == direction):
            yield change_point.scale_p_value(test_count / (1 - _EMERGENCE_WEIGHT))


def _attribute_shift(
    history: SenseHistory, senses: list[Sense], shift: ChangePoint, revived_ids: Collection[int]
) -> Cause:
    """Attribute `shift` to a revived sense, or else to the one of `senses` whose own frequency changed most."""
    ratios = {sense.id: history.counts[sense.id].compute_frequency_ratio(*shift[1:]) for sense in senses}
    sense = max(senses, key=lambda sense: (sense.id in revived_ids, abs(math.log(ratios[sense.id]))))
    counts, kind = history.counts[sense.id], "shift"
    if sense.id in revived_ids:
        kind = "revived"
    elif ratios[sense.id] >= _MIN_SURGE_RATIO and counts.compute_share_change(*shift[1:]) > 0:
        kind = (
            "new_sense" if sense.reported_status == "minor" and _is_new(history, sense, shift.split) else "sense_surge"
        )
    return _create_cause(history, kind, sense, shift)


def _is_new(history: SenseHistory, sense: Sense, split: int) -> bool:
    """A new sense was rare, or has taken over the clusters of a minor, steady one, whose centroid then moves."""
    counts = history.counts[sense.id]
    was_minor = (
        counts.compute_share(0, split) < _MAX_MINOR_SHARE and counts.estimate_dispersion(0, split) < _MAX_DISPERSION
    )
    return counts.was_rare(split) or (was_minor and history.has_moved(sense, split))


def _create_cause(history: SenseHistory, kind: str, sense: Sense, change_point: ChangePoint) -> Cause:
    _, start, split = change_point
    changes = {sense_id: counts.compute_share_change(start, split) for sense_id, counts in history.counts.items()}
    own_change = changes[sense.id]
    direction = 1 if own_change > 0 else -1
    trends = {
        sense_id: direction if direction * change >= _MIN_RELATIVE_CHANGE * abs(own_change) else -direction
        for sense_id, change in changes.items()
    }
    return Cause(kind, sense, change_point, trends)
