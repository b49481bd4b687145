"""The per-period update of a word: (state, vectors, settings) -> (state, labels, scores). No I/O."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.clustering import inventory
from stream_lscd.clustering.affinity import cluster_point_sets
from stream_lscd.clustering.app import IncrementalClustering, age_clusters, group_indices
from stream_lscd.clustering.inventory import ClusterRow, SenseMerge, SenseRow
from stream_lscd.clustering.names import estimate_name_probabilities, find_recurring_headings
from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray, concatenate_periods
from stream_lscd.domain.cluster_summary import MAX_DOCUMENT_HASHES, ClusterSummary, build_members
from stream_lscd.domain.polysemy_grid import PolysemyGrid
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import FrequencyCounts, PeriodObservations, Sample, WordState, remap_labels
from stream_lscd.scoring.alerts import Candidate, compute_alert_threshold, confirm_alerts
from stream_lscd.scoring.comparison import LabelledSample, compute_pair_scores
from stream_lscd.scoring.detection import ChangeDetector
from stream_lscd.scoring.events import CurrentUsages, Event, build_sense_event
from stream_lscd.scoring.frequency import detect_frequency_event
from stream_lscd.scoring.history import MAX_OBSERVED_USAGES, update_history, update_observed_senses
from stream_lscd.scoring.migration import migrate_state
from stream_lscd.scoring.replacements import SedMeasurements
from stream_lscd.scoring.word_period import WordPeriod

# Counts are overdispersed between periods, so the p-value threshold of frequency events is divided by this.
_FREQUENCY_ALPHA_DIVISOR = 10


class UpdateInput(NamedTuple):
    word_period: WordPeriod
    usages: Sequence[StoredUsage]  # the period's sample, ordered by key
    vectors: dict[str, FloatArray]  # by period, as `word_period.required_vector_counts` specifies
    candidates: list[str]
    sed: SedMeasurements | None = None
    grid: PolysemyGrid | None = None


class UpdateResult(NamedTuple):
    """The fields after `state` are stored by position: their order is part of the store format."""

    state: WordState
    labels: IntArray
    row: dict[str, Any]
    events: list[Event]
    clusters: list[ClusterRow]
    senses: list[SenseRow]
    candidates: Sequence[Candidate] = ()  # for an alert; `confirm_alerts` adds them to `row` and `events`


def update_words(inputs: Sequence[UpdateInput], settings: Settings, thresholds: Thresholds) -> list[UpdateResult]:
    """Update each word's state in place. Affinity propagation is batched; the results are independent."""
    no_vectors = np.zeros((0, 0), np.float32)
    clusterings = [
        IncrementalClustering(item.word_period.state, item.vectors.get(item.word_period.period, no_vectors))
        for item in inputs
    ]
    is_fixed = settings.preference == "fixed"
    preference = thresholds.preference if is_fixed else None
    while pending := [clustering for clustering in clusterings if not clustering.is_done]:
        point_sets = [clustering.get_points() for clustering in pending]
        label_sets = cluster_point_sets(point_sets, preference, settings.damping)
        for clustering, labels in zip(pending, label_sets, strict=True):
            clustering.apply_labels(labels, thresholds if is_fixed else None)
    return [
        _WordUpdate(item, clustering, settings, thresholds).compute_result()
        for item, clustering in zip(inputs, clusterings, strict=True)
    ]


def confirm_results(results: Sequence[UpdateResult], word_count: int, alpha: float) -> None:
    """Confirm the alerts of one period's `results` in place, among `word_count` tracked words."""
    threshold = compute_alert_threshold((result.candidates for result in results), word_count, alpha)
    for result in results:
        confirm_alerts(result.state, result.row, result.events, result.candidates, threshold)


class _WordUpdate:
    """The steps of one word's update that follow clustering."""

    def __init__(
        self, item: UpdateInput, clustering: IncrementalClustering, settings: Settings, thresholds: Thresholds
    ) -> None:
        self._input, self._clustering = item, clustering
        self._settings, self._thresholds = settings, thresholds
        self._word_period, self._state = item.word_period, item.word_period.state
        self._members = build_members(item.usages, settings.language, MAX_OBSERVED_USAGES)
        self._n_original_documents = len({member.document for member in self._members} - {0})
        self._max_p_value = settings.alpha / item.word_period.context.n_words

    def compute_result(self) -> UpdateResult:
        word_period, state, settings = self._word_period, self._state, self._settings
        migrate_state(state)
        if settings.trim:
            self._clustering.trim_clusters(settings.trim, include_history=settings.preset == "widid")
        labels, vectors = self._clustering.labels, self._clustering.vectors

        # 1. Senses.
        previous_summaries = [cluster.summary for cluster in state.list_all_clusters()]
        if word_period.usage_count:
            n_tokens = word_period.context.n_tokens
            frequency = word_period.usage_count / n_tokens if n_tokens else 0
            observed = self._members[:MAX_OBSERVED_USAGES], labels[:MAX_OBSERVED_USAGES]
            state.history.append(PeriodObservations.from_members(word_period.period, *observed, frequency))
        merges = self._update_senses()
        sense_by_cluster = state.get_sense_ids_by_cluster()
        update_observed_senses(state, sense_by_cluster, {source.id: target.id for source, target, _ in merges})
        senses = remap_labels(labels, sense_by_cluster)
        is_included = state.compute_inclusion_mask(senses)

        # 2. Scores, before pruning.
        pooled_labels = np.concatenate([word_period.pool.labels, labels])
        sample = Sample(word_period.periods, word_period.pooled_count, pooled_labels, self._input.candidates)
        row: dict[str, Any] = {
            "status": word_period.status,
            "n": word_period.usage_count,
            "n_sampled": len(labels),
            "alert": False,
            "n_documents": self._estimate_document_count(),
            "previous": state.reference.periods[-1] if state.reference.periods else None,
        }
        compared, masks = self._list_compared_samples(sample, sense_by_cluster)
        if not all(len(side.vectors) for side in compared):
            row["status"] = "too_few"
        elif compared:
            row |= compute_pair_scores(*compared)
        if self._input.grid and word_period.usage_count:
            row["polysemy"] = self._input.grid.compute_score(vectors[is_included])

        # 3. Pruning, except of the clusters that the next comparison needs.
        protected_ids = set(sample.labels.tolist())
        if word_period.status == "too_few":
            protected_ids.update(state.reference.labels.tolist())
        pruned = age_clusters(state, labels, settings.max_idle, protected_ids)
        merged_into = self._clustering.merged_into | inventory.retain_pruned_clusters(state, pruned)
        descriptions = inventory.describe_senses(state)

        # 4. Statistical tests and events.
        indices = np.flatnonzero(is_included[:MAX_OBSERVED_USAGES])
        members = [self._members[index] for index in indices.tolist()]
        current = CurrentUsages(word_period.period, members, vectors[indices], previous_summaries)
        test_fields: dict[str, Any] = {}
        events: list[Event] = []
        candidates: list[Candidate] = []
        if word_period.is_compared and row["status"] != "too_few" and members:
            detector = ChangeDetector(word_period, self._input.vectors, settings, self._thresholds)
            test_fields, alerts, detections = detector.detect_changes(merges)
            candidates = [
                {"event": build_sense_event(detection, current, descriptions), "row": fields, "trends": trends}
                for detection, fields, trends in alerts
            ]
            events = [build_sense_event(detection, current, descriptions) for detection in detections]
        if sed := self._input.sed:
            causes = [candidate["event"] for candidate in candidates]
            row |= sed.compute_score(compared, masks, settings.sed_top, causes + events)
        events += self._detect_frequency_events(row["n_documents"], current, descriptions)

        # 5. The reference and the history for the next period.
        if word_period.status != "too_few":
            row["pooled_from"] = word_period.pool.periods[0] if word_period.pool.periods else None
        row |= test_fields
        word_period.advance_reference(sample, state)
        if word_period.usage_count:
            is_large = (row.get("change") or 0) > max(row.get("noise") or 0, settings.min_change)
            is_significant = any(candidate["event"]["p_value"] <= self._max_p_value for candidate in candidates)
            update_history(state, word_period.context.is_baseline, has_changed=is_large or is_significant)

        cluster_rows: list[ClusterRow] = [(cluster, None, sense) for cluster, sense in sense_by_cluster.items()]
        cluster_rows += [(source, target, None) for source, target in merged_into.items()]
        sense_rows = inventory.build_sense_rows(state, descriptions, merges)
        inventory.evict_dormant_senses(state)
        return UpdateResult(state, labels, row, events, cluster_rows, sense_rows, candidates)

    def _update_senses(self) -> list[SenseMerge]:
        """Add the period's usages to the cluster summaries, and assign every cluster to a sense."""
        state, period = self._state, self._word_period.period
        indices_by_cluster = group_indices(self._clustering.labels)
        is_heading = find_recurring_headings(self._members)
        name_probabilities = estimate_name_probabilities(
            self._members, self._clustering.vectors, self._settings.language, self._thresholds.has_word_classes
        )
        for cluster in state.clusters:
            if indices := indices_by_cluster[cluster.id]:
                members, vectors = [self._members[index] for index in indices], self._clustering.vectors[indices]
                summary = ClusterSummary.from_members(members, vectors, cluster.vector_sum, period, state.n_periods)
                cluster.summary = cluster.summary.merge_summary(summary, cluster.vector_sum)
                cluster.name_sum += float(name_probabilities[indices][~is_heading[indices]].sum())
                cluster.n_headings += int(is_heading[indices].sum())
        # A new sense needs several documents, unless the period has fewer or the word has no sense yet.
        min_documents = min(MAX_DOCUMENT_HASHES, self._n_original_documents or MAX_DOCUMENT_HASHES)
        return inventory.assign_senses(state, self._thresholds, min_documents if state.senses else 0)

    def _list_compared_samples(
        self, sample: Sample, sense_by_cluster: dict[int, int]
    ) -> tuple[list[LabelledSample], list[BoolArray]]:
        """Return the reference and `sample` without ignored senses, and the mask of each one's included usages."""
        included, masks = [], []
        for side in (self._state.reference, sample) if self._word_period.is_compared else ():
            vectors = concatenate_periods(self._input.vectors, side.periods)
            senses = remap_labels(side.labels, sense_by_cluster)
            masks.append(mask := self._state.compute_inclusion_mask(senses))
            included.append(LabelledSample(vectors if mask.all() else vectors[mask], side.labels[mask], senses[mask]))
        return included, masks

    def _detect_frequency_events(
        self, n_documents: int, current: CurrentUsages, descriptions: dict[int, Event]
    ) -> list[Event]:
        context = self._word_period.context
        counts = FrequencyCounts(
            context.period, self._word_period.usage_count, n_documents, context.n_documents, context.n_tokens
        )
        event = detect_frequency_event(self._state, counts, self._max_p_value / _FREQUENCY_ALPHA_DIVISOR)
        if event is None:
            return []
        if current.members:
            return [current.describe_typical_usages() | event]
        # The evidence for a vanished word is the description of its oldest sense.
        return [next(iter(descriptions.values()), {"keywords": [], "quotations": []}) | event]

    def _estimate_document_count(self) -> int:
        """Return the period's documents with this word, minus near duplicates at the sample's rate."""
        word_period, members = self._word_period, self._members
        n_sampled_documents = len({member.document or member.usage.document_hash for member in members})
        n_sampled_duplicates = n_sampled_documents - self._n_original_documents
        n_duplicates = round(n_sampled_duplicates * word_period.usage_count / max(len(members), 1))
        return max(word_period.n_documents - n_duplicates, self._n_original_documents)
