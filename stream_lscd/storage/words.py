"""The `words` table, and the periods that a word skips (`gaps`) or awaits a backfill in (`owed`)."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import product

from stream_lscd.domain.errors import NotFoundError
from stream_lscd.domain.periods import Period
from stream_lscd.domain.usage import get_headword
from stream_lscd.storage.metadata import MetadataRepository
from stream_lscd.storage.repository import Repository

_PENDING_TABLES = ("owed", "work", "previews", "rehearsed")
_DERIVED_TABLES = ("owed", "vectors", "samples", "clusters", "senses", "gaps", "inherited", "rehearsed", "substitutes")


class WordRepository(Repository):
    """Retired words are included unless a method says otherwise. Lists are sorted."""

    def list_words(self, is_retired: bool | None = None) -> list[str]:
        query = "SELECT word FROM words WHERE ?1 IS NULL OR is_retired = ?1 ORDER BY word"
        return self._fetch_column(query, is_retired)

    def list_scored_words(self, period: Period) -> list[str]:
        """Return the active words that get a score row in `period`."""
        query = (
            "SELECT word FROM words WHERE since <= ? AND NOT is_retired "
            "AND word NOT IN (SELECT word FROM gaps WHERE period = ?) ORDER BY word"
        )
        return self._fetch_column(query, period.rank, period.name)

    def list_backfill_words(self, period: Period) -> list[str]:
        """Return the words that were added or redone after `period` closed, and have no row in it yet."""
        return self._fetch_column("SELECT word FROM owed WHERE period = ? ORDER BY word", period.name)

    def has_backfills(self) -> bool:
        return bool(self._fetch_value("SELECT 1 FROM owed"))

    def count_words(self) -> int:
        return int(self._fetch_value("SELECT count(*) FROM words"))

    def select_words(self, word: str | None = None) -> list[str]:
        """Return `[word]` after validating it, or all words for None."""
        self.validate_word(word)
        return self.list_words() if word is None else [word]

    def validate_word(self, word: str | None) -> None:
        """Raise NotFoundError unless `word` is None or a word of the store."""
        if word is not None and not self._fetch_value("SELECT 1 FROM words WHERE word = ?", word):
            words = self.list_words()
            suggestions = ", ".join(get_close_matches(word, words) or words[:10])
            raise NotFoundError(f"This store does not track {word!r}. Its words include: {suggestions}.")

    def resolve_form(self, form: str) -> str:
        """Return the word that has `form` as its name, headword or inflection, or raise NotFoundError."""
        words, folded_form = self.list_words(), form.strip().casefold()
        if form in words:
            return form
        for word in words:
            if folded_form in (word.casefold(), get_headword(word).casefold()):
                return word
        for word, forms in MetadataRepository(self._connection).forms.items():
            if any(entry.lstrip("=").casefold() == folded_form for entry in forms):
                return word
        return self.select_words(form)[0]

    def add_words(self, words: Iterable[str], first_rank: str = "") -> None:
        """Score `words` from the period with `first_rank` on, unless they already start earlier."""
        self._execute_many(
            "INSERT INTO words (word, since) VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET since = excluded.since WHERE excluded.since < since",
            ((word, first_rank) for word in words),
        )

    def retire_word(self, word: str) -> None:
        """Stop scoring `word`, and delete its unpublished results."""
        self._execute("UPDATE words SET is_retired = 1 WHERE word = ?", word)
        self._delete_word_rows(word, _PENDING_TABLES)

    def start_revision(self, word: str) -> None:
        """Reactivate `word` with the next revision, and delete what was derived from its usages.

        Its published scores and events keep their seq, but are no longer selected by word or period.
        """
        self._delete_word_rows(word, _DERIVED_TABLES)
        for table in ("scores", "events"):
            self._execute(f"UPDATE {table} SET word = NULL, period = NULL WHERE word = ?", word)
        self._execute("UPDATE words SET is_retired = 0, revision = revision + 1 WHERE word = ?", word)

    def list_gaps(self) -> list[tuple[str, str]]:
        """Return each (word, period name) that is not scored because its documents were unavailable."""
        return self._execute("SELECT word, period FROM gaps").fetchall()

    def add_gaps(self, words: Iterable[str], periods: Iterable[str]) -> None:
        self._execute_many("INSERT OR IGNORE INTO gaps VALUES (?, ?)", product(periods, words))

    def add_backfills(self, words: Iterable[str], periods: Iterable[str]) -> None:
        self._execute_many("INSERT INTO owed VALUES (?, ?)", product(periods, words))

    def add_full_backfill(self, word: str) -> None:
        """Schedule `word` for every closed period from its first period on."""
        self._execute(
            "INSERT OR IGNORE INTO owed SELECT name, word FROM periods JOIN words ON since <= rank "
            "WHERE state = 'closed' AND word = ?",
            word,
        )

    def _delete_word_rows(self, word: str, tables: Iterable[str]) -> None:
        for table in tables:
            self._execute(f"DELETE FROM {table} WHERE word = ?", word)
