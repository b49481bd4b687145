"""The scheduler: it collects requests across words and periods into tasks, and returns results in order."""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.errors import WorkerError
from stream_lscd.domain.usage import Usage
from stream_lscd.executors.executor import TaskExecutor
from stream_lscd.inference.requests import EmbeddingRequest, Request
from stream_lscd.models.devices import DEVICE_PROFILES, report_gpu_memory_errors
from stream_lscd.models.specs import ModelCapabilities


class InferenceCache(Protocol):
    """Accessed only on the thread that iterates over the scheduler."""

    def get_result(self, request: Request[Any]) -> Any | None: ...

    def put_result(self, request: Request[Any], result: Any) -> None: ...


class RequestGroup[Key](NamedTuple):
    """Requests whose results the caller needs together, such as those of one word in one period."""

    key: Key
    requests: Sequence[Request[Any]]
    cache: InferenceCache | None = None
    retained_usage_count: int = 0  # usages that `key` keeps in memory, which count against the window


@dataclass
class _Batch:
    """Requests with one batch key. They become one task when their cost suffices or a result is needed."""

    requests: list[Request[Any]] = field(default_factory=list)
    cost: int = 0
    future: Future[tuple[str, list[Any]]] | None = None


class _Slot(NamedTuple):
    """Where a request's result is: in `batch` at `index`, or else in `cached_result`."""

    batch: _Batch | None
    index_in_batch: int = 0
    cached_result: Any = None


class InferenceScheduler:
    """Runs requests on `executor`, whose context is the loaded models. `on_result` follows each result."""

    def __init__(self, executor: TaskExecutor[Any], on_result: Callable[[], object] | None = None) -> None:
        self.executor, self._on_result = executor, on_result
        self.capabilities: ModelCapabilities = executor.submit_task(attrgetter("capabilities")).result()
        self.profile = DEVICE_PROFILES[self.capabilities.device_type]
        self._window_size = self.profile.window_tasks * executor.thread_count * self.profile.task_cost

    def run_requests[Key, Result](
        self, requests: Iterable[tuple[Key, Request[Result]]]
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each key with its request's result, in input order."""
        for key, results in self.run_groups(RequestGroup(key, [request]) for key, request in requests):
            yield key, next(results)

    def embed_usages(self, usages: Sequence[Usage]) -> FloatArray:
        """Embed any number of usages, in chunks."""
        requests = map(EmbeddingRequest, batched(usages, self.profile.chunk_size))
        return np.concatenate([vectors for _, vectors in self.run_requests(enumerate(requests))])

    def run_groups[Key](self, groups: Iterable[RequestGroup[Key]]) -> Generator[tuple[Key, Iterator[Any]]]:
        """Yield each group's key with an iterator over its results, in input order.

        `groups` is read a bounded distance ahead, and may itself consume another call of this method.
        """
        open_batches: dict[Hashable, _Batch] = {}
        window: deque[tuple[RequestGroup[Key], list[_Slot], int]] = deque()
        window_size = 0

        def pop_group() -> tuple[Key, Iterator[Any]]:
            nonlocal window_size
            group, slots, size = window.popleft()
            window_size -= size
            return group.key, map(partial(self._wait_for_result, group.cache), group.requests, slots)

        try:
            for group in groups:
                slots = [self._enqueue_request(request, group.cache, open_batches) for request in group.requests]
                size = 1 + max(group.retained_usage_count, sum(request.cost for request in group.requests))
                window.append((group, slots, size))
                window_size += size
                # At most one finished group leaves per new group, so that the window keeps the workers busy.
                if all(map(_is_finished, window[0][1])):
                    yield pop_group()
                while window_size > self._window_size and len(window) > 2:
                    yield pop_group()
            for batch in open_batches.values():
                self._submit_batch(batch)
            while window:
                yield pop_group()
        finally:
            for _, slots, _ in window:
                for slot in slots:
                    if slot.batch and slot.batch.future:
                        slot.batch.future.cancel()

    def _enqueue_request(
        self, request: Request[Any], cache: InferenceCache | None, open_batches: dict[Hashable, _Batch]
    ) -> _Slot:
        if cache and (result := cache.get_result(request)) is not None:
            return _Slot(None, cached_result=result)
        batch = open_batches.get(request.batch_key)
        if batch is None or batch.future:
            batch = open_batches[request.batch_key] = _Batch()
        batch.requests.append(request)
        batch.cost += request.cost
        if batch.cost >= self.profile.task_cost:
            self._submit_batch(batch)
        return _Slot(batch, len(batch.requests) - 1)

    def _submit_batch(self, batch: _Batch) -> Future[tuple[str, list[Any]]]:
        if batch.future is None:
            batch.future = self.executor.submit_task(partial(_run_batch, batch.requests, self.profile.merges_requests))
        return batch.future

    def _wait_for_result(self, cache: InferenceCache | None, request: Request[Any], slot: _Slot) -> Any:
        if slot.batch is None:
            return slot.cached_result
        precision, results = self._submit_batch(slot.batch).result()
        if precision != self.capabilities.precision:
            raise WorkerError(
                f"Workers compute in both {self.capabilities.precision} and {precision}, and one run "
                "uses one precision. Use identical machines, or build a store with --precision fp32."
            )
        if cache:
            cache.put_result(request, results[slot.index_in_batch])
        if self._on_result:
            self._on_result()
        return results[slot.index_in_batch]


def _is_finished(slot: _Slot) -> bool:
    return slot.batch is None or (slot.batch.future is not None and slot.batch.future.done())


def _run_batch(requests: Sequence[Request[Any]], merges_requests: bool, models: Any) -> tuple[str, list[Any]]:
    """Run on a worker. Return its precision and the result of each request."""
    run = requests[0].run_batch if merges_requests else requests[0].run_isolated
    with report_gpu_memory_errors():
        results = run(models, requests)
    return models.capabilities.precision, results
