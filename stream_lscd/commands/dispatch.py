"""Applying commands to a store, directly or from the command queue."""

import logging
from typing import Any

from stream_lscd.commands import dictionary, senses, substitutes, words
from stream_lscd.domain import commands
from stream_lscd.domain.errors import LscdError, StoreError
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.storage.command_queue import CommandQueue, CommandResult, QueuedCommand
from stream_lscd.storage.store import Store

_logger = logging.getLogger(__name__)


def apply_command(store: Store, command: commands.Command, device: str, listener: ProgressListener | None) -> Any:
    """Return the handler's result, a JSON value. The caller commits, or rolls back after an exception."""
    match command:
        case commands.NameSense() | commands.MergeSenses() | commands.IgnoreSense():
            senses.edit_sense(store, command)
        case commands.SeedSense():
            return senses.seed_sense(store, command, device)
        case commands.AddWords():
            return words.add_words(store, command, listener)
        case commands.RedoWords():
            return words.redo_words(store, command, listener)
        case commands.RetireWords():
            words.retire_words(store, command)
        case commands.AddDictionary():
            return dictionary.add_dictionary(store, command, device)
        case commands.TrainProbes():
            # Imported here, because it imports torch.
            from stream_lscd.commands.probes import add_probes

            return add_probes(store, command, device, listener)
        case commands.GenerateSubstitutes():
            substitutes.add_substitutes(store, command, device, listener)
    return None


class CommandConsumer:
    """Applies queued commands to `store` in order, each at most once.

    Use it between periods only: an update in progress holds the old word state and would overwrite an edit.
    """

    def __init__(self, store: Store, device: str, listener: ProgressListener | None) -> None:
        self._store, self._device, self._listener = store, device, listener
        self._queue = CommandQueue(store.directory, store.metadata.store_id)

    def has_pending_commands(self) -> bool:
        try:
            return self._queue.get_next_command() is not None
        except StoreError:
            # An unusable queue must not stop a run. The callers get the same error and report it.
            return False

    def apply_pending_commands(self) -> None:
        self._store.commit_transaction()
        try:
            # The previous writer may have been killed after its commit and before it delivered the result.
            if last_command := self._store.metadata.last_command:
                self._queue.put_result(last_command["id"], CommandResult(last_command["result"]))
            while queued := self._queue.get_next_command():
                self._queue.put_result(queued.id, self._apply_command(queued))
        except StoreError as error:
            _logger.warning("%s", error)

    def _apply_command(self, queued: QueuedCommand) -> CommandResult:
        store = self._store
        try:
            value = apply_command(store, queued.decode_command(), self._device, self._listener)
            if not self._queue.has_command(queued.id):
                raise LscdError("The caller has withdrawn the command.")
            store.metadata.last_command = {"id": queued.id, "result": value}
            store.commit_transaction()
        except Exception as error:
            store.rollback_transaction()
            if isinstance(error, LscdError):
                return CommandResult(str(error), type(error).__name__)
            _logger.exception("The queued command %s failed.", queued.payload)
            return CommandResult(f"The command failed in the store's writer: {error!r}", "LscdError")
        return CommandResult(value)
