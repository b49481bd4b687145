"""The executor interface that threads, processes and Ray actors share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from queue import PriorityQueue
from typing import Any, Self

# A task receives its worker's context, such as the loaded models, and never accesses the store.
type Task[Context, Result] = Callable[[Context], Result]

_PENDING_TASKS_PER_THREAD = 4


class TaskExecutor[Context]:
    """Calls `run_task` on `thread_count` threads. `run_task` runs a task locally or on a remote worker."""

    def __init__(
        self,
        run_task: Callable[[Task[Context, Any]], Any],
        thread_count: int,
        initializer: Callable[[], object] | None = None,
    ) -> None:
        self._run_task, self.thread_count = run_task, thread_count
        self._pool = ThreadPoolExecutor(thread_count, initializer=initializer)
        self._queue: PriorityQueue[tuple[bool, int, Task[Context, Any], Future[Any]]] = PriorityQueue()
        self._sequence_numbers = count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        # After an error or an interrupt, running tasks are not awaited.
        self._pool.shutdown(wait=error_type is None, cancel_futures=True)

    def submit_task[Result](self, task: Task[Context, Result], is_urgent: bool = False) -> Future[Result]:
        """Queue `task`. Tasks start in submission order, the urgent ones before all others."""
        future: Future[Result] = Future()
        self._queue.put((not is_urgent, next(self._sequence_numbers), task, future))
        self._pool.submit(self._run_next_task)
        return future

    def run_tasks[Key, Result](
        self, tasks: Iterable[tuple[Key, Task[Context, Result]]], is_urgent: bool = False
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each key with its task's result, in input order, reading `tasks` a bounded distance ahead."""
        pending: deque[tuple[Key, Future[Result]]] = deque()
        try:
            for key, task in tasks:
                pending.append((key, self.submit_task(task, is_urgent)))
                while pending and (
                    len(pending) > _PENDING_TASKS_PER_THREAD * self.thread_count or pending[0][1].done()
                ):
                    key, future = pending.popleft()
                    yield key, future.result()
            for key, future in pending:
                yield key, future.result()
        finally:
            for _, future in pending:
                future.cancel()

    def _run_next_task(self) -> None:
        *_, task, future = self._queue.get_nowait()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(self._run_task(task))
            except BaseException as error:
                future.set_exception(error)
