"""The `dictionary`, `substitutes` and `probes` tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_lscd.storage.repository import Repository, decode_blob, encode_blob

if TYPE_CHECKING:
    from stream_lscd.domain.arrays import FloatArray
    from stream_lscd.domain.probes import Probe


class EmbeddedDefinitions(NamedTuple):
    definitions: Sequence[tuple[str, str]]  # (id, text)
    vectors: FloatArray  # one row per definition
    tag_counts: Sequence[int] = ()  # likewise, or empty if the dictionary was stored without them


class SubstituteSettings(NamedTuple):
    """The substitutes of two periods are comparable only if these are equal."""

    model: str
    revision: str
    usage_count: int


class StoredSubstitutes(NamedTuple):
    period: str
    model: str
    usages: Sequence[tuple[int, list[str]]]  # (cluster id, substitutes)


class DictionaryRepository(Repository):
    def get_definitions(self, word: str) -> EmbeddedDefinitions | None:
        data = self._fetch_value("SELECT data FROM dictionary WHERE word = ?", word)
        return EmbeddedDefinitions(*decode_blob(data)) if data else None

    def replace_definitions(self, definitions_by_word: Mapping[str, EmbeddedDefinitions]) -> None:
        self._execute("DELETE FROM dictionary")
        rows = ((word, encode_blob(definitions)) for word, definitions in definitions_by_word.items())
        self._execute_many("INSERT INTO dictionary VALUES (?, ?)", rows)


class SubstituteRepository(Repository):
    def get_settings(self, word: str) -> SubstituteSettings | None:
        row = self._execute("SELECT model, revision, n_usages FROM substitutes WHERE word = ?", word).fetchone()
        return SubstituteSettings(*row) if row else None

    def has_revision(self, revision: str) -> bool:
        """Return whether the model with `revision` has produced any stored substitutes."""
        return bool(self._fetch_value("SELECT 1 FROM substitutes WHERE revision = ?", revision))

    def list_periods(self, word: str) -> list[str]:
        return self._fetch_column("SELECT period FROM substitutes WHERE word = ?", word)

    def iterate_substitutes(self, word: str) -> Iterator[StoredSubstitutes]:
        """Yield the substitutes of each period, oldest first."""
        query = "SELECT period, model, data FROM substitutes JOIN scores USING (word, period) WHERE word = ?"
        for period, model, data in self._execute(f"{query} ORDER BY seq", word).fetchall():
            yield StoredSubstitutes(period, model, decode_blob(data))

    def put_substitutes(
        self, word: str, period: str, settings: SubstituteSettings, usages: Iterable[tuple[int, list[str]]]
    ) -> None:
        """`usages` has (cluster id, substitutes)."""
        statement = "INSERT INTO substitutes VALUES (?, ?, ?, ?, ?, ?)"
        self._execute(statement, word, period, *settings, encode_blob(list(usages)))

    def delete_incompatible_substitutes(self, word: str, settings: SubstituteSettings) -> None:
        """Delete the substitutes of `word` that were generated with other `settings`."""
        statement = "DELETE FROM substitutes WHERE word = ? AND (model, revision, n_usages) != (?, ?, ?)"
        self._execute(statement, word, *settings)


class ProbeRepository(Repository):
    def list_probes(self, word: str) -> list[Probe]:
        from stream_lscd.domain.probes import Probe

        data = self._fetch_value("SELECT data FROM probes WHERE word = ?", word)
        return [Probe(*fields) for fields in decode_blob(data)] if data else []

    def put_probes(self, word: str, probes: Sequence[Probe]) -> None:
        self._execute("REPLACE INTO probes VALUES (?, ?)", word, encode_blob(probes))
