"""Storing batches of records. A record is used, without a target, filtered, repeated, late or rejected."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

from stream_lscd.domain.errors import DateOrderError, RecordError, SettingsError, SourceError
from stream_lscd.domain.event_time import is_negligible_share
from stream_lscd.domain.periods import Period
from stream_lscd.domain.records import RawRecord, RecordLocation, escape_undecodable, format_raw_record
from stream_lscd.ingestion.extraction import BatchExtractor, ExtractedBatch, Records
from stream_lscd.storage.periods import DayRow, Volume
from stream_lscd.storage.rejects import Reject
from stream_lscd.storage.store import Store

_MAX_LATE_SHARE = 0.01
# A late record from more than this many days before the first sealed period is a date outlier.
_OUTLIER_DAYS = 366


class IngestedBatch(NamedTuple):
    extracted: ExtractedBatch
    new_indices: list[int]  # of the documents that were neither repeated nor late
    last_readable_location: RecordLocation | None
    first_reject_message: str | None


class RecordIngestor:
    """Stores the records of one run, and counts their outcomes in `outcome_counts`."""

    def __init__(self, store: Store, extractor: BatchExtractor) -> None:
        self._store, self.extractor, self.batch_parser = store, extractor, extractor.batch_parser
        self._sealed_range = store.periods.get_sealed_range()
        self._max_old_reject_id = store.rejects.get_last_id()
        self._resume_lines: dict[str, int] = {}  # for each file that has only grown, the first line read
        self._late_outlier_count = self._date_order_error_count = 0
        self._first_reject_message = self._first_date_order_message = ""
        self.outcome_counts: Counter[str] = Counter()
        self.has_readable_record = False

    @property
    def last_sealed_rank(self) -> str:
        """The rank of the last period that accepts no more documents, or "" if there is none."""
        return self._sealed_range[1].rank if self._sealed_range else ""

    def exceeds_late_limit(self) -> bool:
        late_count = self.outcome_counts["late"]
        new_count = self.outcome_counts["used"] + self.outcome_counts["without_target"] + late_count
        # A few dates from long before the stream began indicate typos, not a file given out of order.
        if is_negligible_share(self._late_outlier_count, new_count):
            late_count -= self._late_outlier_count
        return late_count > _MAX_LATE_SHARE * new_count

    def find_options_error(self) -> SourceError | None:
        """Return an error if the records so far show that the read options are wrong."""
        parser, error_count = self.batch_parser.record_parser, self._date_order_error_count
        if error_count and not is_negligible_share(error_count, self.outcome_counts.total()):
            return SourceError(f"The date order is ambiguous. At {self._first_date_order_message}.")
        schemas = list(parser.field_mappings)
        if schemas and (missing_fields := set.intersection(*map(parser.read_options.find_missing_fields, schemas))):
            field_names = ", ".join(map(str, schemas[0][:20]))
            return SourceError(f"No record has the field {min(missing_fields)!r}. The first has: {field_names}.")
        return None

    def create_unreadable_error(self, record_count: int) -> SourceError:
        return SourceError(
            f"None of the {record_count:,} records could be read. The first is at {self._first_reject_message}."
        )

    def discard_rejects(self, source: str, first_line: int | None) -> None:
        """Delete the unreadable records that will be read again: from `first_line` on, or all for None."""
        self._resume_lines[source] = first_line or 0
        self._store.rejects.delete_unreadable_records(source, first_line)

    def ingest_records(
        self, source: str, records: Records, counted_line: int, prefetched: ExtractedBatch | None = None
    ) -> IngestedBatch:
        """An earlier run has counted the record on `counted_line`. `prefetched` is a worker's result."""
        store = self._store
        self._sealed_range = store.periods.get_sealed_range()
        extracted = self._extract_batch(source, records, prefetched)
        parsed, fingerprints = extracted.parsed, extracted.fingerprints
        rejects = [self._create_reject(source, *records[index], error) for index, error in parsed.unreadable.items()]
        first_reject_message = rejects[0].format_message(source) if rejects else None
        self._first_reject_message = self._first_reject_message or first_reject_message or ""
        last_readable_index = max(parsed.record_indices[-1:] + parsed.filtered_indices[-1:], default=None)
        self.has_readable_record |= last_readable_index is not None

        # Iterating in reverse leaves the first index of each fingerprint in the dict.
        first_indices = dict(zip(reversed(fingerprints), reversed(range(len(fingerprints))), strict=True))
        unseen_indices = {first_indices[key] for key in store.records.add_fingerprints(first_indices)}
        repeated_indices = set(range(len(fingerprints))) - unseen_indices
        counts = Counter(
            filtered=sum(records[index][0] != counted_line for index in parsed.filtered_indices),
            repeated=sum(records[parsed.record_indices[index]][0] != counted_line for index in repeated_indices),
        )
        counts.update(self._store_documents(source, records, extracted, unseen_indices))

        late_indices = {
            index
            for date, group in extracted.date_groups.items()
            if date.period.rank <= self.last_sealed_rank
            for index in unseen_indices.intersection(group.document_indices)
        }
        for index in sorted(late_indices):
            location, record = records[parsed.record_indices[index]]
            rejects.append(self._create_late_reject(location, record, extracted.periods[index], fingerprints[index]))
        if late_indices and parsed.date_order:
            store.metadata.late_date_orders |= {source: parsed.date_order}
        store.rejects.add_rejects(source, rejects, self._max_old_reject_id, self._resume_lines.get(source, 0))
        store.metadata.record_counts = counts + Counter(store.metadata.record_counts)
        self.outcome_counts += counts + Counter(reject.kind for reject in rejects)
        last_location = None if last_readable_index is None else records[last_readable_index][0]
        return IngestedBatch(extracted, sorted(unseen_indices - late_indices), last_location, first_reject_message)

    def _extract_batch(self, source: str, records: Records, prefetched: ExtractedBatch | None) -> ExtractedBatch:
        # Only the writer infers the date order, so a worker may have used an outdated one.
        if (
            prefetched
            and prefetched.parsed.date_order == self.batch_parser.date_order_resolver.orders_by_source.get(source)
            and not prefetched.parsed.has_date_order_error
        ):
            self.batch_parser.record_parser.add_field_mappings(prefetched.field_mappings)
            return prefetched
        return self.extractor.extract_batch(self.batch_parser.parse_batch(source, records), self.last_sealed_rank)

    def _create_reject(self, source: str, location: RecordLocation, record: RawRecord, error: RecordError) -> Reject:
        reject = Reject("rejected", location, escape_undecodable(str(error)), format_raw_record(record))
        if isinstance(error, DateOrderError):
            self._date_order_error_count += 1
            self._first_date_order_message = self._first_date_order_message or reject.format_message(source)
        return reject

    def _create_late_reject(
        self, location: RecordLocation, record: RawRecord, period: Period, fingerprint: int
    ) -> Reject:
        assert self._sealed_range is not None
        first_sealed, last_sealed = self._sealed_range
        if period.end < first_sealed.start - _OUTLIER_DAYS:
            self._late_outlier_count += 1
        cause = f"it belongs to {period.name}, and {last_sealed.name} has closed"
        return Reject("late", location, cause, format_raw_record(record), fingerprint)

    def _store_documents(
        self, source: str, records: Records, extracted: ExtractedBatch, unseen_indices: set[int]
    ) -> dict[str, int]:
        """Store the usages and totals of the documents in open periods, and return their outcome counts."""
        store, last_sealed_rank = self._store, self.last_sealed_rank
        groups = {date: group for date, group in extracted.date_groups.items() if date.period.rank > last_sealed_rank}
        if not groups:
            return {}
        volumes, days = [], []
        for date, group in groups.items():
            new_indices = unseen_indices.intersection(group.document_indices)
            if new_indices:
                matched_count = len(extracted.usages.keys() & new_indices)
                token_count = sum(extracted.token_counts[index] for index in new_indices)
                totals = len(new_indices), matched_count, token_count
                volumes.append(Volume(date.period, date.first_day, date.last_day, *totals))
            if date.event_day and date.period.end:
                location, _ = records[extracted.parsed.record_indices[group.document_indices[0]]]
                days.append(DayRow(date.event_day, len(new_indices), group.latest_seconds, source, location))
        for rank, words in extracted.located_words.items():
            store.words.add_words(words, rank)
        if not store.words.count_words():
            raise SettingsError(
                "Name the words to track with --targets, or give records with word, start and end. "
                "`stream-lscd discover` proposes some."
            )
        store.usages.add_usages(chain.from_iterable(extracted.usages.values()))
        store.periods.add_volumes(volumes)
        store.days.add_days(days)
        used_count = sum(volume.matched_document_count for volume in volumes)
        return {"used": used_count, "without_target": sum(volume.document_count for volume in volumes) - used_count}
