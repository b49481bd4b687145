"""Lookup of record fields by name, and detection of each field's role from conventional names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

FILE_DATE_FIELD = "file date"
# In order of priority. "date" precedes "time", which may be only the time of day if both are present.
_NAMES_BY_ROLE = {
    "time": "date time published publishedat publisheddate publishdate pubdate publicationdate datepublished "
    "webpublicationdate datetime timestamp year createdat created createdutc filedate",
    "text": "text body content fulltext articletext bodytext articlebody article sentence context message "
    "abstract description summary headline title",
    "id": "id docid documentid identifier guid url",
    "source": "source publication outlet publisher",
    "period": "period grouping",
    "word": "word lemma",
    "start": "start",
    "end": "end",
    "span": "indexestargettoken",
}
SINGLE_FIELD_ROLES = tuple(role for role in _NAMES_BY_ROLE if role not in ("time", "text"))
# The headline is prepended to a text field with any other name.
_COMPLETE_TEXT_NAMES = ("text", "sentence", "context", "message", "headline", "title")
_FALLBACK_TEXT_NAMES = ("description", "summary", "headline", "title")
# The key of the value in a wrapper object, such as {"rendered": "..."}.
_WRAPPER_KEYS = ("rendered", "main", "name", "value", "$date", "$oid")


class FieldIndex:
    """Finds fields among `names`, ignoring case and punctuation. A missing field is None."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._by_path: dict[str, Any] = {}
        self._by_leaf: dict[str, Any] = {}
        for name in sorted(names, key=lambda name: str(name).count(".")):
            parent, dot, leaf = str(name).rpartition(".")
            self._by_path.setdefault(_normalize_name(name), name)
            if leaf in _WRAPPER_KEYS:
                self._by_path.setdefault(_normalize_name(parent), name)
            if dot:
                self._by_leaf.setdefault(_normalize_name(leaf), name)

    def find_field(self, name: str) -> Any:
        return self._by_path.get(_normalize_name(name))

    def find_fields(self, names: str) -> tuple[Any, ...]:
        """Find the comma-separated `names`, unless the whole string is the name of one field."""
        fields = map(self.find_field, [names] if self.find_field(names) else split_names(names))
        return tuple(field for field in fields if field is not None)

    def detect_field(self, role: str) -> Any:
        names = _NAMES_BY_ROLE[role].split()
        # Other roles ignore nested fields: an author's id or an image's title is not the record's.
        tables = (self._by_path, self._by_leaf) if role in ("time", "text") else (self._by_path,)
        candidates = [(table, name) for table in tables for name in names if name not in _FALLBACK_TEXT_NAMES]
        candidates += [(self._by_path, name) for name in names]
        return next((table[name] for table, name in candidates if name in table), None)

    def detect_time_fields(self) -> tuple[Any, ...]:
        if (field := self.detect_field("time")) is None:
            return ()
        if _normalize_name(field) == "year" and self.find_field("month"):
            return tuple(filter(None, (field, self.find_field("month"), self.find_field("day"))))
        return (field,)

    def detect_text_fields(self) -> tuple[Any, ...]:
        if (field := self.detect_field("text")) is None:
            return ()
        headline = self.find_field("headline") or self.find_field("title")
        if headline and headline != field and _normalize_name(field) not in _COMPLETE_TEXT_NAMES:
            return headline, field
        return (field,)


def is_metadata_name(name: Any) -> bool:
    """Return whether a text field called `name` could describe a collection instead of a document."""
    return _normalize_name(name) in (*_FALLBACK_TEXT_NAMES, "message")


def flatten_record(record: Mapping[Any, Any], prefix: str = "", max_depth: int = 8) -> dict[Any, Any]:
    """Move nested fields to the top level, under dotted names such as "headline.main"."""
    fields = {}
    for name, value in record.items():
        if type(value) is dict and max_depth:
            fields.update(flatten_record(value, f"{prefix}{name}.", max_depth - 1))
        else:
            fields[f"{prefix}{name}" if prefix else name] = value
    return fields


def split_names(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def _normalize_name(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())
