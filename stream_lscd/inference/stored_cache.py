"""The inference cache that closes, resumed closes and previews share."""

from typing import Any

from stream_lscd.inference.requests import EmbeddingRequest, Request
from stream_lscd.storage.serialization import pack_record, unpack_record
from stream_lscd.storage.store import Store


class StoredInferenceCache:
    """The results for one word in one period, which are evicted when that period is published.

    A key is a hash of a whole request, so on CPU a cached result equals the one that the model would compute.
    Embeddings are cached only with `caches_embeddings`: a close stores them as vector chunks instead.
    """

    def __init__(self, store: Store, word: str, period: str, precision: str, caches_embeddings: bool) -> None:
        self._repository, self._owner = store.inference_cache, (word, period)
        self._precision, self._caches_embeddings = precision, caches_embeddings
        self._results = self._repository.get_results(word, period)
        self._used_keys: set[int] = set()

    def get_result(self, request: Request[Any]) -> Any | None:
        if not self._results or (key := request.compute_cache_key(self._precision)) not in self._results:
            return None
        self._used_keys.add(key)
        return unpack_record(self._results[key])

    def put_result(self, request: Request[Any], result: Any) -> None:
        if self._caches_embeddings or not isinstance(request, EmbeddingRequest):
            self._used_keys.add(key := request.compute_cache_key(self._precision))
            self._repository.put_result(*self._owner, key, pack_record(result))

    def evict_unused_results(self) -> None:
        self._repository.retain_results(*self._owner, self._used_keys)
