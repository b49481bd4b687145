"""Sense events with their evidence: counts, onset, keywords and quotations."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray, normalize_vectors
from stream_lscd.domain.cluster_summary import MAX_QUOTATIONS, ClusterSummary, Member, WordCounts
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.scoring.detection import Detection
from stream_lscd.scoring.onset import estimate_onset
from stream_lscd.scoring.usage_series import UsageSeries

Event = dict[str, Any]


class CurrentUsages(NamedTuple):
    """The observed usages of the period being closed, and the cluster summaries from before that period."""

    period: str
    members: Sequence[Member]
    vectors: FloatArray
    previous_summaries: Sequence[ClusterSummary]

    def describe_usages(self, ranked_indices: IntArray) -> Event:
        """Return the keywords of the usages at `ranked_indices`, and quotations from the first of them."""
        members = [self.members[index] for index in ranked_indices.tolist()]
        background = WordCounts.from_summaries(self.previous_summaries)
        usages_by_document: dict[int, StoredUsage] = {}
        for member in members:
            if member.document and len(usages_by_document) < MAX_QUOTATIONS:
                usages_by_document.setdefault(member.document, member.usage)
        return {
            "keywords": WordCounts.from_members(members).select_keywords(background),
            "quotations": [usage.to_quotation(self.period) for usage in usages_by_document.values()],
        }

    def describe_typical_usages(self) -> Event:
        unit_vectors = normalize_vectors(self.vectors)
        return self.describe_usages(np.argsort(-unit_vectors @ unit_vectors.mean(0), kind="stable"))


def build_sense_event(detection: Detection, current: CurrentUsages, descriptions: Mapping[int, Event]) -> Event:
    test, sense_id = detection.test, detection.sense
    if detection.kind == "topic":
        # The evidence for a topic is the tested usages with the highest novelty.
        indices = np.flatnonzero(np.isin([member.usage.key for member in current.members], test.later.keys))
        novelty = test.compute_novelty(normalize_vectors(current.vectors[indices]))
        n_novel = max(MAX_QUOTATIONS, int((novelty > novelty.max(initial=0) / 2).sum()))
        evidence = current.describe_usages(indices[np.argsort(-novelty, kind="stable")[:n_novel]])
    else:
        evidence = {name: descriptions[sense_id][name] for name in ("keywords", "quotations")}
    onset = None
    if detection.kind != "merged":
        usages = test.earlier.concatenate_series(test.later)
        onset = estimate_onset(usages, test.compute_novelty(usages.unit_vectors))
    return {
        "kind": detection.kind,
        "sense": sense_id,
        "label": descriptions[sense_id]["label"],
        "merged_sense": detection.merged_sense,
        "alert": False,
        "change": detection.change,
        "p_value": detection.p_value,
        "within_sources": detection.within_sources,
        "onset": onset,
        "before": _summarize_counts(test.earlier, sense_id),
        "after": _summarize_counts(test.later, sense_id),
        **evidence,
    }


def _summarize_counts(usages: UsageSeries, sense_id: int) -> dict[str, Any]:
    sense_usages = usages[usages.senses == sense_id]
    return {
        "from": str(usages.periods[0]),
        "to": str(usages.periods[-1]),
        "n": len(sense_usages),
        "n_documents": sense_usages.n_documents,
        "share": len(sense_usages) / len(usages),
    }
