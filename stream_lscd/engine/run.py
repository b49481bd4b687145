"""The writer's loop: ingest records, seal periods, apply commands, close periods, and compute previews."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cache
from threading import Event
from typing import TYPE_CHECKING

from stream_lscd.commands.dispatch import CommandConsumer
from stream_lscd.domain.progress import Progress, ProgressListener
from stream_lscd.domain.rows import Row
from stream_lscd.domain.settings import RunOptions
from stream_lscd.engine.configuration import Configuration
from stream_lscd.engine.previews import PreviewScheduler
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.ingestion.extraction import BatchExtractor
from stream_lscd.ingestion.finite_sources import FiniteSourceIngestor
from stream_lscd.ingestion.live_sources import LiveSourceIngestor
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.sources.opening import SourceReference, open_sources
from stream_lscd.storage.store import Store

if TYPE_CHECKING:
    from stream_lscd.engine.period_processor import PeriodProcessor

_POLL_SECONDS = 0.2


class Run:
    """One run of the writer on `store`."""

    def __init__(
        self,
        store: Store,
        configuration: Configuration,
        options: RunOptions,
        device: str,
        cluster: RayCluster | None,
        listener: ProgressListener | None,
    ) -> None:
        self._store, self._options, self._listener = store, options, listener
        self._device, self._cluster = device, cluster
        settings = configuration.resolve_settings(store)
        self._read_options = configuration.resolve_read_options(store)
        extractor = BatchExtractor(self._read_options, settings.period, settings.language, store.metadata.forms)
        self.record_ingestor = RecordIngestor(store, extractor)
        self.finite_ingestor = FiniteSourceIngestor(store, self.record_ingestor, cluster)
        self._commands = CommandConsumer(store, device, listener)

    def process_sources(
        self, references: Iterable[SourceReference], on_close: Callable[[list[Row]], None], stop: Event
    ) -> None:
        """Process `references` until they end or `stop` is set. `on_close` receives each period's scores."""
        store, options = self._store, self._options
        # 1. Ingest all records of the finite sources, or none. After a kill they remain unfinished.
        with self._ingest_finite_sources(references) as live_ingestor, ExitStack() as stack:

            @cache
            def get_processor() -> "PeriodProcessor":
                arguments = self._device, self._cluster, self._listener, live_ingestor.ingest_deliveries
                return stack.enter_context(start_period_processor(store, *arguments))

            previews, timeout_seconds = PreviewScheduler(store, get_processor), 0.0
            while not stop.is_set():
                # 2. Ingest the deliveries of live sources, and seal periods in the same transaction.
                live_ingestor.ingest_deliveries(timeout_seconds)
                live_ingestor.seal_periods(options.close)
                store.commit_transaction()
                has_ended, timeout_seconds = live_ingestor.has_ended, _POLL_SECONDS

                # 3. Apply queued commands. Records in flight are still unmatched, so they get the new forms.
                if self._commands.has_pending_commands():
                    previews.cancel_pass()
                    self._commands.apply_pending_commands()
                    self.record_ingestor.extractor.set_forms(store.metadata.forms)

                # 4. Publish the pending periods, including those of a killed run.
                if periods := store.periods.list_pending_periods():
                    previews.cancel_pass()
                    with closing(get_processor().close_periods(periods, self._listener)) as published:
                        for scores in published:
                            on_close(scores)
                            if self._commands.has_pending_commands():
                                # The next iteration applies them, and plans the remaining periods again.
                                has_ended, timeout_seconds = False, 0
                                break
                # 5. When idle, compute previews, whose inference the close reuses.
                elif options.follow and not has_ended and live_ingestor.is_idle:
                    if previews.run_step():
                        timeout_seconds = 0
                    store.commit_transaction()
                if has_ended:
                    break
                if self._listener:
                    self._listener(live_ingestor.get_progress())
            previews.cancel_pass()

    def ingest_sources(self, references: Iterable[SourceReference]) -> None:
        """Ingest `references` without sealing any period."""
        with self._ingest_finite_sources(references) as live_ingestor:
            while not live_ingestor.has_ended:
                live_ingestor.ingest_deliveries(_POLL_SECONDS)
            self._store.commit_transaction()

    def _ingest_finite_sources(self, references: Iterable[SourceReference]) -> LiveSourceIngestor:
        """Return the ingestor of the live sources among `references`, which starts reading them when entered."""
        finite_sources, live_sources = open_sources(references, self._read_options, self._options)
        live_names = [source.name for source in live_sources]
        self.finite_ingestor.ingest_sources(finite_sources, live_names, self._options, self._listener)
        return LiveSourceIngestor(self._store, self.record_ingestor, live_sources, self._options)


def start_period_processor(
    store: Store,
    device: str,
    cluster: RayCluster | None,
    listener: ProgressListener | None,
    ingest_records: Callable[[], object] | None = None,
) -> AbstractContextManager["PeriodProcessor"]:
    """Import torch and load the models, which a run that closes no period avoids."""
    if listener:
        listener(Progress(f"Loading {store.metadata.get_settings().model}", None, None))
    from stream_lscd.engine.period_processor import open_period_processor

    return open_period_processor(store, device, cluster, ingest_records)
