"""Estimation of the time at which a change starts within a usage series."""

import numpy as np

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.scoring.usage_series import UsageSeries

# The change is already known to be significant, so a high false-positive rate is acceptable.
_ADWIN_DELTA = 0.2
# ADWIN's bound has a term that does not scale with the signal. This factor keeps it from dominating.
_SIGNAL_GAIN = 100
# Favours a split at a period boundary, so that one ambiguous usage does not move the onset to another period.
_BOUNDARY_WEIGHT = 1.03


def estimate_onset(usages: UsageSeries, signal: FloatArray) -> str:
    """Return the time, or else the period, of the first usage after `signal` increases.

    ADWIN (Bifet and Gavaldà 2007) drops the usages that clearly precede the increase. Its window still
    includes ambiguous ones, so the onset is the best single split of the remainder.
    """
    from river.drift import ADWIN

    period_indices = np.cumsum(np.r_[False, usages.periods[1:] != usages.periods[:-1]])
    order = np.lexsort((usages.times.astype(str), period_indices))
    values = signal[order].astype(np.float64) * _SIGNAL_GAIN
    detector, search_start = ADWIN(_ADWIN_DELTA, clock=1, max_buckets=32), 0
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        start = index + 1 - int(detector.width)
        if detector.drift_detected and start and values[start:].mean() > values[:start].mean():
            # One more window of earlier usages gives the split its level before the change.
            search_start = max(0, start - int(detector.width))
            break
    values = values[search_start:]
    n_before = np.arange(1, len(values))
    # With the usual exponent of 0.5, one usage at the end could outweigh all usages of a rare sense.
    scores = -(values - values.mean()).cumsum()[:-1] / (n_before * (len(values) - n_before)) ** 0.25
    scores[np.diff(period_indices[order][search_start:]) > 0] *= _BOUNDARY_WEIGHT
    onset_index = order[search_start + 1 + int(scores.argmax())]
    return str(usages.times[onset_index] or usages.periods[onset_index])
