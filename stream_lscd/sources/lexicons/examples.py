"""Annotated examples: records with a text, a marked target word and labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_lscd.domain.errors import RecordError, SettingsError, SourceError
from stream_lscd.domain.usage import CONTEXT_CHARACTERS, Usage, parse_bracketed_usage
from stream_lscd.sources.documents import parse_span
from stream_lscd.sources.opening import read_plain_records


class Example(NamedTuple):
    usage: Usage
    fields: dict[str, Any]  # the non-empty values by lower-case name
    location: str  # path and line number, for error messages


def read_examples(path: Path, required_fields: Sequence[str]) -> Iterator[Example]:
    """Yield the examples in `path`, skipping unlabelled ones: those whose last required field is empty."""
    label_field = required_fields[-1]
    for line, record in read_plain_records(path):
        location = f"{path}, line {line}"
        values = {str(name).strip().lower(): value for name, value in record.items()}
        fields = {name: value for name, value in values.items() if value is not None and str(value).strip()}
        if label_field in values and label_field not in fields:
            continue
        if missing := [name for name in ("text", *required_fields) if name not in fields]:
            raise SourceError(
                f"{location}: it has no {missing[0]} field "
                f"(fields: {', '.join(list(fields)[:20])}; required: text, {', '.join(required_fields)})."
            )
        try:
            # `encode` raises on undecodable bytes.
            "".join(map(str, fields.values())).encode()
            yield Example(_parse_usage(fields), fields, location)
        except (RecordError, SettingsError) as error:
            raise SourceError(f"{location}: {error}") from None
        except UnicodeEncodeError:
            raise SourceError(f"{location}: undecodable bytes. Save the file as UTF-8.") from None


def _parse_usage(fields: dict[str, Any]) -> Usage:
    """The target is at the offsets `start` and `end`, or else in [brackets]."""
    text = str(fields["text"])
    if "start" not in fields:
        return parse_bracketed_usage(text)
    _, start, end = parse_span(text, "", fields["start"], fields.get("end"))
    return Usage(text, start, end).clip_context(CONTEXT_CHARACTERS)
