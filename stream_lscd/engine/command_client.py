"""Running a command to completion: in this process if the writer lock is free, else through the queue."""

import logging
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from stream_lscd.commands.dispatch import CommandConsumer, apply_command
from stream_lscd.domain import errors
from stream_lscd.domain.commands import Backfill, Command
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.engine.run import start_period_processor
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.storage.command_queue import CommandQueue
from stream_lscd.storage.connection import StoreLockedError
from stream_lscd.storage.store import Store, open_reader, open_writer

_POLL_INTERVAL_SECONDS, _WAIT_WARNING_SECONDS = 0.1, 5
_logger = logging.getLogger(__name__)


def execute_command(
    directory: Path, command: Command, device: str, cluster: RayCluster | None, listener: ProgressListener | None
) -> Any:
    """Return the result of `command` once it is committed and the backfills that it schedules are scored."""
    schedules_backfills = isinstance(command, Backfill)

    def score_backfills(store: Store) -> None:
        if schedules_backfills and (periods := store.periods.list_pending_periods()):
            with start_period_processor(store, device, cluster, listener) as processor:
                deque(processor.close_periods(periods, listener), maxlen=0)

    with open_reader(directory) as store:
        store_id = store.metadata.store_id
    with suppress(StoreLockedError), open_writer(directory) as store:
        value = apply_command(store, command, device, listener)
        # After this commit a kill loses nothing: any later run scores the backfills.
        store.commit_transaction()
        score_backfills(store)
        return value

    queue, warning_time = CommandQueue(directory, store_id), time.monotonic() + _WAIT_WARNING_SECONDS
    command_id = queue.enqueue_command(command)
    try:
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            result = queue.poll_result(command_id)
            if result and result.error_type:
                raise getattr(errors, result.error_type, errors.LscdError)(result.value)
            with open_reader(directory) as store:
                if store.metadata.store_id != store_id:
                    raise errors.StoreError(f"The store in {directory} was replaced during this command.")
                if result and not (schedules_backfills and store.words.has_backfills()):
                    return result.value
            with suppress(StoreLockedError), open_writer(directory) as store:
                # Opening a large store can outlast the lease.
                queue.poll_result(command_id)
                CommandConsumer(store, device, listener).apply_pending_commands()
                if result:
                    score_backfills(store)
            if time.monotonic() > warning_time:
                _logger.warning("Waiting for the run that is writing to %s to finish this command.", directory)
                warning_time = float("inf")
    finally:
        # This withdraws the command of an interrupted caller, unless the writer has committed it.
        queue.delete_command(command_id)
