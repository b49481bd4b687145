"""The read-only Python API. Slow modules are imported inside the methods, so that queries start quickly."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_lscd.analysis.status import get_status, list_held_days
from stream_lscd.analysis.usages import iterate_usage_rows
from stream_lscd.domain import rows as row_types
from stream_lscd.domain.errors import LscdError, import_optional_dependency
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.domain.rows import Row, select_fields
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.storage import DEFAULT_STATE
from stream_lscd.storage.store import Store, back_up_store, open_reader

if TYPE_CHECKING:
    from stream_lscd.models.model_set import LoadedModels

_FRAME_FIELDS_BY_METHOD = {
    "scores": row_types.SCORE_FIELDS,
    "events": row_types.EVENT_FIELDS,
    "senses": row_types.SENSE_FIELDS,
    "usages": row_types.USAGE_FIELDS,
    "rejects": row_types.REJECT_FIELDS,
    "preview": row_types.PREVIEW_FIELDS,
    "substitutes": row_types.SUBSTITUTE_FIELDS,
    "probes": row_types.PROBE_FIELDS,
    "compare": {},
    "similar": {},
    "polysemy": {},
}
# Without these, pandas would infer float for ids with a missing value, and object for a column of None.
_NULLABLE_DTYPES = {int | None: "Int64", float | None: "float64", bool | None: "boolean"}


class Results:
    """Reads the store in the directory `state`, as dicts with the fields that the command line prints.

    Each call reads one snapshot, also while a run is writing, and needs no write access.
    A `word` or `period` of None selects all of them. `on_progress` receives `Progress` values.

    >>> for row in Results("state/news").scores(word="remote"):  # doctest: +SKIP
    ...     print(row["period"], row["jsd"])
    """

    def __init__(self, state: str | os.PathLike[str] = DEFAULT_STATE) -> None:
        self.state, self._device = Path(state), "auto"
        self._models_by_store_id: dict[str, LoadedModels] = {}

    def scores(
        self, word: str | None = None, period: str | None = None, after: int = 0, last: int | None = None
    ) -> list[Row]:
        """Return the score rows with a `seq` above `after` in `seq` order, or only the `last` of them."""
        with open_reader(self.state) as store:
            return store.scores.list_rows(word, period, after, last)

    def events(
        self, word: str | None = None, period: str | None = None, after: int = 0, last: int | None = None
    ) -> list[Row]:
        """Return the events with their evidence, selected as in `scores`. Their `seq` is separate."""
        with open_reader(self.state) as store:
            return store.events.list_rows(word, period, after, last)

    def superseded(self, word: str | None = None) -> list[Row]:
        """Return the score rows that `Tracker.redo_words` has replaced, as they were published."""
        with open_reader(self.state) as store:
            return store.scores.list_superseded_rows(word)

    def preview(self, word: str | None = None) -> list[Row]:
        """Return the provisional scores of open periods, which a following run computes while idle."""
        with open_reader(self.state) as store:
            return store.previews.list_rows(word)

    def senses(self, word: str | None = None, all_usages: bool = False) -> list[Row]:
        """Return each sense with its label, its quotations and its share of each period.

        The search for a first attestation recognizes unsampled usages by their collocations. With `all_usages`
        it loads the model and embeds them, which is slow.
        """
        return list(self.iterate_senses(word, all_usages))

    def iterate_senses(self, word: str | None = None, all_usages: bool = False) -> Iterator[Row]:
        """Yield the rows of `senses`, computing each word's when they are reached."""
        from stream_lscd.analysis.senses import iterate_sense_rows

        with open_reader(self.state) as store:
            embed = self._load_models(store).encoder.embed_usages if all_usages else None
            for name in store.words.select_words(word):
                yield from iterate_sense_rows(store, name, embed)

    def usages(self, word: str | None = None, period: str | None = None, vectors: bool = False) -> Iterator[Row]:
        """Yield the stored usages by word and period.

        The sampled ones come first, and have a cluster, a sense and, with `vectors`, a vector.
        """
        with open_reader(self.state) as store:
            store.periods.validate_name(period)
            period_names = [period] if period is not None else [stored.name for stored in store.periods.list_periods()]
            for name in store.words.select_words(word):
                resolver = store.senses.load_resolver(name)
                for period_name in period_names:
                    yield from iterate_usage_rows(store, name, period_name, resolver, vectors)

    def substitutes(self, word: str | None = None) -> list[Row]:
        """Return the substitutes in each period that `Tracker.find_substitutes` has processed."""
        from stream_lscd.analysis.substitutes import iterate_substitute_rows

        with open_reader(self.state) as store:
            return [row for name in store.words.select_words(word) for row in iterate_substitute_rows(store, name)]

    def probes(self, word: str | None = None) -> list[Row]:
        """Return each proposition of `Tracker.probe`, with its accuracy and its answers in each period."""
        from stream_lscd.analysis.probes import iterate_probe_rows

        with open_reader(self.state) as store:
            return [row for name in store.words.select_words(word) for row in iterate_probe_rows(store, name)]

    def rejects(self, limit: int | None = None) -> list[Row]:
        """Return up to `limit` held dates, rejected records and late records, with cause and location."""
        with open_reader(self.state) as store:
            rows = []
            for day in list_held_days(store):
                cause = f"{day['cause']}; documents: {day['n_documents']:,}"
                rows.append(select_fields(row_types.REJECT_FIELDS, day | {"kind": "held", "cause": cause}))
            return (rows + store.rejects.list_rows(limit=limit))[:limit]

    def status(self) -> Row:
        """Return the settings, the periods by state, the live sources, and the record counts by outcome."""
        with open_reader(self.state) as store:
            return get_status(store)

    def compare(self, earlier: str, later: str, word: str | None = None) -> list[Row]:
        """Score the change between two ranges, such as "1810..1860" and "1960..2010", largest first."""
        from stream_lscd.analysis.comparison import compare_ranges

        with open_reader(self.state) as store:
            return compare_ranges(store, store.words.select_words(word), str(earlier), str(later))

    def check(
        self, word: str | None = None, rounds: int = 1, seed: int = 0, on_progress: ProgressListener | None = None
    ) -> Row:
        """Count false alarms: the alerts after shuffling the documents' dates `rounds` times from `seed`."""
        from stream_lscd.analysis.false_alarms import measure_false_alarms

        with open_reader(self.state) as store:
            return measure_false_alarms(store, store.words.select_words(word), rounds, seed, on_progress)

    def similar(
        self,
        sentence: str,
        word: str | None = None,
        count: int = 10,
        all_words: bool = False,
        all_usages: bool = False,
        on_progress: ProgressListener | None = None,
    ) -> list[Row]:
        """Return the `count` usages nearest to "a `sentence` with the [word]", and the earliest similar ones.

        It searches the usages of `word`, which defaults to the bracketed one, or with `all_words` of every
        word. `all_usages` also embeds the unsampled usages, which is slow. The first call loads the model.
        """
        from stream_lscd.analysis.similarity import find_similar_usages

        query = parse_bracketed_usage(sentence)
        with open_reader(self.state) as store:
            word = None if all_words else store.words.resolve_form(word or query.text[query.start : query.end])
            models = self._load_models(store)
            return find_similar_usages(store, models, query, word, max(count, 1), all_usages, on_progress)

    def polysemy(self, word: str, period: str | None = None) -> list[Row]:
        """Return examples from distant grid cells, to explain the `polysemy` score of `word` in `period`."""
        from stream_lscd.analysis.polysemy_cells import list_polysemy_cells

        with open_reader(self.state) as store:
            store.words.validate_word(word)
            return list_polysemy_cells(store, word, period)

    def frame(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Return the rows of the method `name` as a pandas DataFrame: `frame("scores", word="remote")`."""
        if (fields := _FRAME_FIELDS_BY_METHOD.get(name)) is None:
            raise LscdError(f"There is no frame of {name!r}. Choose from: {', '.join(_FRAME_FIELDS_BY_METHOD)}.")
        pandas = import_optional_dependency("pandas", "A DataFrame")
        rows = list(getattr(self, name)(*arguments, **options))
        dtypes = {field: _NULLABLE_DTYPES[kind] for field, kind in fields.items() if kind in _NULLABLE_DTYPES}
        return pandas.DataFrame(rows, columns=None if rows else list(fields)).astype(dtypes)

    def backup(self, destination: str | os.PathLike[str]) -> None:
        """Copy a snapshot of the store into the new directory `destination`."""
        back_up_store(self.state, Path(destination))

    def _load_models(self, store: Store) -> "LoadedModels":
        from stream_lscd.inference.stored_models import get_encoder_spec
        from stream_lscd.models.model_set import load_models

        if (store_id := store.metadata.store_id) not in self._models_by_store_id:
            self._models_by_store_id = {store_id: load_models(get_encoder_spec(store), device=self._device)}
        return self._models_by_store_id[store_id]
