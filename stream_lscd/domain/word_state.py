"""The state of a word between periods. Its size is bounded, whatever the number of periods.

storage/serialization.py maps every attribute of these classes to its stored key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from stream_lscd.domain.arrays import BoolArray, FloatArray, IntArray
from stream_lscd.domain.cluster_summary import ClusterSummary, Member
from stream_lscd.domain.usage import compute_hash

# The label of a usage whose cluster was trimmed.
TRIMMED = -1


@dataclass
class Cluster:
    id: int
    vector_sum: FloatArray
    count: int = 0
    sense: int | None = None
    # An unconfirmed cluster is far from every sense but too small to create one. Its `sense` is the nearest.
    is_confirmed: bool = False
    # The word's usages from this cluster's creation to its last member, then usages and periods since.
    n_active_usages: int = 0
    n_idle_usages: int = 0
    n_idle_periods: int = 0
    summary: ClusterSummary = field(default_factory=ClusterSummary)
    subsense: int | None = None  # the index of its sub-sense within `sense`, if it is in one
    name_sum: float = 0  # the sum of its members' probabilities of being a name, except those in a heading
    n_headings: int = 0  # its members in a recurring heading
    n_reported: int = 0  # its members at the time when an event reported its sense

    @property
    def mean(self) -> FloatArray:
        return self.vector_sum / np.float32(self.count)

    def merge_cluster(self, other: "Cluster") -> None:
        self.name_sum += other.name_sum
        self.n_headings += other.n_headings
        self.n_reported += other.n_reported
        self.vector_sum = self.vector_sum + other.vector_sum
        self.count += other.count
        self.n_active_usages = max(self.n_active_usages, other.n_active_usages)
        self.n_idle_usages = min(self.n_idle_usages, other.n_idle_usages)
        self.n_idle_periods = min(self.n_idle_periods, other.n_idle_periods)
        self.summary = self.summary.merge_summary(other.summary, self.vector_sum)


@dataclass
class Sense:
    id: int
    pruned: Cluster  # what cannot move to another sense: seed examples, and the pruned clusters of older stores
    is_dormant: bool = False
    # The status that events have reported so far. These values are stored; "faded" occurs only in older stores.
    reported_status: Literal["minor", "present", "faded", "lost"] = "minor"
    # Ids of the senses that were far from this one while both were too large for that to be chance.
    distinct_from: list[int] = field(default_factory=list)
    absent_since: str | None = None  # the first period of `WordState.history` without a lost sense
    # The user's edits. An edited sense is never merged or evicted automatically.
    is_edited: bool = False
    name: str | None = None
    is_ignored: bool = False
    seed: Cluster | None = None  # the user's examples
    # A manually merged sense keeps its own centroid. Otherwise its usages would create a new sense.
    merged_into: int | None = None
    kind: Literal["sense", "name"] = "sense"
    is_lexicalized: bool = False  # a name that has become the word's ordinary meaning, whose `kind` is "sense"
    split_from: int | None = None
    trend: int = 0  # 1 if its share rose in the word's last alert, -1 if it fell


@dataclass
class Sample:
    """The sampled usages of one period, or of several pooled periods, ordered by period and then key."""

    periods: list[str] = field(default_factory=list)
    n: int = 0  # usages before sampling
    labels: IntArray = field(default_factory=lambda: np.zeros(0, np.int32))  # updated when clusters merge
    candidates: list[str] = field(default_factory=list)  # replacement words for these usages


@dataclass
class PeriodObservations:
    """The metadata that the statistical tests need for a period's first usages, one element per usage."""

    period: str
    keys: IntArray
    documents: IntArray  # hashes; 0 excludes the usage, for example as a near duplicate
    sources: IntArray  # hashes; 0 if unknown
    times: list[str]
    clusters: IntArray
    senses: IntArray
    frequency: float = 0  # the word's share of the period's tokens; 0 if unknown
    has_alerted: bool = False
    n_periods: int = 1  # this period, and the following ones that were dropped from the history

    @classmethod
    def from_members(
        cls, period: str, members: Sequence[Member], labels: IntArray, frequency: float = 0
    ) -> "PeriodObservations":
        usages = [member.usage for member in members]
        sources = [compute_hash(usage.source.encode()) if usage.source else 0 for usage in usages]
        return cls(
            period,
            keys=np.array([usage.key for usage in usages], np.int64),
            documents=np.array([member.document for member in members], np.int64),
            sources=np.array(sources, np.int64),
            times=[usage.time for usage in usages],
            clusters=labels,
            senses=labels,
            frequency=frequency,
        )

    def limit_usages(self, count: int) -> "PeriodObservations":
        """Return the first `count` usages."""
        columns = ("keys", "documents", "sources", "times", "clusters", "senses")
        return replace(self, **{name: getattr(self, name)[:count] for name in columns})


@dataclass
class FrequencyCounts:
    """The word's counts in a period, and the period's size."""

    period: str
    n_usages: int
    n_documents: int
    n_period_documents: int
    n_period_tokens: int


@dataclass
class WordState:
    clusters: list[Cluster] = field(default_factory=list)
    senses: list[Sense] = field(default_factory=list)
    next_cluster_id: int = 0
    next_sense_id: int = 0
    n_periods: int = 0
    # The last sample with at least `min_usages` usages, and the smaller periods since.
    reference: Sample = field(default_factory=Sample)
    pool: Sample = field(default_factory=Sample)
    # A sample of the older periods followed by the latest ones, and the periods that drift is measured from.
    history: list[PeriodObservations] = field(default_factory=list)
    baseline: list[PeriodObservations] = field(default_factory=list)
    frequency_history: list[FrequencyCounts] = field(default_factory=list)
    last_frequency_event: str | None = None
    has_changed: bool = False
    # Clusters that have aged out of APP. They still take part in the sense inventory.
    pruned_clusters: list[Cluster] = field(default_factory=list)
    is_migrated: bool = False  # false until the first update, and in a state of store format 1

    def list_all_clusters(self) -> list[Cluster]:
        return self.clusters + self.pruned_clusters

    def remap_clusters(self, mapping: dict[int, int]) -> None:
        """Apply `mapping` to every stored cluster label."""
        for sample in (self.reference, self.pool):
            sample.labels = remap_labels(sample.labels, mapping)
        for observations in (*self.history, *self.baseline):
            observations.clusters = remap_labels(observations.clusters, mapping)

    def get_manual_merges(self) -> dict[int, int]:
        """Map the id of each sense that the user merged to the id of its target."""
        return {sense.id: sense.merged_into for sense in self.senses if sense.merged_into is not None}

    def get_sense_ids_by_cluster(self) -> dict[int, int]:
        """Map cluster ids to sense ids, with manual merges applied."""
        merges = self.get_manual_merges()
        return {
            cluster.id: merges.get(cluster.sense, cluster.sense)
            for cluster in self.list_all_clusters()
            if cluster.sense is not None
        }

    def compute_inclusion_mask(self, sense_ids: IntArray) -> BoolArray:
        """Return a mask of the `sense_ids` that the user has not ignored."""
        is_included = np.ones(len(sense_ids), bool)
        for sense in self.senses:
            if sense.is_ignored:
                is_included &= sense_ids != sense.id
        return is_included

    def get_required_periods(self) -> set[str]:
        """Return the periods whose vectors a later update may read."""
        observed = {observations.period for observations in (*self.history, *self.baseline)}
        return observed | {*self.reference.periods, *self.pool.periods}

    def create_sense(self, vector: FloatArray) -> Sense:
        """Add a sense without clusters, for vectors of the shape and type of `vector`."""
        sense = Sense(self.next_sense_id, Cluster(-1, np.zeros_like(vector)))
        self.senses.append(sense)
        self.next_sense_id += 1
        return sense

    def sum_sense_vectors(self, sense: Sense) -> FloatArray:
        pruned, *confirmed = self.list_sense_clusters(sense)
        return sum((cluster.vector_sum for cluster in confirmed), pruned.vector_sum)

    def count_sense_usages(self, sense: Sense) -> int:
        return sum(cluster.count for cluster in self.list_sense_clusters(sense))

    def list_sense_clusters(self, sense: Sense) -> list[Cluster]:
        """Return `sense.pruned`, followed by the confirmed clusters of `sense`."""
        clusters = self.list_all_clusters()
        return [sense.pruned, *(cluster for cluster in clusters if cluster.is_confirmed and cluster.sense == sense.id)]


def remap_labels(labels: IntArray, mapping: dict[int, int]) -> IntArray:
    """Apply `mapping` once to each label, so that entries do not chain. Unmapped labels are unchanged."""
    old_labels = labels.tolist()
    return np.fromiter(map(mapping.get, old_labels, old_labels), np.int32, len(old_labels))
