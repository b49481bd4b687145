"""The sense inventory: stable ids for the groups of APP's clusters, and their published rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.clustering.grouping import ClusterGrouper, Group
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.cluster_summary import ClusterSummary, describe_summaries
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import Cluster, Sense, WordState

# A sense that splits off with this many reported usages counts as reported.
_MIN_REPORTED_USAGES = 3
# Two senses are recorded as distinct if each has this many documents, and they are this many radii apart.
_MIN_DISTINCT_DOCUMENTS, _MIN_DISTINCT_RADII = 50, 1.25
# Beyond this many pruned clusters the most similar ones are merged.
_MAX_PRUNED_CLUSTERS = 48
# Beyond this many dormant senses the smallest are evicted, and get new ids if they reappear.
_MAX_DORMANT_SENSES = 50

ClusterRow = tuple[int, int | None, int | None]  # cluster, merged into, sense
SenseRow = tuple[int, int | None, bool, dict[str, Any]]  # sense, merged into, is dormant, description


class SenseMerge(NamedTuple):
    source: Sense
    target: Sense
    has_converged: bool  # False if `source` was dissolved as too rare, or was never clearly distinct


def assign_senses(state: WordState, thresholds: Thresholds, min_documents: int) -> list[SenseMerge]:
    """Regroup all clusters into senses. A new sense needs usages in `min_documents` documents."""
    if not state.list_all_clusters():
        return []
    assign_to_seeds(state, [cluster for cluster in state.clusters if not cluster.is_confirmed], thresholds.sense_radius)
    _mark_reported_clusters(state)
    groups = ClusterGrouper(state, thresholds, min_documents).group_clusters()
    # Each existing sense continues in, or merges into, the group that has most of it.
    successors: defaultdict[int, list[Sense]] = defaultdict(list)
    for sense in state.senses:
        overlaps = [group.overlaps.get(sense.id, 0) for group in groups]
        if any(overlaps):
            successors[int(np.argmax(overlaps))].append(sense)
    senses = {
        index: _identify_group(state, group, successors[index])
        for index, group in enumerate(groups)
        if group.is_supported
    }
    merges = []
    for index, group in enumerate(groups):
        target = senses[index if group.is_supported else _find_nearest_group(groups, group)]
        for cluster in group.clusters:
            cluster.sense, cluster.is_confirmed = target.id, group.is_supported
        for source in successors[index]:
            if source is not target:
                merges.append(SenseMerge(source, target, group.is_supported and target.id in source.distinct_from))
    for source, target, _ in merges:
        target.pruned.merge_cluster(source.pruned)
    merged_ids = {merge.source.id for merge in merges}
    state.senses = [sense for sense in state.senses if sense.id not in merged_ids]
    _update_dormancy(state)
    _record_distinct_senses(state, thresholds.sense_radius)
    return merges


def assign_to_seeds(state: WordState, clusters: list[Cluster], radius: float) -> None:
    """Confirm each of `clusters` whose nearest sense is a seeded one, with examples within `radius`."""
    if not any(sense.seed for sense in state.senses):
        return
    sums = [sense.seed.vector_sum if sense.seed else state.sum_sense_vectors(sense) for sense in state.senses]
    centroids = normalize_vectors(np.array(sums))
    for cluster in clusters:
        similarities = centroids @ normalize_vectors(cluster.vector_sum)
        nearest = state.senses[int(similarities.argmax())]
        if nearest.seed and 1 - similarities.max() < radius:
            cluster.sense, cluster.is_confirmed = nearest.id, True
            nearest.is_dormant = False


def retain_pruned_clusters(state: WordState, pruned: list[Cluster]) -> dict[int, int]:
    """Add `pruned` to `state.pruned_clusters`, and bound their number. Return the merged ids' targets."""
    clusters = state.pruned_clusters + pruned
    merged_into: dict[int, int] = {}
    if len(clusters) > _MAX_PRUNED_CLUSTERS:
        centroids = normalize_vectors(np.array([cluster.vector_sum for cluster in clusters]))
        counts = np.array([cluster.count for cluster in clusters])
        keys = np.array([(cluster.sense, cluster.is_confirmed) for cluster in clusters])
        # Ward's criterion, for pairs within one sense. The costs are not updated after each merge.
        costs = (1 - centroids @ centroids.T) / (1 / counts + 1 / counts[:, None])
        costs[(keys != keys[:, None]).any(-1) | np.eye(len(clusters), dtype=bool)] = np.inf
        while len(clusters) - len(merged_into) > _MAX_PRUNED_CLUSTERS and costs.min() < np.inf:
            source, target = sorted(divmod(int(costs.argmin()), len(clusters)), key=counts.__getitem__)
            clusters[target].merge_cluster(clusters[source])
            source_id, target_id = clusters[source].id, clusters[target].id
            merged_into = {key: target_id if value == source_id else value for key, value in merged_into.items()}
            merged_into[source_id] = target_id
            costs[source] = costs[:, source] = np.inf
        state.remap_clusters(merged_into)
    state.pruned_clusters = [cluster for cluster in clusters if cluster.id not in merged_into]
    _update_dormancy(state)
    return merged_into


def evict_dormant_senses(state: WordState) -> None:
    dormant = [sense for sense in state.senses if sense.is_dormant and not sense.is_edited]
    dormant.sort(key=lambda sense: -state.count_sense_usages(sense))
    evicted_ids = {sense.id for sense in dormant[_MAX_DORMANT_SENSES:]}
    state.senses = [sense for sense in state.senses if sense.id not in evicted_ids]
    state.pruned_clusters = [cluster for cluster in state.pruned_clusters if cluster.sense not in evicted_ids]


def describe_senses(state: WordState) -> dict[int, dict[str, Any]]:
    """Return keywords, quotations and sub-senses by sense id, with manual merges applied."""
    merges = state.get_manual_merges()
    clusters_by_sense: defaultdict[int, list[Cluster]] = defaultdict(list)
    for sense in state.senses:
        clusters_by_sense[merges.get(sense.id, sense.id)] += state.list_sense_clusters(sense)
    descriptions = describe_summaries({key: _merge_summaries(value) for key, value in clusters_by_sense.items()})
    for sense_id, clusters in clusters_by_sense.items():
        descriptions[sense_id]["subsenses"] = _describe_subsenses(clusters)
    return descriptions


def build_sense_rows(
    state: WordState, descriptions: dict[int, dict[str, Any]], merges: Sequence[SenseMerge] = ()
) -> list[SenseRow]:
    rows: list[SenseRow] = [(source.id, target.id, False, {}) for source, target, _ in merges]
    sense_by_cluster = state.get_sense_ids_by_cluster()
    active_ids = {sense_by_cluster[cluster.id] for cluster in state.clusters}
    for sense in state.senses:
        description = descriptions.get(sense.id, {}) | {"name": sense.name, "is_ignored": sense.is_ignored}
        description |= {"kind": sense.kind, "split_from": sense.split_from}
        rows.append((sense.id, sense.merged_into, sense.id not in active_ids, description))
    return rows


def _record_distinct_senses(state: WordState, radius: float) -> None:
    def count_documents(sense: Sense) -> int:
        return sum(cluster.summary.n_documents for cluster in state.list_sense_clusters(sense))

    senses = [sense for sense in state.senses if count_documents(sense) >= _MIN_DISTINCT_DOCUMENTS]
    centroids = {sense.id: normalize_vectors(state.sum_sense_vectors(sense)) for sense in senses}
    for sense in senses:
        sense.distinct_from = sorted(
            other_id
            for other_id, centroid in centroids.items()
            if other_id in sense.distinct_from or 1 - centroid @ centroids[sense.id] > _MIN_DISTINCT_RADII * radius
        )


def _mark_reported_clusters(state: WordState) -> None:
    """Record which usages belong to a newly reported sense, so that they are not reported again after a split."""
    for sense in state.senses:
        if sense.reported_status != "minor":
            clusters = state.list_sense_clusters(sense)
            if not any(cluster.n_reported for cluster in clusters):
                for cluster in clusters:
                    cluster.n_reported = cluster.count


def _find_nearest_group(groups: Sequence[Group], outlier: Group) -> int:
    """Return the index of the supported group that `outlier` provisionally joins. A dormant sense stays so."""
    direction = outlier.direction
    return max(
        (
            group.is_active or not outlier.is_active,
            group.kind == outlier.kind,
            float(group.direction @ direction),
            index,
        )
        for index, group in enumerate(groups)
        if group.is_supported
    )[-1]


def _identify_group(state: WordState, group: Group, predecessors: list[Sense]) -> Sense:
    """Return the oldest of the main `predecessors`, or a new sense. A reported or edited one takes priority."""
    if predecessors:
        min_overlap = max(group.overlaps[sense.id] for sense in predecessors) / 2
        sense = min(
            (sense for sense in predecessors if sense.is_edited or group.overlaps[sense.id] >= min_overlap),
            key=lambda sense: (not sense.is_edited, sense.reported_status == "minor", sense.id),
        )
    else:
        parent_id = max(group.overlaps, key=group.overlaps.__getitem__, default=None)
        trends = {sense.id: sense.trend for sense in state.senses}
        sense = state.create_sense(group.clusters[0].vector_sum)
        if parent_id is not None:
            sense.split_from, sense.trend = parent_id, trends[parent_id]
    reported_count = sum(cluster.n_reported for cluster in group.clusters)
    if sense.reported_status == "minor" and reported_count >= _MIN_REPORTED_USAGES:
        sense.reported_status = "present"
    sense.kind, sense.is_lexicalized = group.kind, group.is_lexicalized
    return sense


def _update_dormancy(state: WordState) -> None:
    active_ids = {cluster.sense for cluster in state.clusters}
    for sense in state.senses:
        sense.is_dormant = sense.id not in active_ids


def _merge_summaries(clusters: Sequence[Cluster]) -> ClusterSummary:
    centroid = np.sum([cluster.vector_sum for cluster in clusters], 0)
    return ClusterSummary.from_summaries([cluster.summary for cluster in clusters], centroid)


def _describe_subsenses(clusters: Sequence[Cluster]) -> list[dict[str, Any]]:
    """Return the sub-senses among one sense's `clusters`, largest first, or nothing unless there are two."""
    parts: defaultdict[tuple[int | None, int], list[Cluster]] = defaultdict(list)
    for cluster in clusters:
        if cluster.subsense is not None and cluster.id >= 0:
            parts[cluster.sense, cluster.subsense].append(cluster)
    if len(parts) < 2:
        return []
    total_count = sum(cluster.count for cluster in clusters)
    descriptions = describe_summaries(dict(enumerate(map(_merge_summaries, parts.values()))))
    for index, part in enumerate(parts.values()):
        count = sum(cluster.count for cluster in part)
        descriptions[index] |= {"n": count, "share": count / total_count, "clusters": [cluster.id for cluster in part]}
    return sorted(descriptions.values(), key=lambda description: -description["n"])
