"""Reading documents from finite sources, without a store."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import batch_records
from stream_lscd.domain.settings import RunOptions, Settings
from stream_lscd.ingestion.extraction import BatchParser
from stream_lscd.sources.documents import Document
from stream_lscd.sources.opening import SourceReference, open_sources

_logger = logging.getLogger(__name__)


def read_documents(
    references: Iterable[SourceReference],
    read_options: ReadOptions,
    settings: Settings,
    listener: ProgressListener | None,
) -> Iterator[Document]:
    """Yield the readable documents. Raise SourceError if more than half of the records are unreadable."""
    sources, live_sources = open_sources(references, read_options, RunOptions())
    if live_sources:
        raise SourceError("`discover` reads files and pipes, not queues or feeds. Export the data to a file.")
    # Only the order of the documents matters, so coarse dates are accepted.
    parser = BatchParser(replace(read_options, coarse_dates="middle"), Calendar(settings.period), settings.language)
    parser.date_order_resolver.file_names = {source.name for source in sources}
    record_count, error_count, first_error, progress = 0, 0, "", ProgressReporter(0, listener)
    for source in sources:
        for batch in batch_records(source.read_records(read_options)):
            parsed = parser.parse_batch(source.name, batch)
            yield from parsed.documents
            record_count += len(batch)
            error_count += len(parsed.unreadable)
            if parsed.unreadable and not first_error:
                index, error = next(iter(parsed.unreadable.items()))
                first_error = f"{source.name}, line {batch[index][0]}: {error}"
            progress.report_work(f"Reading: {record_count:,} records", 1)
    if 2 * error_count > record_count:
        raise SourceError(f"{error_count:,} of {record_count:,} records cannot be read. The first is at {first_error}.")
    if error_count:
        _logger.warning("Skipped %s unreadable records. The first is at %s.", f"{error_count:,}", first_error)
