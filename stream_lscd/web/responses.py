"""Build responses from one snapshot of the store, with ETags and an LRU cache of their bodies."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from threading import Lock

from fastapi import HTTPException, Request, Response
from xxhash import xxh3_64_hexdigest

from stream_lscd.storage.store import Store, open_reader

type Renderer = Callable[[Store], str | bytes]

_MAX_CACHE_BYTES, _MAX_CACHE_ENTRIES = 32 << 20, 300


class StoreMismatchError(HTTPException):
    """The client's cursor or store id is from another store, for example from before a rebuild."""

    def __init__(self, store_id: str) -> None:
        detail = (
            f"`after` or `store` does not belong to the current store, {store_id}. "
            "Discard the rows that you have fetched, and start again without both parameters."
        )
        super().__init__(409, detail, {"X-Store": store_id})


class ResponseCache:
    """Entries are valid until a period is published or the store is edited.

    `is_volatile` marks content that also changes in between. Such an entry expires within a second.
    """

    def __init__(self, state_directory: Path) -> None:
        self.state_directory = state_directory
        self._entries: OrderedDict[Hashable, tuple[Hashable, bytes]] = OrderedDict()  # (store version, body)
        self._lock = Lock()

    def build_response(
        self, request: Request, render: Renderer, media_type: str = "application/json", is_volatile: bool = False
    ) -> Response:
        """Respond with the body that `render` returns, or with 304 if the client has it already."""
        with open_reader(self.state_directory) as store:
            store_id = validate_store_id(request, store)
            body = self.get_or_render(store, str(request.url), render, is_volatile)
        headers = {"ETag": f'"{xxh3_64_hexdigest(body)}"', "Cache-Control": "no-cache", "X-Store": store_id}
        if headers["ETag"] in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, media_type=media_type, headers=headers)

    def get_or_render(self, store: Store, key: Hashable, render: Renderer, is_volatile: bool = False) -> bytes:
        current_second = int(time.time()) if is_volatile else None
        version = (store.metadata.store_id, store.metadata.edit_count, store.scores.get_last_seq(), current_second)
        with self._lock:
            cached_version, body = self._entries.get(key, (None, b""))
            if cached_version == version:
                self._entries.move_to_end(key)
                return body
        content = render(store)
        body = content.encode(errors="replace") if isinstance(content, str) else content
        with self._lock:
            self._entries[key] = version, body
            self._entries.move_to_end(key)
            byte_count = sum(len(cached_body) for _, cached_body in self._entries.values())
            while byte_count > _MAX_CACHE_BYTES or len(self._entries) > _MAX_CACHE_ENTRIES:
                _, (_, evicted_body) = self._entries.popitem(last=False)
                byte_count -= len(evicted_body)
        return body


def validate_store_id(request: Request, store: Store) -> str:
    """Return the id of `store`. Raise StoreMismatchError if the query parameter `store` names another."""
    store_id = store.metadata.store_id
    if request.query_params.get("store", "") not in (store_id, ""):
        raise StoreMismatchError(store_id)
    return store_id
