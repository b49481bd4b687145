"""Raw records, as sources yield them."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from stream_lscd.domain.errors import RecordError

MAX_BATCH_RECORDS = 4000
_BATCH_CHARACTERS = 1 << 20
# The size assumed for a list or dict value, so that nested articles do not produce a huge batch.
_NESTED_VALUE_CHARACTERS = 1000
# Twenty times the length of War and Peace.
MAX_RECORD_CHARACTERS = 64_000_000
_DECODER = json.JSONDecoder(strict=False)


class UnreadableRecord(NamedTuple):
    """A record that its source could not parse."""

    text: str
    cause: str


# A JSON line, or values by field name.
RawRecord = str | Mapping[str, Any] | UnreadableRecord
# A line number, or a record's identifier in a queue or feed.
RecordLocation = int | str
NumberedRecord = tuple[int, RawRecord]


def batch_records(records: Iterable[NumberedRecord], first_line: int = 0) -> Iterator[list[NumberedRecord]]:
    """Group the `records` from `first_line` on into batches of bounded count and size."""
    batch: list[NumberedRecord] = []
    size = 0
    for record in records:
        line, raw = record
        # A stored reject may have a string location, which is not comparable.
        if first_line and line < first_line:
            continue
        batch.append(record)
        if isinstance(raw, str):
            size += len(raw)
        elif isinstance(raw, Mapping):
            for value in raw.values():
                if isinstance(value, str):
                    size += len(value)
                elif isinstance(value, dict | list):
                    size += _NESTED_VALUE_CHARACTERS
        if size > _BATCH_CHARACTERS or len(batch) == MAX_BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def format_raw_record(raw: RawRecord) -> str:
    """Return the text that is stored for `raw` if it is rejected."""
    if isinstance(raw, Mapping):
        try:
            raw = json.dumps({str(key): value for key, value in raw.items()}, ensure_ascii=False, default=str)
        except (RecursionError, TypeError, ValueError):
            raw = reprlib.repr(raw)
    text = raw.text if isinstance(raw, UnreadableRecord) else str(raw)
    return escape_undecodable(text.rstrip("\r\n"))


def escape_undecodable(text: str) -> str:
    """Replace the surrogates that represent undecodable bytes with backslash escapes."""
    return text.encode(errors="backslashreplace").decode()


def parse_fields(raw: RawRecord) -> Mapping[str, Any]:
    record: Any = raw
    if isinstance(raw, str):
        try:
            # Twice as fast as `decode`, which skips whitespace with a regular expression.
            record, end = _DECODER.raw_decode(line := raw.strip())
            if end < len(line):
                raise ValueError("Extra data")
            if type(record) is dict:
                return record
        except RecursionError:
            raise RecordError("the record is nested deeper than the limit of about 1,000 levels") from None
        except ValueError as error:
            raise RecordError(f"the record is not valid JSON: {str(error).partition(': line')[0]}") from None
    if isinstance(record, Mapping):
        return record
    if isinstance(raw, UnreadableRecord):
        raise RecordError(raw.cause)
    raise RecordError("the record is not an object with named fields")
