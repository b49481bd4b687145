"""Ingesting files and pipes to their ends. A run that is refused leaves the store unchanged."""

import os
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from stream_lscd.domain.errors import LscdError, SourceError, WorkerError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.settings import RunOptions
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.ingestion.batches import RecordBatch, extract_in_workers, read_batches
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.sources.addresses import is_source_url
from stream_lscd.sources.files import STREAM_NAME, FilePosition, FiniteSource
from stream_lscd.sources.opening import open_finite_sources
from stream_lscd.storage.store import Store

_COMMIT_SECONDS = 5
# Feeds list articles hours after their timestamps, and a date without a time spans a day.
_DEFAULT_LIVE_LATENESS = "1d"


class FiniteSourceIngestor:
    def __init__(self, store: Store, ingestor: RecordIngestor, cluster: RayCluster | None) -> None:
        self._store, self._ingestor, self._cluster = store, ingestor, cluster
        self._read_options = ingestor.batch_parser.record_parser.read_options
        self._commit_time, self._has_committed = time.monotonic(), False
        self._last_readable_line = 0  # of the current source
        self.unchanged_source_count = 0

    def ingest_sources(
        self, sources: list[FiniteSource], live_names: list[str], options: RunOptions, listener: ProgressListener | None
    ) -> None:
        """Ingest and commit the sources that an earlier run did not finish, then `sources`, but not `live_names`."""
        store, metadata = self._store, self._store.metadata
        run_options = {
            "read_option_values": asdict(self._read_options),
            "lateness": options.lateness or metadata.lateness or (_DEFAULT_LIVE_LATENESS if live_names else None),
            "keep_documents": options.keep_documents or metadata.keep_documents,
            "keep_vectors": metadata.keep_vectors if options.keep_vectors is None else options.keep_vectors,
        }
        if options.skip_unfinished:
            metadata.unfinished_sources = []
        sources = [*self._reopen_unfinished_sources({*live_names, *(source.name for source in sources)}), *sources]
        # These are committed first, so that no period is sealed until some run has finished every source.
        old_unfinished, old_run_options = metadata.unfinished_sources, metadata.get_values(run_options)
        unfinished_live_names = [name for name in old_unfinished if name in live_names]
        metadata.unfinished_sources = [source.name for source in sources] + unfinished_live_names
        metadata.put_values(run_options)
        store.commit_transaction()
        try:
            self._ingest_batches(sources, listener)
            if sources:
                self._validate_input(options.allow_late)
        except LscdError as error:
            store.rollback_transaction()
            if not self._has_committed and not old_unfinished:
                metadata.put_values(old_run_options | {"unfinished_sources": []})
                store.commit_transaction()
            elif not isinstance(error, WorkerError):
                advice = "Fix it and run again, or skip the unread records with --skip-unfinished."
                raise SourceError(f"{error}\n{advice}") from error
            raise
        metadata.unfinished_sources = unfinished_live_names
        store.commit_transaction()

    def _reopen_unfinished_sources(self, excluded_names: Collection[str]) -> list[FiniteSource]:
        sources: list[FiniteSource] = []
        for name in self._store.metadata.unfinished_sources:
            if name in excluded_names:
                continue
            if name != STREAM_NAME and os.path.exists(name):
                sources += open_finite_sources(Path(name))
            elif name == STREAM_NAME or is_source_url(name) or not self._get_position(name).is_finished:
                raise _create_unfinished_error(name)
        return [source for source in sources if source.name not in excluded_names]

    def _get_position(self, name: str) -> FilePosition:
        return FilePosition(*self._store.sources.get_position(name) or ())

    def _estimate_unread_bytes(self, source: FiniteSource) -> int:
        position = self._get_position(source.name)
        return source.size - (position.size if position.is_finished and position.size <= source.size else 0)

    def _ingest_batches(self, sources: Sequence[FiniteSource], listener: ProgressListener | None) -> None:
        ingestor, progress = self._ingestor, ProgressReporter(sum(source.size for source in sources), listener)
        unread_bytes = sum(map(self._estimate_unread_bytes, sources))
        ingestor.batch_parser.date_order_resolver.file_names = dict.fromkeys(source.name for source in sources)
        batches = extract_in_workers(self._read_sources(sources, progress), unread_bytes, ingestor, self._cluster)
        with closing(batches):
            for batch in batches:
                self._ingest_batch(batch)
                self._commit_if_safe()
                progress.report_work(f"Reading: {ingestor.outcome_counts.total():,} records", batch.byte_count)

    def _read_sources(self, sources: Sequence[FiniteSource], progress: ProgressReporter) -> Iterator[RecordBatch]:
        """This generator runs ahead of the commits, so it must not write to the store."""
        opened_names: set[str] = set()
        for source in sources:
            start, is_append = source.find_resume_position(self._get_position(source.name), self._read_options)
            if start.is_finished or (source.name in opened_names and source.name != STREAM_NAME):
                self.unchanged_source_count += 1
                progress.skip_work(source.size)
                continue
            opened_names.add(source.name)
            yield from read_batches(source, start, is_append, self._read_options)

    def _ingest_batch(self, batch: RecordBatch) -> None:
        """The source's position is written in the same transaction as the usages."""
        name, start, metadata = batch.source.name, batch.start, self._store.metadata
        if batch.is_first:
            self._last_readable_line = start.line
            if batch.is_append:
                # Reading resumes at the last readable record, since later ones may have been incomplete.
                self._ingestor.discard_rejects(name, start.line)
            elif self._get_position(name).digest:
                metadata.overwritten_sources = sorted({*metadata.overwritten_sources, name})
        if batch.records:
            result = self._ingestor.ingest_records(name, batch.records, start.line, batch.extracted)
            self._last_readable_line = int(result.last_readable_location or self._last_readable_line)
        position = start._replace(line=self._last_readable_line, is_finished=batch.is_last)
        self._store.sources.put_position(name, position)

    def _commit_if_safe(self) -> None:
        """A run that `_validate_input` may still refuse has to remain one transaction."""
        ingestor = self._ingestor
        if (
            time.monotonic() - self._commit_time > _COMMIT_SECONDS
            and ingestor.has_readable_record
            and not ingestor.last_sealed_rank
            and not ingestor.find_options_error()
        ):
            self._store.commit_transaction()
            self._commit_time, self._has_committed = time.monotonic(), True

    def _validate_input(self, allow_late: bool) -> None:
        ingestor = self._ingestor
        if not ingestor.has_readable_record and ingestor.outcome_counts["rejected"]:
            raise ingestor.create_unreadable_error(ingestor.outcome_counts["rejected"])
        if error := ingestor.find_options_error():
            raise error
        if not ingestor.has_readable_record and not self.unchanged_source_count:
            raise SourceError("The input holds no records.")
        if ingestor.exceeds_late_limit() and not allow_late:
            raise self._create_late_error()

    def _create_late_error(self) -> SourceError:
        positions, directory = self._store.sources.get_positions(), self._store.directory
        names = dict.fromkeys(name.partition("#")[0] if is_source_url(name) else name for name in positions)
        command = shlex.join(["stream-lscd", "run", *names, "--like", str(directory), "--state", f"{directory}-all"])
        overwritten = self._store.metadata.overwritten_sources
        lost_inputs = [f"what {name} held before it was overwritten" for name in overwritten]
        if STREAM_NAME in names:
            lost_inputs.append("all the piped input, old and new")
        reminder = f"You must also give it {'; '.join(lost_inputs)}. " if lost_inputs else ""
        return SourceError(
            f"{self._ingestor.outcome_counts['late']:,} new records belong to periods that have closed, so nothing "
            "was committed. To count them, build a new store from all the files together:"
            f"\n\n  {command}\n\n"
            f"{reminder}Or pass --allow-late to store them as rejects, which `stream-lscd rebuild` ingests."
        )


def _create_unfinished_error(name: str) -> SourceError:
    if name == STREAM_NAME:
        name = "its piped input"
    elif not is_source_url(name):
        name = f"{name}, which is now missing"
    return SourceError(
        f"An earlier run stopped before it had read all of {name}. "
        "Pass that source again, or skip its unread records with --skip-unfinished."
    )
