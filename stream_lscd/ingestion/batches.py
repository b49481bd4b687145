"""Reading finite sources as batches of records, and extracting the batches in workers."""

import gc
import pickle
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import batch_records
from stream_lscd.executors.executor import Task
from stream_lscd.executors.processes import count_available_processes, open_process_executor
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.ingestion import GC_THRESHOLD
from stream_lscd.ingestion.extraction import BatchExtractor, ExtractedBatch, Records
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.sources.files import FilePosition, FiniteSource

# The input size that justifies the startup time of one worker.
MIN_BYTES_PER_WORKER = 8 << 20
# With more workers than this, the writer is the bottleneck.
_MAX_WORKERS = 8
_MIN_TASK_BYTES = 1 << 18


class RecordBatch(NamedTuple):
    source: FiniteSource
    start: FilePosition  # where this run resumed reading
    is_append: bool  # whether the bytes before `start` are those that an earlier run read
    records: Records
    byte_count: int
    is_first: bool
    is_last: bool
    extracted: ExtractedBatch | None = None


def read_batches(
    source: FiniteSource, start: FilePosition, is_append: bool, read_options: ReadOptions
) -> Iterator[RecordBatch]:
    """Yield the records of `source` from `start` on. The last batch is always empty."""
    create_batch = partial(RecordBatch, source, start, is_append)
    offset, is_first = 0, True
    for records in batch_records(source.read_records(read_options), start.line):
        end_offset = source.count_bytes_read() or source.size
        yield create_batch(records, end_offset - offset, is_first, is_last=False)
        offset, is_first = end_offset, False
    yield create_batch([], source.size - offset, is_first, is_last=True)


def extract_in_workers(
    batches: Iterable[RecordBatch], byte_count: int, ingestor: RecordIngestor, cluster: RayCluster | None
) -> Generator[RecordBatch, None, None]:
    """Yield `batches` in order, with `extracted` set if `byte_count` justifies at least two workers.

    The writer reads the files, so the workers need no shared file system.
    """
    worker_count = min(byte_count // MIN_BYTES_PER_WORKER, _MAX_WORKERS)
    if worker_count > 1 and not cluster:
        worker_count = min(worker_count, count_available_processes())
    if worker_count < 2:
        yield from batches
        return
    create_extractor = partial(_create_worker_extractor, *ingestor.extractor.arguments, ingestor.extractor.forms)
    with (
        cluster.open_executor(create_extractor, max_workers=worker_count)
        if cluster
        else open_process_executor(create_extractor, worker_count)
    ) as executor:
        tasks = ((group, _create_task(group, ingestor)) for group in _group_batches(batches))
        for group, results in executor.run_tasks(tasks):
            for batch, extracted in zip(group, results, strict=True):
                yield batch._replace(extracted=extracted)


def _group_batches(batches: Iterable[RecordBatch]) -> Iterator[list[RecordBatch]]:
    """Combine the batches of small files into groups of at least `_MIN_TASK_BYTES`."""
    group, byte_count = [], 0
    for batch in batches:
        group.append(batch)
        byte_count += batch.source.size or _MIN_TASK_BYTES
        if byte_count >= _MIN_TASK_BYTES:
            yield group
            group, byte_count = [], 0
    if group:
        yield group


def _create_task(
    group: Sequence[RecordBatch], ingestor: RecordIngestor
) -> Task[BatchExtractor, Sequence[ExtractedBatch | None]]:
    date_orders = ingestor.batch_parser.date_order_resolver.orders_by_source
    try:
        payload = pickle.dumps([(batch.records, date_orders.get(batch.source.name)) for batch in group])
    except (AttributeError, RecursionError, TypeError, pickle.PicklingError):
        # If a record cannot be pickled, such as a deeply nested one, the writer extracts the whole group.
        no_results = [None] * len(group)
        return lambda _extractor: no_results
    return partial(_extract_batches, payload=payload, last_sealed_rank=ingestor.last_sealed_rank)


def _create_worker_extractor(*arguments: Any) -> BatchExtractor:
    gc.set_threshold(GC_THRESHOLD)
    return BatchExtractor(*arguments)


def _extract_batches(extractor: BatchExtractor, payload: bytes, last_sealed_rank: str) -> list[ExtractedBatch]:
    return [
        extractor.extract_batch(extractor.batch_parser.parse_with_order(records, date_order), last_sealed_rank)
        for records, date_order in pickle.loads(payload)
    ]
