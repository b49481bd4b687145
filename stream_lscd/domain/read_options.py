"""The options that control record parsing, and the field mappings derived from them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.field_names import SINGLE_FIELD_ROLES, FieldIndex, split_names
from stream_lscd.domain.settings import format_option_name

_CONDITION = re.compile(r"([^=]+?) *(!?)=(.*)", re.DOTALL)
_CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "coarse_dates": ("reject", "middle"), "markup": ("strip", "keep")}


class Condition(NamedTuple):
    """One --where filter."""

    field: Any  # None if the record lacks the field
    is_negated: bool
    values: frozenset[str]

    def matches_record(self, record: Mapping[Any, Any]) -> bool:
        value = record.get(self.field)
        values = value if isinstance(value, list) else ["" if value is None else value]
        return self.values.isdisjoint(map(_normalize_value, values)) == self.is_negated


class FieldMapping(NamedTuple):
    """The field names for each role in one record schema. A missing role is None or empty."""

    time: tuple[Any, ...]
    text: tuple[Any, ...]
    id: Any
    source: Any
    period: Any
    word: Any
    start: Any
    end: Any
    span: Any
    conditions: tuple[Condition, ...]
    extra_fields: dict[str, Any]  # by name in --keep-fields

    def describe_fields(self) -> dict[str, str]:
        names = {"time": "+".join(map(str, self.time)), "text": "+".join(map(str, self.text))}
        names |= {role: getattr(self, role) for role in SINGLE_FIELD_ROLES}
        return {role: str(name) for role, name in names.items() if name}


@dataclass(frozen=True)
class ReadOptions:
    """Persisted in the store. A later run may change any field that is not in `IMMUTABLE_FIELDS`."""

    IMMUTABLE_FIELDS = ("where", "keep_fields")

    # Do not rename or reorder: the fields are stored as JSON, which `FilePosition` also compares as text.
    time_field: str | None = None
    text_field: str | None = None
    date_order: str | None = None
    coarse_dates: str | None = None
    encoding: str | None = None
    markup: str | None = None
    where: tuple[str, ...] = ()
    keep_fields: str | None = None

    def __post_init__(self) -> None:
        where: Any = self.where
        object.__setattr__(self, "where", (where,) if isinstance(where, str) else tuple(where))
        for name in ("time_field", "text_field", "keep_fields"):
            if isinstance(names := getattr(self, name), list | tuple):
                object.__setattr__(self, name, ",".join(names))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise SettingsError(f"{format_option_name(name)} is {value!r}; it must be {' or '.join(choices)}.")
        self._parse_conditions()
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(f"--encoding {self.encoding} is unknown; try utf-8 or cp1252.") from None

    def find_conflicting_option(self, previous: "ReadOptions") -> str | None:
        """Return an option that would parse records read with `previous` into different documents."""
        for name in ("time_field", "text_field", "markup", "date_order", "encoding"):
            previous_value = getattr(previous, name)
            # Setting one of these two for the first time affects only records that were rejected.
            is_compatible = name in ("date_order", "encoding") and not previous_value
            if previous_value != getattr(self, name) and not is_compatible:
                return name
        return None

    def map_fields(self, names: Iterable[Any]) -> FieldMapping:
        """Assign roles to the field `names` of a record."""
        index = FieldIndex(names)
        conditions = self._parse_conditions()
        return FieldMapping(
            time=index.find_fields(self.time_field) if self.time_field else index.detect_time_fields(),
            text=index.find_fields(self.text_field) if self.text_field else index.detect_text_fields(),
            **{role: index.detect_field(role) for role in SINGLE_FIELD_ROLES},
            conditions=tuple(condition._replace(field=index.find_field(condition.field)) for condition in conditions),
            extra_fields={name: index.find_field(name) for name in split_names(self.keep_fields)},
        )

    def find_missing_fields(self, names: Iterable[Any]) -> set[str]:
        """Return the fields that --text-field, --keep-fields or --where refer to but `names` lacks."""
        index = FieldIndex(names)
        requested = split_names(self.text_field) + split_names(self.keep_fields)
        requested += [condition.field for condition in self._parse_conditions()]
        return {name for name in requested if index.find_field(name) is None}

    def _parse_conditions(self) -> list[Condition]:
        conditions = []
        for text in self.where:
            if not (match := _CONDITION.fullmatch(text)):
                raise SettingsError(f"--where is {text!r}; it must be field=value, field=a|b or field!=value.")
            field, negation, values = match.groups()
            conditions.append(Condition(field, bool(negation), frozenset(map(_normalize_value, values.split("|")))))
        return conditions


def _normalize_value(value: Any) -> str:
    return str(value).strip().casefold().removesuffix(".0")
