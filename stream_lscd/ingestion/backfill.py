"""Finding the usages of new forms in the documents that a store has already ingested."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.ingestion.batches import read_batches
from stream_lscd.ingestion.extraction import BatchExtractor, Records
from stream_lscd.sources.files import FilePosition, FileSource, FiniteSource
from stream_lscd.storage.store import Store

# If a smaller share of a period's documents is available, its usage counts would be misleading.
_MIN_COVERAGE = 0.99


def get_source_read_options(store: Store, source: str) -> ReadOptions:
    """Return the options that `source` was read with."""
    position = store.sources.get_position(source)
    is_file = isinstance(position, list) and len(position) == len(FilePosition._fields)
    values = json.loads(FilePosition(*position).read_options or "null") if is_file else None
    return ReadOptions(**values) if values else store.metadata.get_read_options()


def backfill_usages(
    store: Store, forms: Mapping[str, list[str]], extra_sources: list[FiniteSource], listener: ProgressListener | None
) -> list[str]:
    """Store the usages of `forms`, and return the periods with less than `_MIN_COVERAGE`."""
    settings = store.metadata.get_settings()
    files = [FileSource(Path(name)) for name in store.sources.get_positions() if os.path.isfile(name)]

    @cache
    def get_extractor(read_options: ReadOptions) -> BatchExtractor:
        # Coarse dates are accepted here; the fingerprints exclude those that were rejected at the time.
        read_options = replace(read_options, coarse_dates="middle")
        extractor = BatchExtractor(read_options, settings.period, settings.language, forms)
        extractor.batch_parser.date_order_resolver.file_names = {source.name for source in (*files, *extra_sources)}
        return extractor

    late_fingerprints, found_counts = store.rejects.get_late_fingerprints(), Counter[str]()
    with store.records.track_visits():
        for name, read_options, records in _read_past_records(store, files, extra_sources, listener):
            extractor = get_extractor(read_options)
            documents = extractor.batch_parser.parse_batch(name, records).documents
            # A file may have changed since, and only the documents ingested then belong to the periods.
            known = store.records.select_known_fingerprints([document.fingerprint for document in documents])
            known -= late_fingerprints
            documents = [document for document in documents if document.fingerprint in known]
            period_names = {document.fingerprint: document.period.name for document in documents}
            found_counts.update(map(period_names.__getitem__, store.records.visit_fingerprints(list(period_names))))
            _, usages = extractor.find_usages(documents)
            store.usages.add_usages(chain.from_iterable(usages.values()))
    totals = store.periods.get_document_counts()
    return [period for period, total in totals.items() if found_counts[period] < _MIN_COVERAGE * total]


def _read_past_records(
    store: Store, files: list[FileSource], extra_sources: list[FiniteSource], listener: ProgressListener | None
) -> Iterator[tuple[str, ReadOptions, Records]]:
    """Yield (source name, read options, records) for `files`, `extra_sources` and the stored documents."""
    progress = ProgressReporter(sum(source.size for source in (*files, *extra_sources)), listener)
    get_read_options = cache(partial(get_source_read_options, store))
    for source in (*files, *extra_sources):
        try:
            read_options = get_read_options(source.name)
            for batch in read_batches(source, FilePosition(), False, read_options):
                yield source.name, read_options, batch.records
                progress.report_work("Reading the recorded sources", batch.byte_count)
        except SourceError:
            # An unreadable recorded file results in a gap, but one that the user has named is an error.
            if source in extra_sources:
                raise
    for name, records in store.documents.iterate_batches():
        yield name, get_read_options(name), list(enumerate(records))
