"""Outlier detection on document dates, so that a few wrong dates do not advance event time."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

_MIN_OUTLIER_GAP_DAYS = 14
_OUTLIER_GAP_FACTOR = 3
# Leading outliers are never scored, so this limit protects a sparse but genuine start of the stream.
_MAX_LEADING_OUTLIER_DAYS = 10


class DayStatistics(NamedTuple):
    ordinal: int  # as in `date.toordinal`
    document_count: int
    latest_seconds: float  # maximum `DocumentTime.seconds`


def is_negligible_share(count: int, total: int) -> bool:
    """Return whether `count` is at most 1% of `total`, or at most both 5 and 20% of it."""
    return count <= max(total / 100, min(5, total / 5))


def exclude_outlier_days(days: Sequence[DayStatistics], period_days: int) -> Sequence[DayStatistics]:
    """Return the sorted `days` without leading and trailing outliers.

    Outliers are a negligible share of the documents, separated from the rest by a gap much longer than
    the typical one. That is the 90th percentile of the inner gaps, or `period_days` if there are none.
    """
    gaps = [later.ordinal - earlier.ordinal for earlier, later in pairwise(days)]
    cumulative = list(accumulate(day.document_count for day in days))
    total = cumulative[-1] if days else 0
    leading = [index for index in range(len(gaps)) if is_negligible_share(cumulative[index], total)]
    trailing = [index for index in range(len(gaps)) if is_negligible_share(total - cumulative[index], total)]
    inner_gaps = sorted(gaps[len(leading) : len(gaps) - len(trailing)])
    typical_gap = inner_gaps[len(inner_gaps) * 9 // 10] if inner_gaps else period_days
    max_gap = max(_MIN_OUTLIER_GAP_DAYS, _OUTLIER_GAP_FACTOR * typical_gap)
    leading = leading[:_MAX_LEADING_OUTLIER_DAYS]
    start = max((index + 1 for index in leading if gaps[index] > max_gap), default=0)
    end = min((index + 1 for index in trailing if gaps[index] > max_gap), default=len(days))
    return days[start:end]
