"""Parsing of raw records into documents."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any, NamedTuple

from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.dates import DocumentTime, infer_date_order, parse_time
from stream_lscd.domain.errors import RecordError
from stream_lscd.domain.field_names import FILE_DATE_FIELD, flatten_record
from stream_lscd.domain.periods import SECONDS_PER_DAY, Period, create_label_period
from stream_lscd.domain.read_options import FieldMapping, ReadOptions
from stream_lscd.domain.records import MAX_RECORD_CHARACTERS, RawRecord, escape_undecodable, parse_fields
from stream_lscd.domain.usage import compute_hash
from stream_lscd.sources.cleaning import clean_text

_MAX_SPAN_CHARACTERS = 200
_MAX_SCHEMAS = 1000

type _Record = Mapping[Any, Any]


class Document(NamedTuple):
    fingerprint: int  # equal for the same text on the same day
    period: Period
    time: DocumentTime | None  # its `seconds` are within `period`
    text: str
    id: str | None
    source: str | None
    # Word, start and end. A plain tuple, because its repr is part of `fingerprint`.
    target_span: tuple[str, int, int] | None
    fields: str  # the --keep-fields values as JSON, or empty


class RecordParser:
    def __init__(self, read_options: ReadOptions, calendar: Calendar, language: str) -> None:
        self.read_options, self._calendar, self._language = read_options, calendar, language
        self._strips_markup = read_options.markup != "keep"
        # A cache keyed by schema (a record's field names), bounded by `_MAX_SCHEMAS`.
        self.field_mappings: dict[tuple[Any, ...], FieldMapping] = {}
        self._get_time_and_period = lru_cache(4096)(self._parse_time_and_period)
        self._get_day_period = lru_cache(4096)(calendar.get_period)
        self._get_label_period = lru_cache(4096)(create_label_period)

    def parse_record(self, raw: RawRecord, date_order: str | None = None) -> Document | None:
        """Return the document in `raw`, or None if --where excludes it or it is outside all eras."""
        record, mapping = self._map_record(raw)
        for condition in mapping.conditions:
            if not condition.matches_record(record):
                return None
        text = record[mapping.text[0]] if len(mapping.text) == 1 else None
        if type(text) is not str:
            text = _join_text_fields(record, mapping.text)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise RecordError(f"the text is longer than {MAX_RECORD_CHARACTERS:,} characters")
        time_text = record[mapping.time[0]] if len(mapping.time) == 1 else None
        if type(time_text) is not str:
            time_text = _join_time_fields(record, mapping.time)
        time, period = self._get_time_and_period(time_text, date_order) if time_text else (None, None)
        label = ""
        if self._calendar.is_labelled:
            if not (label := _format_scalar(record.get(mapping.period)) or ""):
                raise RecordError('--period label requires a "period" field in each record')
            period = self._get_label_period(label)
        if period is None:
            hint = ", or use --period label" if mapping.period else ""
            raise _create_missing_field_error("time", mapping.time, record, hint)
        if not period.name:
            return None
        span = _parse_target_span(text, record, mapping) if mapping.word else None
        document_id = _format_scalar(record[mapping.id]) if mapping.id else None
        source = _format_scalar(record[mapping.source]) if mapping.source else None
        try:
            # `encode` raises on undecodable bytes. Markup removal could hide them, so check before it.
            if document_id or source or span:
                f"{document_id}{source}{span and span[0]}".encode()
            if "<" in text:
                text.encode()
            if not span:
                text = clean_text(text, self._language, self._strips_markup)
            fingerprint = compute_hash(f"{label}\0{time and time.first_day}\0{span}\0{text}".encode())
        except UnicodeEncodeError:
            raise RecordError("the record contains undecodable bytes; set --encoding") from None
        fields = _serialize_extra_fields(record, mapping) if mapping.extra_fields else ""
        return Document(fingerprint, period, time, text, document_id, source, span, fields)

    def add_field_mappings(self, mappings: Mapping[tuple[Any, ...], FieldMapping]) -> None:
        """Merge another parser's `field_mappings`, up to `_MAX_SCHEMAS`."""
        self.field_mappings.update(islice(mappings.items(), max(_MAX_SCHEMAS - len(self.field_mappings), 0)))

    def infer_record_order(self, raw: RawRecord) -> str | None:
        """Return the only date order in which the date of `raw` is valid, if there is one."""
        try:
            record, mapping = self._map_record(raw)
        except RecordError:
            return None
        return infer_date_order(_join_time_fields(record, mapping.time))

    def assign_period(self, time: DocumentTime) -> tuple[DocumentTime, Period]:
        period = self._get_day_period(time.first_day)
        if time.last_day < period.end:
            return time, period
        if self.read_options.coarse_dates != "middle":
            # `rebuild` selects stored rejects with LIKE 'the date % is coarser than %': keep this wording.
            raise RecordError(
                f"the date {time.text} is coarser than --period {self._calendar.length}; "
                "use longer periods, or --coarse-dates middle"
            )
        middle_day = (time.first_day + time.last_day + 1) // 2
        return time._replace(seconds=middle_day * SECONDS_PER_DAY), self._get_day_period(middle_day)

    def _map_record(self, raw: RawRecord) -> tuple[_Record, FieldMapping]:
        record = parse_fields(raw)
        if dict in map(type, record.values()):
            record = flatten_record(record)
        if (mapping := self.field_mappings.get(schema := tuple(record))) is None:
            if len(self.field_mappings) > _MAX_SCHEMAS:
                self.field_mappings.popitem()
            mapping = self.field_mappings[schema] = self.read_options.map_fields(schema)
        return record, mapping

    def _parse_time_and_period(self, text: str, date_order: str | None) -> tuple[DocumentTime | None, Period | None]:
        date_order = self.read_options.date_order or date_order
        if not self._calendar.is_labelled:
            return self.assign_period(parse_time(text, date_order))
        # The label determines the period, so an invalid time only leaves the document undated.
        try:
            return parse_time(text, date_order), None
        except RecordError:
            return None, None


def parse_span(text: str, word: Any, start: Any, end: Any) -> tuple[str, int, int]:
    """Convert the field values `word`, `start` and `end`, and check that they are a span of `text`."""
    try:
        start, end = (int(str(offset).removesuffix(".0")) for offset in (start, end))
    except ValueError:
        raise RecordError(f"start and end must be integers, not {start!r} and {end!r}") from None
    if not 0 <= start < end <= len(text) or text[start:end].isspace():
        raise RecordError(f"the span {start}..{end} marks no word in a text of {len(text)} characters")
    if end - start > _MAX_SPAN_CHARACTERS:
        raise RecordError(f"the span {start}..{end} is longer than {_MAX_SPAN_CHARACTERS} characters")
    return str(word).strip(), start, end


def _join_time_fields(record: _Record, names: tuple[Any, ...]) -> str:
    parts = list(takewhile(bool, (_format_scalar(record[name]) or "" for name in names)))
    if len(parts) > 1 and all(map(str.isdecimal, parts)):
        return "-".join(part.zfill(2) for part in parts)
    return " ".join(parts)


def _join_text_fields(record: _Record, names: tuple[Any, ...]) -> str:
    lists = (record[name] if isinstance(record[name], list) else [record[name]] for name in names)
    paragraphs = [value for values in lists for value in values if isinstance(value, str)]
    if not paragraphs:
        raise _create_missing_field_error("text", names, record)
    return "\n\n".join(paragraphs)


def _serialize_extra_fields(record: _Record, mapping: FieldMapping) -> str:
    values = {name: record.get(field) for name, field in mapping.extra_fields.items()}
    # The round trip replaces NaN and infinity, which JSON lacks, with null.
    values = json.loads(json.dumps(values, default=str), parse_constant=lambda _: None)
    return escape_undecodable(json.dumps(values, ensure_ascii=False))


def _parse_target_span(text: str, record: _Record, mapping: FieldMapping) -> tuple[str, int, int] | None:
    if not (word := record[mapping.word]):
        return None
    if mapping.span:
        start, _, end = str(record[mapping.span]).partition(":")
        return parse_span(text, word, start, end)
    if mapping.start and mapping.end:
        return parse_span(text, word, record[mapping.start], record[mapping.end])
    return None


def _create_missing_field_error(role: str, names: tuple[Any, ...], record: _Record, hint: str = "") -> RecordError:
    if names == (FILE_DATE_FIELD,):
        return RecordError("the file path contains no date; use one like 1851-03-04_times.txt or 1851/p2.txt")
    if names:
        return RecordError(f"the field {names[-1]!r} contains no {role}")
    available = ", ".join(map(str, list(record)[:20]))
    return RecordError(f"the record has no {role} field (fields: {available}); set --{role}-field{hint}")


def _format_scalar(value: Any) -> str | None:
    """Return `value` as a stripped string, or None if it is missing or blank."""
    # Data frames represent missing values as NaN, and integers as floats.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() or None
