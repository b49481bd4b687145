"""An executor on local processes, for tasks that the GIL would confine to one core."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Thread
from typing import Any

import loky

from stream_lscd.domain.errors import LscdError, WorkerError
from stream_lscd.executors.executor import Task, TaskExecutor

# Set in each worker process.
_get_context: Callable[[], Any]


def count_available_processes() -> int:
    """Return the number of usable cores, container limits included, or 0 if child processes are forbidden."""
    return 0 if multiprocessing.current_process().daemon else int(loky.cpu_count())


@contextmanager
def open_process_executor[Context](
    create_context: Callable[[], Context], process_count: int
) -> Iterator[TaskExecutor[Context]]:
    """Start `process_count` workers, each of which calls `create_context` once."""
    # Unlike the standard pool, loky neither forks a threaded process nor re-imports the user's script.
    pool = loky.ProcessPoolExecutor(process_count, initializer=_start_worker, initargs=(create_context, os.getpid()))

    def run_task(task: Task[Context, Any]) -> Any:
        try:
            return pool.submit(_run_in_worker, task).result()
        except loky.BrokenProcessPool as error:
            raise WorkerError(
                "A worker process was killed, possibly because memory ran out. Run again to resume."
            ) from error

    try:
        # The first submission spawns the workers, so that they start while the caller prepares tasks.
        pool.submit(int)
        with TaskExecutor[Context](run_task, 2 * process_count) as executor:
            yield executor
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(create_context: Callable[[], Any], parent_pid: int) -> None:
    global _get_context

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(0)

    # SIGINT reaches the whole process group, and only the parent handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()
    _get_context = cache(create_context)
    # An error here would break the pool. The first task repeats the call and reports it.
    with suppress(LscdError):
        _get_context()


def _run_in_worker(task: Task[Any, Any]) -> Any:
    return task(_get_context())
