"""Parsing records into documents, and finding their usages. Nothing here accesses the store."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.dates import DocumentTime
from stream_lscd.domain.errors import DateOrderError, RecordError
from stream_lscd.domain.periods import SECONDS_PER_DAY, Period
from stream_lscd.domain.read_options import FieldMapping, ReadOptions
from stream_lscd.domain.records import RawRecord, RecordLocation
from stream_lscd.domain.usage import CONTEXT_CHARACTERS, Usage
from stream_lscd.ingestion.matching import TargetMatcher
from stream_lscd.sources.date_orders import DateOrderResolver
from stream_lscd.sources.documents import Document, RecordParser
from stream_lscd.storage.usages import UsageRow

type Records = Sequence[tuple[RecordLocation, RawRecord]]


class ParsedBatch(NamedTuple):
    documents: list[Document]
    # The next three fields contain indices into the batch's records.
    record_indices: list[int]  # one per document
    filtered_indices: list[int]
    unreadable: dict[int, RecordError]
    date_order: str | None

    @property
    def has_date_order_error(self) -> bool:
        return any(isinstance(error, DateOrderError) for error in self.unreadable.values())


class DateKey(NamedTuple):
    """Days are ordinals, or 0 for a document without a date."""

    period: Period
    first_day: int
    last_day: int
    event_day: int  # the day of `DocumentTime.seconds`


@dataclass(slots=True)
class DateGroup:
    latest_seconds: float = 0
    document_indices: list[int] = field(default_factory=list)


class ExtractedBatch(NamedTuple):
    """What the writer needs of a batch. Workers send it, so it omits the documents' text."""

    parsed: ParsedBatch  # with `documents` empty
    # One entry per document.
    fingerprints: list[int]
    periods: list[Period]
    times: list[DocumentTime | None]
    token_counts: list[int]
    usages: dict[int, list[UsageRow]]  # by document index
    date_groups: dict[DateKey, DateGroup]  # in order of first document
    located_words: dict[str, set[str]]  # by period rank
    field_mappings: dict[tuple[Any, ...], FieldMapping]


class BatchParser:
    def __init__(self, read_options: ReadOptions, calendar: Calendar, language: str) -> None:
        self.record_parser = RecordParser(read_options, calendar, language)
        self.date_order_resolver = DateOrderResolver(self.record_parser)

    def parse_batch(self, source: str, records: Records) -> ParsedBatch:
        """Parse `records`, inferring the date order of `source` if a date needs it."""
        parsed = self.parse_with_order(records, self.date_order_resolver.orders_by_source.get(source))
        has_order = parsed.date_order or self.record_parser.read_options.date_order
        if (
            not has_order
            and parsed.has_date_order_error
            and (order := self.date_order_resolver.infer_order(source, records))
        ):
            return self.parse_with_order(records, order)
        return parsed

    def parse_with_order(self, records: Records, date_order: str | None) -> ParsedBatch:
        parsed, parse_record = ParsedBatch([], [], [], {}, date_order), self.record_parser.parse_record
        for index, (_, record) in enumerate(records):
            try:
                if document := parse_record(record, date_order):
                    parsed.documents.append(document)
                    parsed.record_indices.append(index)
                else:
                    parsed.filtered_indices.append(index)
            except RecordError as error:
                parsed.unreadable[index] = error.with_traceback(None)
        return parsed


class BatchExtractor:
    """If `forms` is empty, it accepts the located usages of every word."""

    def __init__(self, read_options: ReadOptions, period: str, language: str, forms: Mapping[str, list[str]]) -> None:
        self.arguments = read_options, period, language  # with `forms`, to construct a copy in a worker
        self.batch_parser = BatchParser(read_options, Calendar(period), language)
        self.forms, self._language, self._matcher = forms, language, TargetMatcher(forms, language)

    def set_forms(self, forms: Mapping[str, list[str]]) -> None:
        """Match `forms` in all later batches."""
        if forms != self.forms:
            self.forms, self._matcher = forms, TargetMatcher(forms, self._language)

    def find_usages(
        self, documents: Sequence[Document], after_rank: str = ""
    ) -> tuple[list[int], dict[int, list[UsageRow]]]:
        """Return token counts and usages by document index. Periods up to `after_rank` are skipped."""
        texts, located_usages = [""] * len(documents), {}
        for index, document in enumerate(documents):
            if document.period.rank <= after_rank:
                continue
            if document.target_span is None:
                texts[index] = document.text
                continue
            word, start, end = document.target_span
            if not self.forms or word in self.forms:
                located_usages[index] = [(word, Usage(document.text, start, end).clip_context(CONTEXT_CHARACTERS))]
        token_counts, matched_usages = self._matcher.find_usages(texts)
        usages = matched_usages | located_usages
        return token_counts, {index: _build_usage_rows(documents[index], usages[index]) for index in usages}

    def extract_batch(self, parsed: ParsedBatch, last_sealed_rank: str) -> ExtractedBatch:
        """Duplicates are matched too, since one of them may be the earliest copy of its usages."""
        documents = parsed.documents
        token_counts, usages = self.find_usages(documents, last_sealed_rank)
        located_words = defaultdict(set)
        for index in usages:
            if location := documents[index].target_span:
                located_words[documents[index].period.rank].add(location[0])
        return ExtractedBatch(
            parsed._replace(documents=[]),
            [document.fingerprint for document in documents],
            [document.period for document in documents],
            [document.time for document in documents],
            token_counts,
            usages,
            _group_by_date(documents),
            located_words,
            self.batch_parser.record_parser.field_mappings,
        )


def _build_usage_rows(document: Document, usages: Sequence[tuple[str, Usage]]) -> list[UsageRow]:
    period, time = document.period.name, document.time.text if document.time else ""
    document_id, source = document.id or f"{document.fingerprint % (1 << 64):016x}", document.source or ""
    return [
        (period, word, usage.compute_key(word), time, document_id, source, *usage, document.fields)
        for word, usage in usages
    ]


def _group_by_date(documents: Sequence[Document]) -> dict[DateKey, DateGroup]:
    groups: defaultdict[tuple[Period, int, int, int], DateGroup] = defaultdict(DateGroup)
    for index, document in enumerate(documents):
        if time := document.time:
            group = groups[document.period, time.first_day, time.last_day, int(time.seconds // SECONDS_PER_DAY)]
            group.latest_seconds = max(group.latest_seconds, time.seconds)
        else:
            group = groups[document.period, 0, 0, 0]
        group.document_indices.append(index)
    return {DateKey(*key): group for key, group in groups.items()}
