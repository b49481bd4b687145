"""Continuation of a word's state from store format 1, whose senses and tests were different."""

from collections import Counter

from stream_lscd.domain.word_state import WordState
from stream_lscd.scoring.sense_tests import MIN_SENSE_DOCUMENTS, MIN_SENSE_SHARE


def migrate_state(state: WordState) -> None:
    """Mark the past as reported, so that regrouping and testing it again raises no event."""
    if state.is_migrated:
        return
    state.is_migrated = True
    common_ids = {
        sense_id
        for observations in state.history[:-1]
        for sense_id, count in Counter(observations.senses.tolist()).items()
        if count >= max(MIN_SENSE_DOCUMENTS, MIN_SENSE_SHARE * len(observations.senses))
    }
    for sense in state.senses:
        sense.distinct_from = []
        if sense.reported_status == "minor" and sense.id in common_ids:
            sense.reported_status = "present"
    if state.history:
        state.history[-1].has_alerted = True
