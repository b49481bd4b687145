"""Detection of a shift in most words of a period, which indicates a change in the source."""

from collections.abc import Mapping, Sequence
from typing import Any

_MIN_WORDS = 3
# Less strict than the threshold of an alert, since most words must meet it in the same period.
_MAX_P_VALUE = 0.005


def detect_joint_shift(rows: Sequence[Mapping[str, Any]], min_change: float) -> bool | None:
    """Return whether most tested words changed, or None if fewer than `_MIN_WORDS` have a p-value."""
    tested = [row for row in rows if row["p_value"] is not None]
    n_changed = sum(
        row["alert"] or (row["p_value"] <= _MAX_P_VALUE and row["change"] >= min_change / 2) for row in tested
    )
    return n_changed > len(tested) / 2 if len(tested) >= _MIN_WORDS else None
