"""Change detection for one word and period: its scores, its candidates for an alert and its other events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.clustering.inventory import SenseMerge
from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.usage import compute_hash
from stream_lscd.domain.word_state import PeriodObservations, Sense
from stream_lscd.scoring.causes import Cause, find_causes
from stream_lscd.scoring.change import TwoSampleTest
from stream_lscd.scoring.history import MIN_DOCUMENTS, count_documents, split_history
from stream_lscd.scoring.sense_history import SenseHistory
from stream_lscd.scoring.sense_tests import ChangePoint, detect_disappearance
from stream_lscd.scoring.usage_series import UsageSeries
from stream_lscd.scoring.word_period import WordPeriod

# An event that raises no alert needs a p-value of alpha divided by this and by the number of words.
_EVENT_ALPHA_DIVISOR = 20
# A sense is tested for disappearance once it is absent from this many periods.
_MIN_ABSENT_PERIODS = 3


class Detection(NamedTuple):
    """An event to report, with the test whose two sides are its evidence."""

    kind: str
    sense: int
    p_value: float | None
    test: TwoSampleTest
    within_sources: bool | None
    change: float | None = None
    merged_sense: int | None = None


class AlertDetection(NamedTuple):
    """A detection that alerts if it passes the correction for the number of words."""

    detection: Detection
    fields: dict[str, Any]  # of the score row
    trends: dict[int, int]


class ChangeDetector:
    """Tests the last period in `state.history`, and updates the `reported_status` of lost and revived senses."""

    def __init__(
        self, word_period: WordPeriod, vectors: Mapping[str, FloatArray], settings: Settings, thresholds: Thresholds
    ) -> None:
        self._state, self._current_periods = word_period.state, word_period.periods
        self._vectors, self._settings, self._bandwidth = vectors, settings, thresholds.bandwidth
        self._max_event_p_value = settings.alpha / word_period.context.n_words / _EVENT_ALPHA_DIVISOR
        self._seed = compute_hash(f"{word_period.word}\0{word_period.period}".encode())
        self._history = self._exclude_ignored_senses(self._state.history)
        usages = UsageSeries.from_observations(self._history, vectors)
        self._sense_history = SenseHistory(self._state, usages, self._current_periods, thresholds)

    def detect_changes(
        self, merges: Sequence[SenseMerge]
    ) -> tuple[dict[str, Any], list[AlertDetection], list[Detection]]:
        """Return the fields of the score row, the candidates for an alert, and the events that raise none."""
        start, split = split_history(self._history, self._state.reference.periods, self._current_periods)
        earlier = UsageSeries.from_observations(self._history[start:split], self._vectors)
        later = UsageSeries.from_observations(self._history[split:], self._vectors)
        if not (len(earlier) and len(later)):
            return {}, [], []
        test = TwoSampleTest(earlier, later, self._bandwidth)
        change, p_value = test.compute_change(), test.compute_p_value(self._seed)
        fields = {"change": change, "noise": test.compute_noise(), "p_value": p_value}
        fields |= self._compare_with_baseline(later)
        if not self._sense_history.is_testable:
            return fields, [], []

        detections = [*self._detect_merges(merges), *self._detect_losses_and_revivals()]
        if p_value is not None and p_value <= self._max_event_p_value:
            detections += self._detect_topic(earlier, later)
        alerted_periods = [observations.period for observations in self._history if observations.has_alerted]
        revived_ids = {detection.sense for detection in detections if detection.kind == "revived"}
        causes = find_causes(
            self._sense_history, self._sense_history.find_period(alerted_periods), revived_ids, self._settings
        )
        return fields, [self._create_alert(cause, change or 0) for cause in causes], detections

    def _exclude_ignored_senses(self, history: list[PeriodObservations]) -> list[PeriodObservations]:
        if not any(sense.is_ignored for sense in self._state.senses):
            return history
        return [
            replace(period, documents=np.where(self._state.compute_inclusion_mask(period.senses), period.documents, 0))
            for period in history
        ]

    def _compare_with_baseline(self, later: UsageSeries) -> dict[str, Any]:
        later_periods = set(later.periods.tolist())
        baseline = self._exclude_ignored_senses(self._state.baseline)
        baseline = [observations for observations in baseline if observations.period not in later_periods]
        if not count_documents(baseline):
            return {}
        earlier = UsageSeries.from_observations(baseline, self._vectors)
        first, last = baseline[0].period, baseline[-1].period
        return {
            "baseline": first if first == last else f"{first}..{last}",
            "baseline_change": TwoSampleTest(earlier, later, self._bandwidth).compute_change(),
        }

    def _create_alert(self, cause: Cause, row_change: float) -> AlertDetection:
        """A slow change is larger between the ranges of `cause` than in one period, and then replaces `row_change`."""
        detection = self._create_detection(cause.sense, cause.kind, cause.change_point)
        test = TwoSampleTest(*self._split_usages(self._sense_history.usages, cause.change_point), self._bandwidth)
        detection = detection._replace(change=test.compute_change())
        fields = {"p_value": detection.p_value, "within_sources": detection.within_sources}
        if (detection.change or 0) > row_change:
            fields |= {"change": detection.change, "noise": test.compute_noise()}
        return AlertDetection(detection, fields, cause.trends)

    def _detect_topic(self, earlier: UsageSeries, later: UsageSeries) -> Iterator[Detection]:
        """Test for movement within the most common sense of `later`."""
        history = self._sense_history
        sense_id = max(history.counts, key=lambda sense_id: history.counts[sense_id].members[-1])
        sense_usages = history.usages[history.usages.senses == sense_id]
        is_later = np.isin(sense_usages.periods, later.periods)
        later = sense_usages[is_later]
        # The comparison with all earlier periods excludes the return to the usual contexts after a topic.
        for is_earlier in (~is_later, np.isin(sense_usages.periods, earlier.periods)):
            test = TwoSampleTest(sense_usages[is_earlier], later, self._bandwidth)
            if min(test.earlier.n_documents, later.n_documents) < MIN_DOCUMENTS:
                return
            if ((change := test.compute_change()) or 0) < self._settings.min_change:
                return
        if (p_value := test.compute_p_value(self._seed)) is not None and p_value <= self._max_event_p_value:
            yield Detection("topic", sense_id, p_value, test, test.is_significant_within_sources(self._seed), change)

    def _detect_merges(self, merges: Sequence[SenseMerge]) -> Iterator[Detection]:
        history = self._sense_history
        for source, target, has_converged in merges:
            if has_converged and source.kind == "sense" and target.id in history.counts:
                detection = self._create_detection(target, "merged", ChangePoint(1, 0, len(history.periods) - 1))
                yield detection._replace(merged_sense=source.id, p_value=None, within_sources=None)

    def _detect_losses_and_revivals(self) -> Iterator[Detection]:
        history, current = self._sense_history, len(self._sense_history.periods) - 1
        for sense in history.senses:
            counts = history.counts[sense.id]
            if sense.reported_status == "lost":
                start = history.find_period([sense.absent_since])
                # The loss was significant, so the revival needs only a few documents and no p-value.
                if start < current and counts.is_common(start, current):
                    detection = self._create_detection(sense, "revived", ChangePoint(1, start, current))
                    yield detection._replace(p_value=None, within_sources=None)
                    sense.reported_status = "present"
            elif not counts.members[-_MIN_ABSENT_PERIODS:].any() and sense.id not in history.child_ids:
                loss = detect_disappearance(counts)
                if loss and loss.p_value <= self._max_event_p_value:
                    yield self._create_detection(sense, "lost_sense", loss)
                    sense.reported_status, sense.absent_since = "lost", history.periods[loss.split]

    def _create_detection(self, sense: Sense, kind: str, change_point: ChangePoint) -> Detection:
        """Compare the two sides of `change_point`, as one-hot vectors of whether a usage has `sense`."""
        usages = self._sense_history.usages
        one_hot = np.eye(2, dtype=np.float32)[(usages.senses == sense.id).astype(int)]
        test = TwoSampleTest(*self._split_usages(replace(usages, vectors=one_hot), change_point), self._bandwidth)
        return Detection(kind, sense.id, change_point.p_value, test, test.is_significant_within_sources(self._seed))

    def _split_usages(self, usages: UsageSeries, change_point: ChangePoint) -> tuple[UsageSeries, UsageSeries]:
        start, split = (self._sense_history.starts[index] for index in (change_point.start, change_point.split))
        return usages[start:split], usages[split:]
