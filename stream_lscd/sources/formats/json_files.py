"""JSON Lines, a JSON array of records, or a JSON object that contains such an array."""

import codecs
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import ijson

from stream_lscd.domain.errors import RecordError, SourceError
from stream_lscd.domain.field_names import is_metadata_name
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import MAX_RECORD_CHARACTERS, NumberedRecord, UnreadableRecord, parse_fields
from stream_lscd.sources.formats import delimited
from stream_lscd.sources.formats.base import FileFormat, InputFile
from stream_lscd.sources.text import read_lines

# The number of ijson parser events that are inspected to locate the records.
_MAX_SAMPLED_EVENTS = 3000
_MAX_DEPTH = 1000


def _matches_file(file: InputFile) -> bool:
    if file.suffix in (*FORMAT.suffixes, *delimited.FORMAT.suffixes):
        return file.suffix in FORMAT.suffixes
    # OCR text may start with a bracket, and a log may start with a truncated line.
    start = b"".join(file.stripped_head[:200].split())
    first_lines = file.stripped_head.split(b"\n", 5)[:5]
    return start.startswith((b'{"', b"[{")) or any(line.startswith(b'{"') for line in first_lines)


def _read_records(file: InputFile) -> Iterator[NumberedRecord | None]:
    encoding = file.options.encoding or json.detect_encoding(file.head)
    prefix = _find_record_prefix(file.decode_head(encoding).lstrip(), file.options)
    return _read_json_lines(file, encoding) if prefix is None else _read_json_items(file, encoding, prefix)


def _read_json_lines(file: InputFile, encoding: str) -> Iterator[NumberedRecord | None]:
    line_number = 0
    for line in read_lines(file.stream, encoding, file.is_growing, _is_complete_record):
        if line is None:
            yield None
            continue
        line_number += 1
        if not line.isspace():
            yield line_number, line


def _is_complete_record(line: str) -> bool:
    try:
        return line.rstrip().endswith("}") and bool(parse_fields(line))
    except RecordError:
        return False


def _find_record_prefix(head: str, options: ReadOptions) -> str | None:
    """Return the ijson prefix of the records in a file that starts with `head`, or None for JSON Lines."""
    is_array = head[:1] == "[" and head[1:].lstrip()[:1] in ("{", "]")
    if not is_array and head[:1] != "{":
        return None
    # The field names, including nested ones, of the root object (prefix "") and of each array's items.
    names_by_prefix = defaultdict[str, set[str]](set)
    with suppress(ijson.JSONError):
        for path, event, _ in islice(ijson.parse(head.encode()), _MAX_SAMPLED_EVENTS):
            if event in ("string", "number", "null", "start_array") and path:
                array_path, separator, name = f".{path}".rpartition(".item.")
                names_by_prefix[f"{array_path}.item"[1:] if separator else ""].add(name.removeprefix("."))
    mappings = {prefix: options.map_fields(names) for prefix, names in names_by_prefix.items()}
    candidates = sorted(
        (prefix for prefix, mapping in mappings.items() if mapping.text and (mapping.time or mapping.period)), key=len
    )
    has_single_root = "}\n{" not in head.replace("\r", "")
    is_root_ambiguous = has_single_root and len(candidates) > 1 and candidates[0] == ""
    if is_root_ambiguous and all(map(is_metadata_name, mappings[""].text)):
        # The root's title and date describe the export, not a document.
        del candidates[0]
    prefix = next(iter(candidates), "item" if is_array else "")
    is_json_lines = not prefix and head.partition("\n")[0].strip() != "{"
    return None if is_json_lines else prefix


def _read_json_items(file: InputFile, encoding: str, prefix: str) -> Iterator[NumberedRecord]:
    reader, count = _LimitedReader(file.stream, encoding), 0
    try:
        for count, item in enumerate(ijson.items(reader, prefix, multiple_values=True, use_float=True), 1):
            reader.record_characters = 0
            yield count, item if isinstance(item, dict) else UnreadableRecord(str(item), "the record is not an object")
    except ijson.JSONError as error:
        cause = " ".join(str(error).split()[:25])
        raise SourceError(f"the input is not valid JSON after record {count:,}: {cause}") from None
    except UnicodeError:
        raise SourceError(f"the input is not {encoding} after record {count:,}. Set --encoding.") from None


class _LimitedReader:
    """Transcodes `stream` to UTF-8 for ijson, and enforces the limits on record size and nesting depth."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._reader = codecs.getreader(encoding)(stream)
        self.record_characters = 0  # the caller resets this after each record

    def read(self, size: int) -> bytes:
        text = self._reader.read(size, size) if size else ""
        self.record_characters += len(text)
        if self.record_characters > MAX_RECORD_CHARACTERS:
            raise SourceError(f"a record has more than {MAX_RECORD_CHARACTERS:,} characters.")
        if text.count("[") + text.count("{") - text.count("]") - text.count("}") > _MAX_DEPTH:
            raise SourceError(f"the input is nested more than {_MAX_DEPTH:,} levels deep.")
        return text.removeprefix("\ufeff").encode()


FORMAT = FileFormat((".jsonl", ".ndjson", ".json"), _matches_file, _read_records)
