"""Clustering results: each word's state, the labels of its samples, and its published clusters and senses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_lscd.domain.rows import Row
from stream_lscd.storage.metadata import MetadataRepository
from stream_lscd.storage.repository import Repository, decode_blob, encode_blob

if TYPE_CHECKING:
    from stream_lscd.domain.arrays import IntArray
    from stream_lscd.domain.word_state import WordState

_FROM_SCORED_SAMPLES = "FROM samples JOIN scores USING (word, period) WHERE word = ?1"


class SampleLabels(NamedTuple):
    period: str
    precision: str | None  # of the sample's vectors; None once they are deleted
    labels: IntArray  # a cluster id per usage, in key order


class StoredCluster(NamedTuple):
    merged_into: int | None
    sense_id: int


class StoredSense(NamedTuple):
    merged_into: int | None
    is_dormant: bool
    description: Row


class ResolvedCluster(NamedTuple):
    """Both ids are None for a trimmed cluster."""

    cluster_id: int | None
    sense_id: int | None


class MergeResolver:
    """Maps the cluster ids of one word to the clusters and senses that they belong to after all merges."""

    def __init__(self, clusters: Mapping[int, StoredCluster], senses: Mapping[int, StoredSense]) -> None:
        self._clusters, self.senses = clusters, senses
        self.ignored_sense_ids = {sense_id for sense_id, sense in senses.items() if sense.description.get("is_ignored")}

    def resolve_cluster(self, cluster_id: int) -> ResolvedCluster:
        while (cluster := self._clusters.get(cluster_id)) and cluster.merged_into is not None:
            cluster_id = cluster.merged_into
        if cluster is None:
            return ResolvedCluster(None, None)
        sense_id = cluster.sense_id
        while (merged_into := self.senses[sense_id].merged_into) is not None:
            sense_id = merged_into
        return ResolvedCluster(cluster_id, sense_id)

    def is_ignored(self, cluster_id: int) -> bool:
        return bool(self.ignored_sense_ids) and self.resolve_cluster(cluster_id).sense_id in self.ignored_sense_ids

    def find_included_indices(self, cluster_ids: Iterable[int]) -> list[int]:
        """Return the indices of the `cluster_ids` whose sense is not in `ignored_sense_ids`."""
        return [index for index, cluster_id in enumerate(cluster_ids) if not self.is_ignored(cluster_id)]


class SenseRepository(Repository):
    def load_resolver(self, word: str) -> MergeResolver:
        rows = self._execute("SELECT cluster, merged_into, sense FROM clusters WHERE word = ?", word)
        clusters = {cluster_id: StoredCluster(merged_into, sense_id) for cluster_id, merged_into, sense_id in rows}
        query = "SELECT sense, merged_into, is_dormant, description FROM senses WHERE word = ? ORDER BY sense"
        senses = {
            sense_id: StoredSense(merged_into, bool(is_dormant), json.loads(description))
            for sense_id, merged_into, is_dormant, description in self._execute(query, word)
        }
        return MergeResolver(clusters, senses)

    def put_inventory(self, word: str, clusters: Iterable[Sequence[Any]], senses: Iterable[Sequence[Any]]) -> None:
        """Upsert `clusters` as (id, merged_into, sense id), and `senses` as (id, *StoredSense)."""
        self._execute_many("REPLACE INTO clusters VALUES (?, ?, ?, ?)", ((word, *row) for row in clusters))
        rows = ((word, *columns, json.dumps(description)) for *columns, description in senses)
        self._execute_many("REPLACE INTO senses VALUES (?, ?, ?, ?, ?)", rows)


class LabelRepository(Repository):
    def get_labels(self, word: str, period: str) -> SampleLabels | None:
        """Return None if `word` has no published sample in `period`."""
        query = "SELECT precision, labels FROM samples WHERE word = ? AND period = ?"
        row = self._execute(query, word, period).fetchone()
        return SampleLabels(period, row[0], decode_blob(row[1])) if row else None

    def iterate_labels(self, word: str) -> Iterator[SampleLabels]:
        """Yield every published sample of `word`, oldest first."""
        rows = self._execute(f"SELECT period, precision, labels {_FROM_SCORED_SAMPLES} ORDER BY seq", word)
        for period, precision, labels in rows.fetchall():
            yield SampleLabels(period, precision, decode_blob(labels))

    def list_cluster_counts(self, word: str) -> list[tuple[str, dict[int, int], float | None]]:
        """Return (period, usage count by cluster id, frequency per million) for each sample, oldest first."""
        query = f"SELECT period, counts, json_extract(row, '$.per_million') {_FROM_SCORED_SAMPLES} ORDER BY seq"
        rows = self._execute(query, word)
        return [(period, dict(json.loads(counts)), per_million) for period, counts, per_million in rows]

    def find_polysemy_sample(self, word: str, period: str | None) -> tuple[SampleLabels, float] | None:
        """Return the latest sample with vectors and a polysemy score, in `period` if given, and the score."""
        query = (
            f"SELECT period, precision, labels, json_extract(row, '$.polysemy') AS score {_FROM_SCORED_SAMPLES} "
            "AND score AND precision NOTNULL AND (?2 IS NULL OR period = ?2) ORDER BY seq DESC"
        )
        if row := self._execute(query, word, period).fetchone():
            sample_period, precision, labels, score = row
            return SampleLabels(sample_period, precision, decode_blob(labels)), score
        return None

    def put_labels(self, word: str, period: str, precision: str, labels: IntArray) -> None:
        counts = json.dumps(sorted(Counter(labels.tolist()).items()))
        statement = "INSERT INTO samples VALUES (?, ?, ?, ?, ?)"
        self._execute(statement, word, period, precision, counts, encode_blob(labels))


class WordStateRepository(Repository):
    """A staged update is a word's serialized next state and result, for its oldest pending period."""

    def get_state(self, word: str) -> WordState:
        """Return an empty state if `word` has none yet."""
        from stream_lscd.domain.word_state import WordState

        data = self._fetch_value("SELECT data FROM memories WHERE word = ?", word)
        return decode_blob(data) if data else WordState()

    def put_edited_state(self, word: str, state: WordState) -> None:
        """Replace the state between periods, and invalidate what was computed from the old one."""
        self._execute("REPLACE INTO memories VALUES (?, ?)", word, encode_blob(state))
        self._execute("DELETE FROM work WHERE word = ?", word)
        self._execute("DELETE FROM previews WHERE word = ?", word)
        MetadataRepository(self._connection).increment_edit_count()

    def has_staged_update(self, word: str) -> bool:
        return bool(self._fetch_value("SELECT 1 FROM work WHERE word = ? AND name = 'outcome'", word))

    def put_staged_update(self, word: str, state: bytes, result: bytes) -> None:
        self._execute("INSERT INTO work VALUES (?1, 'memory', ?2), (?1, 'outcome', ?3)", word, state, result)

    def get_staged_state(self, word: str) -> WordState:
        query = "SELECT data FROM work WHERE word = ? AND name = 'memory'"
        state: WordState = decode_blob(self._fetch_value(query, word))
        return state

    def replace_staged_state(self, word: str, state: WordState) -> None:
        self._execute("UPDATE work SET data = ? WHERE word = ? AND name = 'memory'", encode_blob(state), word)

    def get_staged_result(self, word: str) -> bytes:
        result: bytes = self._fetch_value("SELECT data FROM work WHERE word = ? AND name = 'outcome'", word)
        return result
