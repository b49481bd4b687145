"""The report of `run --dry-run`, from a temporary store that has ingested the sources."""

import time
from collections import Counter

from stream_lscd.domain.rows import Row
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.storage.store import Store

_TIMED_CHUNKS, _WARM_UP_CHUNKS, _REPORTED_REJECTS = 4, 2, 5
# The cost of one word's update and of partly filled batches, in embedded usages.
_UPDATE_COST = 20


def build_dry_run_report(store: Store, ingestor: RecordIngestor, device: str) -> Row:
    """Return the fields, dates, records and usages that were found, and the estimated seconds of a close."""
    words = store.words.list_words()
    usage_counts: dict[str, dict[str, int]] = {word: {} for word in words}
    for period in store.periods.list_periods("open"):
        for word, count in store.usages.count_usages_by_word(period).items():
            usage_counts[word][period.name] = count
    form_counts = {word: Counter[str]() for word in words}
    for word, form, count in store.usages.count_forms():
        form_counts[word][" ".join(form.split())] += count
    parser = ingestor.batch_parser.record_parser
    mappings = (tuple(mapping.describe_fields().items()) for mapping in parser.field_mappings.values())
    inferred_orders = sorted(set(ingestor.batch_parser.date_order_resolver.orders_by_source.values()))
    return {
        "fields": list(map(dict, dict.fromkeys(mappings))),
        "date_orders": [parser.read_options.date_order] if parser.read_options.date_order else inferred_orders,
        "records": store.records.count_outcomes(),
        "rejects": store.rejects.list_rows(limit=_REPORTED_REJECTS),
        "hits": usage_counts,
        "forms": {word: dict(counts.most_common()) for word, counts in form_counts.items()},
        "never_seen": [word for word in words if not form_counts[word]],
        "seconds": _estimate_close_seconds(store, usage_counts, device) if any(form_counts.values()) else 0,
    }


def _estimate_close_seconds(store: Store, usage_counts: dict[str, dict[str, int]], device: str) -> float:
    """Extrapolate from the time that this machine takes to embed some of the store's usages."""
    start_time = time.monotonic()
    from stream_lscd.engine.planner import RequestPlanner
    from stream_lscd.inference.stored_models import load_calibrated_models
    from stream_lscd.inference.workers import open_local_scheduler

    with open_local_scheduler(load_calibrated_models(store, device)) as scheduler:
        usages = store.usages.list_any_usages(_TIMED_CHUNKS * scheduler.profile.chunk_size)
        # The first batches compile their kernels.
        scheduler.embed_usages(usages[: _WARM_UP_CHUNKS * scheduler.profile.chunk_size])
        ready_time = time.monotonic()
        scheduler.embed_usages(usages)
        seconds_per_usage = (time.monotonic() - ready_time) / len(usages)
    planner = RequestPlanner(store, scheduler)
    cost = sum(
        planner.estimate_cost(word, count) + _UPDATE_COST
        for word, counts in usage_counts.items()
        for count in counts.values()
        if count
    )
    return ready_time - start_time + seconds_per_usage * cost
