"""An executor whose threads share one context. Importing this module loads torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from stream_lscd.executors.executor import TaskExecutor


@contextmanager
def open_thread_executor[Context](context: Context, thread_count: int | None = None) -> Iterator[TaskExecutor[Context]]:
    """Start `thread_count` single-core threads, by default one per core.

    This is faster than splitting each operation across cores, and rounding is independent of the core count.
    """
    core_count = torch.get_num_threads()
    try:
        with (
            threadpool_limits(1, "blas"),
            TaskExecutor[Context](
                lambda task: task(context), thread_count or core_count, _limit_torch_threads
            ) as executor,
        ):
            yield executor
    finally:
        torch.set_num_threads(core_count)


def limit_process_threads() -> None:
    """Restrict torch and BLAS to one core, for a worker that is a process of its own."""
    _limit_torch_threads()
    threadpool_limits(1, "blas")


def _limit_torch_threads() -> None:
    # A thread's first torch call initializes it from the global thread count, which would undo the limit.
    torch.get_num_threads()
    torch.set_num_threads(1)
