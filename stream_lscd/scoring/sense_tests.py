"""Change-point tests on the documents of one sense in each period of a word's history."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.scoring.comparison import compute_jsd_from_counts
from stream_lscd.scoring.history import MIN_DOCUMENTS
from stream_lscd.scoring.significance import compute_fisher_p_value

MIN_SENSE_SHARE = 0.05
MIN_SENSE_DOCUMENTS = 4
# The numbers of periods on the later side. The longer ones detect a slow change.
_SHIFT_LENGTHS, _EMERGENCE_LENGTHS = (1, 2, 4, 8), (1, 2, 4, 8, 16)
# A sense is new if its share was at most the first value and grew by at least the second factor.
_MAX_EARLIER_SHARE, _MIN_GROWTH_FACTOR = 0.05, 4
# A sense with fewer documents than these, in all and per period, is sporadic whatever its share. It is new
# if its frequency grew by the factor.
_ESTABLISHED_DOCUMENTS, _ESTABLISHED_PER_PERIOD, _MIN_FREQUENCY_FACTOR = 25, 3, 5
# The usual share of a sense is measured on this many periods before a change.
_RECENT_PERIODS = 6
# Before a second change in one direction, a share may have moved by at most this fraction of that change.
_MAX_PLATEAU_SLOPE = 0.25


class ChangePoint(NamedTuple):
    p_value: float
    start: int  # the index of the first period of the earlier side
    split: int  # the index of the first period of the later side

    def scale_p_value(self, test_count: float) -> "ChangePoint":
        """Apply the Bonferroni correction for `test_count` tests."""
        return self._replace(p_value=min(1, test_count * self.p_value))


class SenseCounts(NamedTuple):
    """Columns with one element per period. A document with several senses is divided among them."""

    totals: FloatArray  # the word's documents
    members: FloatArray  # those with the sense
    # Those that are typical of the sense, whatever their cluster. Clustering assigns a sense's earliest usages
    # to other senses, and outliers to it, which would exaggerate or hide its emergence.
    typical: FloatArray
    frequencies: FloatArray  # of the word; all 1 if any is unknown

    def compute_share(self, start: int, stop: int | None = None) -> float:
        return float(self.members[start:stop].sum() / self.totals[start:stop].sum().clip(1e-9))

    def compute_share_change(self, start: int, split: int) -> float:
        return self.compute_share(split) - self.compute_share(start, split)

    def compute_frequency_ratio(self, start: int, split: int) -> float:
        """Return the sense's later frequency over its earlier one. Each side gets half a document more."""
        earlier, later = (
            self.frequencies[side].mean() * (self.members[side].sum() + 0.5) / (self.totals[side].sum() + 0.5)
            for side in (slice(start, split), slice(split, None))
        )
        return float(later / earlier)

    def is_common(self, count_start: int, share_start: int) -> bool:
        """Check the document count from period `count_start`, and the share from period `share_start`."""
        has_documents = round(self.members[count_start:].sum()) >= MIN_SENSE_DOCUMENTS
        return has_documents and self.compute_share(share_start) >= MIN_SENSE_SHARE

    def estimate_dispersion(self, start: int, stop: int) -> float:
        """Return how much more the share varies between periods than sampling explains, as a variance ratio."""
        totals, share = self.totals[start:stop], self.compute_share(start, stop)
        if len(totals) < 3 or not 0 < share < 1:
            return 1
        residuals = np.square(self.members[start:stop] - share * totals) / totals
        return max(1, float(residuals.sum()) / (share * (1 - share) * (len(totals) - 1)))

    def was_rare(self, split: int) -> bool:
        earlier_share = float(self.typical[:split].sum() / self.totals[:split].sum())
        return earlier_share <= min(_MAX_EARLIER_SHARE, self.compute_share(split) / _MIN_GROWTH_FACTOR)

    def is_sporadic(self, stop: int) -> bool:
        return bool(self.members[:stop].sum() < min(_ESTABLISHED_DOCUMENTS, _ESTABLISHED_PER_PERIOD * stop))

    def is_established(self) -> bool:
        """Return whether the sense is too common in the first half of the history to be new in the second."""
        half = len(self.totals) // 2
        return not self.is_sporadic(half) and self.compute_share(0, half) > _MAX_EARLIER_SHARE


def detect_emergence(counts: SenseCounts, min_change: float) -> ChangePoint | None:
    """Test whether the sense, which is rare or absent in all earlier periods, is common in the latest ones."""

    def test_split(split: int) -> ChangePoint | None:
        if not counts.is_common(split, split) or counts.totals[:split].sum() < MIN_DOCUMENTS:
            return None
        if _compute_net_jsd(counts, 1, 0, split, dispersion=0) < min_change:
            return None
        has_multiplied = counts.compute_frequency_ratio(0, split) >= _MIN_FREQUENCY_FACTOR
        if not counts.was_rare(split) and not (counts.is_sporadic(split) and has_multiplied):
            return None
        return ChangePoint(_compute_p_value(counts.typical, counts.totals, 1, 0, split), 0, split)

    return _scan_splits(len(counts.totals), 0, _EMERGENCE_LENGTHS, test_split) if counts.members[-1] else None


def detect_share_change(
    counts: SenseCounts, direction: int, first: int, min_change: float, is_repeat: bool
) -> ChangePoint | None:
    """Test for a rise (`direction` 1) or a fall (-1) of the sense's share since period `first`.

    With `is_repeat` the last alert had the same direction, and a change counts only after a plateau.
    """

    def test_split(split: int) -> ChangePoint | None:
        recent_start = max(split - _RECENT_PERIODS, 0)
        start = max(first, recent_start) if is_repeat else first
        change = direction * counts.compute_share_change(start, split)
        dispersion = counts.estimate_dispersion(start, split)
        # The second comparison excludes the return to the usual share after a short spike.
        for earlier_start in (start, recent_start):
            if _compute_net_jsd(counts, direction, earlier_start, split, dispersion) < min_change:
                return None
        # The change must still hold in the current period.
        if direction * (counts.compute_share(-1) - counts.compute_share(start, split)) < change / 2:
            return None
        if is_repeat:
            middle = (start + split) // 2
            slope = direction * (counts.compute_share(middle, split) - counts.compute_share(start, middle))
            if split - start < _RECENT_PERIODS or slope > _MAX_PLATEAU_SLOPE * change:
                return None
        return ChangePoint(
            _compute_p_value(counts.members, counts.totals, direction, start, split, dispersion), start, split
        )

    return _scan_splits(len(counts.totals), first, _SHIFT_LENGTHS, test_split)


def detect_disappearance(counts: SenseCounts) -> ChangePoint | None:
    """Test the absence of the sense since its last period."""
    if round(counts.members.sum()) < MIN_SENSE_DOCUMENTS or counts.members[-1]:
        return None
    split = int(np.flatnonzero(counts.members)[-1]) + 1
    # A surge of the other senses lowers this sense's share, although its frequency is unchanged.
    factor = np.minimum(1, counts.frequencies[:split].mean() / counts.frequencies[split:].mean())
    table = (counts.members.sum(), counts.totals[:split].sum(), 0, factor * counts.totals[split:].sum())
    # Bonferroni correction: the split was selected from the data, among all periods.
    return ChangePoint(
        min(1, len(counts.totals) * compute_fisher_p_value(*(round(count) for count in table))), 0, split
    )


def _scan_splits(
    period_count: int, first: int, lengths: Sequence[int], test_split: Callable[[int], ChangePoint | None]
) -> ChangePoint | None:
    """Test a few splits after period `first`. Return the most significant of all, with the p-value of that scan."""
    splits = [period_count - length for length in lengths if period_count - length > first]
    p_values = sorted(change_point.p_value for change_point in map(test_split, splits) if change_point)
    if not p_values:
        return None
    best = min(filter(None, map(test_split, range(splits[-1], period_count))))
    return best._replace(p_value=_combine_p_values(p_values, len(splits)))


def _combine_p_values(sorted_p_values: Sequence[float], test_count: int) -> float:
    """Simes' method, which is valid for positively dependent tests."""
    return min(1, *(test_count * p_value / rank for rank, p_value in enumerate(sorted_p_values, 1)))


def _compute_p_value(
    matches: FloatArray, totals: FloatArray, direction: int, start: int, split: int, dispersion: float = 1
) -> float:
    lower, higher = (slice(start, split), slice(split, None))[::direction]
    columns = (matches[higher], totals[higher], matches[lower], totals[lower])
    return compute_fisher_p_value(*(round(column.sum() / dispersion) for column in columns))


def _compute_net_jsd(counts: SenseCounts, direction: int, start: int, split: int, dispersion: float) -> float:
    """Return the JSD of a change in `direction`, after moving each share a standard error toward the other."""
    shares = np.array([counts.compute_share(start, split), counts.compute_share(split)])
    totals = np.array([counts.totals[start:split].sum(), counts.totals[split:].sum()])
    shares += np.array([direction, -direction]) * np.sqrt(dispersion * abs(shares * (1 - shares)) / totals)
    if direction * (shares[1] - shares[0]) <= 0:
        return 0
    return float(compute_jsd_from_counts(np.column_stack([shares, 1 - shares]).clip(0, 1)))
