"""Model outputs: the `vectors`, `inherited` and `rehearsed` tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from stream_lscd.storage.repository import MAX_INTEGER, Repository, decode_blob, encode_blob

if TYPE_CHECKING:
    from stream_lscd.domain.arrays import FloatArray

_WHERE_SAMPLE = "WHERE word = ? AND period = ? AND precision = ?"


class VectorChunk(NamedTuple):
    rank: str
    period: str
    word: str
    offset: int  # of the first vector, in the usages' key order
    vectors: FloatArray


class VectorRepository(Repository):
    """The vectors of a sample are stored in chunks, each under the offset of its first usage."""

    def get_vectors(self, word: str, period: str, precision: str, limit: int | None = None) -> FloatArray:
        """Return the first `limit` vectors of a sample, or all of them for None."""
        import numpy as np

        query = f"SELECT data FROM vectors {_WHERE_SAMPLE} AND first < ? ORDER BY first"
        chunks = self._fetch_column(query, word, period, precision, limit or MAX_INTEGER)
        return np.concatenate(list(map(decode_blob, chunks)))[:limit]

    def get_chunk_offsets(self, word: str, period: str, precision: str) -> set[int]:
        return set(self._fetch_column(f"SELECT first FROM vectors {_WHERE_SAMPLE}", word, period, precision))

    def put_chunk(self, word: str, period: str, precision: str, offset: int, vectors: FloatArray) -> None:
        statement = "INSERT INTO vectors VALUES (?, ?, ?, ?, ?)"
        self._execute(statement, period, word, precision, offset, encode_blob(vectors))

    def iterate_published_chunks(self, word: str | None) -> Iterator[VectorChunk]:
        """Yield the chunks of the published samples of `word`, or of all words for None, in time order."""
        condition, parameters = ("1", []) if word is None else ("vectors.word = ?", [word])
        # CROSS JOIN fixes the join order, so that the blobs need no sorting.
        query = (
            "SELECT rank, name, vectors.word, first, data FROM periods "
            "CROSS JOIN vectors ON vectors.period = name CROSS JOIN samples USING (word, period, precision) "
            f"WHERE {condition} ORDER BY rank"
        )
        for rank, period, chunk_word, offset, data in self._execute(query, *parameters):
            yield VectorChunk(rank, period, chunk_word, offset, decode_blob(data))

    def get_inherited_vectors(
        self, word: str, period: str, precision: str, min_key: int, max_key: int
    ) -> dict[int, FloatArray]:
        """Return the vectors that a rebuild copied, by usage key from `min_key` to `max_key` inclusive."""
        query = f"SELECT key, data FROM inherited {_WHERE_SAMPLE} AND key BETWEEN ? AND ?"
        rows = self._execute(query, word, period, precision, min_key, max_key)
        return {key: decode_blob(data) for key, data in rows}

    def add_inherited_vectors(self, word: str, precision: str, vectors: Iterable[tuple[str, int, FloatArray]]) -> None:
        """`vectors` has (period name, usage key, vector)."""
        rows = ((period, word, precision, key, encode_blob(vector)) for period, key, vector in vectors)
        self._execute_many("INSERT OR IGNORE INTO inherited VALUES (?, ?, ?, ?, ?)", rows)


class InferenceCacheRepository(Repository):
    """Serialized model results of unpublished periods, by a hash of their inputs."""

    def get_results(self, word: str, period: str) -> dict[int, bytes]:
        return dict(self._execute("SELECT key, data FROM rehearsed WHERE period = ? AND word = ?", period, word))

    def put_result(self, word: str, period: str, key: int, result: bytes) -> None:
        self._execute("INSERT OR IGNORE INTO rehearsed VALUES (?, ?, ?, ?)", period, word, key, result)

    def retain_results(self, word: str, period: str, keys: Iterable[int]) -> None:
        """Delete the results of `word` in `period` whose key is not in `keys`."""
        is_unlisted = "key NOT IN (SELECT value FROM json_each(?))"
        statement = f"DELETE FROM rehearsed WHERE period = ? AND word = ? AND {is_unlisted}"
        self._execute(statement, period, word, json.dumps(list(keys)))
