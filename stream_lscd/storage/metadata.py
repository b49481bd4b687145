"""The `meta` table, as typed attributes, and the `head` table."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.settings import Settings
from stream_lscd.storage.repository import Repository, decode_blob, encode_blob

if TYPE_CHECKING:
    from stream_lscd.domain.polysemy_grid import PolysemyGrid
    from stream_lscd.domain.thresholds import Thresholds


class ModelMetadata(TypedDict):
    name: str
    revision: str
    head: str | None
    sed_name: NotRequired[str]  # the masked LM, if it is not the encoder; absent in store format 1
    sed_revision: NotRequired[str]
    # These two are set when the model is first loaded.
    precision: NotRequired[str]
    thresholds: NotRequired[dict[str, Any]]
    has_failed: NotRequired[bool]  # set if the first load failed


class SourceStatus(TypedDict):
    name: str
    state: str
    behind: int | None
    problem: str | None


class Heartbeat(TypedDict):
    at: float  # Unix time
    sources: list[SourceStatus]  # empty if the writer has failed


# Outlier days, as ordinals: those up to "through", and those from "from" on, whose [day, count] are in "days".
HeldDays = TypedDict("HeldDays", {"through": int | None, "from": int, "days": list[list[int]]}, total=False)


class _Entry[Value]:
    """A JSON value under `key`. Each read decodes a new object, so a change takes an assignment."""

    def __init__(self, key: str, default: Value | None = None) -> None:
        self._key, self._default_json = key, json.dumps(default)

    def __get__(self, repository: MetadataRepository, _owner: type | None = None) -> Value:
        query = "SELECT value FROM meta WHERE name = ? AND value != 'null'"
        return cast(Value, json.loads(repository._fetch_value(query, self._key) or self._default_json))

    def __set__(self, repository: MetadataRepository, value: Value) -> None:
        # An unchanged value dirties no page, so the commits of an idle writer cause no disk write.
        statement = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2"
        repository._execute(statement, self._key, json.dumps(value))


class MetadataRepository(Repository):
    # Set when the store is created.
    store_id = _Entry[str]("store")
    settings_values = _Entry[dict[str, Any]]("settings", {})  # from `Settings.to_options`
    read_option_values = _Entry[dict[str, Any]]("reading", {})  # the fields of `ReadOptions`
    model = _Entry[ModelMetadata]("model")
    forms = _Entry[dict[str, list[str]]]("forms", {})  # empty if the words come from located usages
    former_targets = _Entry[list[dict[str, list[str]]]]("former_targets", [])
    grid_values = _Entry[Any]("grid")  # the fields of `PolysemyGrid`; None until the model is first loaded

    # Run options that later runs inherit.
    lateness = _Entry[str | None]("lateness")
    keep_documents = _Entry[str | None]("keep_documents")
    keep_vectors = _Entry[int | str | None]("keep_vectors")

    # Ingestion state.
    record_counts = _Entry[dict[str, int]]("counts", {})  # by outcome, without late and rejected records
    unfinished_sources = _Entry[list[str]]("unfinished", [])
    overwritten_sources = _Entry[list[str]]("overwritten", [])
    validated_sources = _Entry[list[str]]("proven", [])  # live sources that have had a readable record
    late_date_orders = _Entry[dict[str, str]]("late_orders", {})  # by source, to parse late records again
    recent_freshness = _Entry[list[bool]]("fresh", [])  # whether each of the latest documents was current
    event_time = _Entry[float | None]("event_time")
    held_days = _Entry[HeldDays]("held", {})
    heartbeat = _Entry[Heartbeat | None]("live")  # None without live sources, and after a clean stop

    edit_count = _Entry[int]("n_edits", 0)
    # The "id" and "result" of the last queued command, committed together with its effect.
    last_command = _Entry[dict[str, Any] | None]("last_command")

    def get_values(self, attributes: Iterable[str]) -> dict[str, Any]:
        return {attribute: getattr(self, attribute) for attribute in attributes}

    def put_values(self, values: Mapping[str, Any]) -> None:
        for attribute, value in values.items():
            setattr(self, attribute, value)

    def has_settings(self) -> bool:
        return bool(self.settings_values)

    def get_settings(self) -> Settings:
        return Settings.from_options(self.settings_values)

    def get_read_options(self) -> ReadOptions:
        return ReadOptions(**self.read_option_values)

    def get_thresholds(self) -> Thresholds:
        """Raise KeyError if the model has never been loaded."""
        from stream_lscd.domain.thresholds import Thresholds

        return Thresholds(**self.model["thresholds"])

    def get_grid(self) -> PolysemyGrid:
        from stream_lscd.domain.polysemy_grid import PolysemyGrid

        return PolysemyGrid(*self.grid_values)

    def increment_edit_count(self) -> None:
        """Invalidate the response caches of servers after a change that publishes no score."""
        self.edit_count += 1

    def get_head(self) -> bytes | None:
        """Return the safetensors file of the sense head, if the store has one."""
        data = self._fetch_value("SELECT data FROM head")
        return decode_blob(data) if data else None

    def put_head(self, head: bytes | None) -> None:
        self._execute("REPLACE INTO head VALUES (1, ?)", head and encode_blob(head))
