"""The Python API for writing to a store. It delegates to `engine` and `analysis`."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from stream_lscd.api.results import Results
from stream_lscd.domain import commands
from stream_lscd.domain.errors import LscdError, SettingsError, StoreError
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.domain.rows import Row
from stream_lscd.domain.settings import RunOptions, Settings
from stream_lscd.engine.command_client import execute_command
from stream_lscd.engine.configuration import Configuration
from stream_lscd.engine.rebuild import StoreRebuilder
from stream_lscd.engine.run import Run
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.models.model_files import locate_model
from stream_lscd.sources.addresses import Address
from stream_lscd.sources.lexicons.word_lists import WordLists, read_targets
from stream_lscd.sources.lexicons.wordnet import WordNet
from stream_lscd.sources.opening import SourceArgument, SourceReference, normalize_sources
from stream_lscd.storage import DEFAULT_STATE
from stream_lscd.storage.store import open_reader, open_writer


@dataclass
class Summary:
    """The outcome of one run."""

    # Record counts by outcome: used, without_target, filtered, repeated, late and rejected.
    records: dict[str, int] = field(default_factory=dict)
    n_unchanged_files: int = 0
    # The names of the periods that the run closed.
    closed: list[str] = field(default_factory=list)
    # By word, the score row with the largest change in those periods.
    peaks: dict[str, Row] = field(default_factory=dict)

    def add_period(self, rows: Sequence[Row]) -> None:
        """Update `closed` and `peaks` with the score `rows` of one period."""
        self.closed.append(rows[0]["period"])
        for row in rows:
            if row["change"] is not None and row["change"] >= self.peaks.get(row["word"], row)["change"]:
                self.peaks[row["word"]] = row


class Tracker(Results):
    """Tracks the meanings of words through dated text, in a persistent store in the directory `state`.

    `options` are those of `stream-lscd run`, with underscores: `targets`, `period`, `model`, `preset`,
    `max_usages`, `time_field` and so on. The store records them, so later trackers need only `state`.
    `like` is another store to take them from. `device` is "auto", "cpu" or "cuda". `ray` is the address
    of a Ray cluster, on which up to `ray_workers` workers scan, embed and score.

    While another run is writing, the methods that edit words, senses or explanations pass their command
    to that run, and block until it is done.

    >>> tracker = Tracker("state/news", targets=["remote", "mask"], period="month")  # doctest: +SKIP
    >>> tracker.run("news.jsonl.gz").closed  # doctest: +SKIP
    >>> tracker.scores(word="remote")  # doctest: +SKIP

    Clustering follows Periti et al. (2022), "What is done is done", and the replacement score
    Periti et al. (2024), "Analyzing semantic change through lexical replacements".
    """

    def __init__(
        self,
        state: str | os.PathLike[str] = DEFAULT_STATE,
        *,
        device: str = "auto",
        ray: str | None = None,
        ray_workers: int | None = None,
        like: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(state)
        self._configuration, self._device = Configuration(options), device
        if ray_workers is not None and ray is None:
            raise SettingsError("--ray-workers needs --ray.")
        self._cluster = None if ray is None else RayCluster(ray, ray_workers)
        if like is not None:
            with open_reader(Path(like)) as template_store:
                self._configuration = self._configuration.inherit_options(template_store)

    def run(
        self,
        *sources: SourceArgument,
        on_close: Callable[[list[Row]], None] | None = None,
        on_progress: ProgressListener | None = None,
        stop: Event | None = None,
        **options: Any,
    ) -> Summary:
        """Read `sources`, and close every period that has ended, or with `close=True` every period.

        A source is a file, a directory, "-", the URL of a queue or a feed, or an iterable of records.
        Without sources, this resumes an interrupted run. With `follow=True` it waits for more records until
        `stop` is set. `on_close` receives each period's score rows after their commit. The other `options`
        are the fields of `RunOptions`, such as `lateness`.
        """
        references, run_options, summary = list(normalize_sources(sources)), RunOptions(**options), Summary()
        if not references:
            with open_reader(self.state):  # Raises StoreError if there is nothing to resume.
                pass

        def handle_close(rows: list[Row]) -> None:
            if rows:
                summary.add_period(rows)
                if on_close:
                    on_close(rows)

        with self._connect_cluster(), open_writer(self.state) as store:
            is_new = not store.metadata.has_settings()
            run = Run(store, self._configuration, run_options, self._device, self._cluster, on_progress)
            try:
                run.process_sources(references, handle_close, stop or Event())
            except LscdError:
                if is_new and not store.sources.get_positions():
                    store.discard_settings()
                raise
        summary.records = dict(run.record_ingestor.outcome_counts)
        summary.n_unchanged_files = run.finite_ingestor.unchanged_source_count
        return summary

    def rebuild(self, old: str | os.PathLike[str], **options: Any) -> Summary:
        """Fill this new store from the store directory `old`, with this tracker's options, and score it.

        It ingests the late records, reuses the vectors, and keeps the source positions.
        `options` are those of `run`.
        """
        with open_reader(Path(old)) as old_store, open_writer(self.state) as store:
            if store.metadata.has_settings():
                raise StoreError(f"{self.state} already holds a store. Use `run` to finish an interrupted rebuild.")
            settings = self._configuration.inherit_options(old_store).resolve_settings(store, old_store)
            StoreRebuilder(old_store, store, settings).fill_store(options.get("on_progress"))
            store.commit_transaction()
            # A fully closed store stays fully closed, unless its last new period extends beyond the old end.
            old_end_day = old_store.periods.get_end_day()
            is_extended = 0 < old_end_day < store.periods.get_end_day()
            if not is_extended and not old_store.periods.list_periods("open"):
                options["close"] = True
        return self.run(**options)

    def dry_run(self, *sources: SourceArgument, on_progress: ProgressListener | None = None) -> Row:
        """Read `sources` into a temporary store. Return their statistics and a run's estimated time."""
        from stream_lscd.engine.dry_run import build_dry_run_report

        configuration, start_time = self._configuration, time.monotonic()
        with suppress(StoreError), open_reader(self.state) as store:
            configuration = configuration.inherit_options(store)
        with TemporaryDirectory() as directory, open_writer(Path(directory)) as store:
            run = Run(store, configuration, RunOptions(), self._device, None, on_progress)
            run.ingest_sources(normalize_sources(sources))
            ingestion_seconds = time.monotonic() - start_time
            report = build_dry_run_report(store, run.record_ingestor, self._device)
        return report | {"seconds": report["seconds"] + ingestion_seconds}

    def add_words(
        self, targets: WordLists, sources: Iterable[SourceArgument] = (), on_progress: ProgressListener | None = None
    ) -> Row:
        """Track more `targets`, and score their past from the recorded sources and any further `sources`.

        Returns the `words`, the scored `periods`, and the `gaps`: periods whose documents are unavailable.
        """
        command = commands.AddWords(read_targets(targets), _normalize_backfill_sources(sources))
        return self._execute_backfill(command, on_progress)

    def redo_words(
        self,
        targets: WordLists,
        sources: Iterable[SourceArgument] = (),
        allow_gaps: bool = False,
        on_progress: ProgressListener | None = None,
    ) -> Row:
        """Score `targets` again as in `add_words`, with any new forms. The new rows supersede the old.

        If a scored period would become a gap, this changes nothing and raises, unless `allow_gaps` is set.
        """
        command = commands.RedoWords(read_targets(targets), _normalize_backfill_sources(sources), allow_gaps)
        return self._execute_backfill(command, on_progress)

    def retire_words(self, *words: str) -> None:
        """Stop tracking `words`. Their published rows remain."""
        self._execute_command(commands.RetireWords(words))

    def name_sense(self, word: str, sense: int | str, name: str) -> None:
        """Set the `name` of a `sense` of `word`, given by its id or its current name."""
        self._execute_command(commands.NameSense(word, str(sense), name))

    def merge_senses(self, word: str, kept: int | str, other: int | str) -> None:
        """Count the sense `other` of `word` as the sense `kept` from now on. Each is an id or a name."""
        self._execute_command(commands.MergeSenses(word, str(kept), str(other)))

    def ignore_sense(self, word: str, sense: int | str, ignore: bool = True) -> None:
        """Exclude a `sense` of `word` (an id or a name) from later scores, or undo that: `ignore=False`."""
        self._execute_command(commands.IgnoreSense(word, str(sense), bool(ignore)))

    def seed_sense(self, word: str, name: str, examples: Sequence[str]) -> int:
        """Define the sense `name` of `word` by `examples` such as "a river [bank]", and return its id."""
        sentences = [examples] if isinstance(examples, str) else list(examples)
        return int(self._execute_command(commands.SeedSense(word, name, sentences)))

    def define(self, dictionary: str | os.PathLike[str]) -> list[str]:
        """Match all senses, also later ones, to `dictionary`: a WordNet directory or a table of definitions.

        Returns the words that it has no entry for.
        """
        return list(self._execute_command(commands.AddDictionary(Path(dictionary))))

    def find_substitutes(
        self,
        word: str | None = None,
        model: str | os.PathLike[str] | None = None,
        usages: int | None = None,
        on_progress: ProgressListener | None = None,
    ) -> list[Row]:
        """Generate substitutes for `usages` usages in each closed period without any. Returns `substitutes`.

        `model` is a masked or a generative LM. It defaults to the one used before, or else that of SED.
        """
        model_name = Settings.from_options({"model": os.fspath(model)}).model if model else None
        self._execute_command(commands.GenerateSubstitutes(word, model_name, usages), on_progress)
        return self.substitutes(word)

    def probe(self, labels: str | os.PathLike[str], on_progress: ProgressListener | None = None) -> list[Row]:
        """Learn when propositions are true of a word from `labels`, a table of text, proposition and label.

        It replaces the earlier probes of the labelled words, and returns their `probes`.
        """
        words = self._execute_command(commands.TrainProbes(Path(labels)), on_progress)
        return [row for word in words for row in self.probes(word)]

    def discover(
        self,
        *sources: SourceArgument,
        top: int = 30,
        min_count: int = 20,
        names: bool = False,
        budget: int | None = None,
        on_progress: ProgressListener | None = None,
    ) -> list[Row]:
        """Return the `top` words of `sources` by likely change of meaning, with evidence. It uses no store.

        A word needs `min_count` usages before and after. Proper names count as usages only with `names`.
        `budget` is the number of usages that the encoder embeds. It defaults to a number that grows with the
        corpus, and with 0 no model is loaded.
        """
        from stream_lscd.analysis.discovery.ranking import DiscoveryOptions, discover_words
        from stream_lscd.analysis.discovery.reading import read_documents

        read_options, settings = self._configuration.standalone_options
        options = DiscoveryOptions(settings.language, top, min_count, names, budget, self._device)
        # Resolved first, so that a missing model fails before the corpus is read.
        encoder_spec = None if budget == 0 else self._configuration.resolve_encoder_spec()
        documents = read_documents(normalize_sources(sources), read_options, settings, on_progress)
        return discover_words(documents, options, encoder_spec, on_progress)

    def replacements(
        self, wordnet: str | os.PathLike[str], classes: str = "synonym,hypernym", n_random: int = 100
    ) -> dict[str, list[str]]:
        """Return a value for the option `replacements`: each target's words of these `classes` in `wordnet`.

        `n_random` is the number of words in the class "random".
        """
        from stream_lscd.analysis.thesaurus import Thesaurus

        _, settings = self._configuration.standalone_options
        words = settings.targets or self.status()["words"]
        return Thesaurus(WordNet(Path(wordnet))).list_replacements(words, classes.replace(",", " ").split(), n_random)

    def layers(
        self, wordnet: str | os.PathLike[str], sentences: int = 100, on_progress: ProgressListener | None = None
    ) -> list[Row]:
        """Return SED at each layer of the model, by part of speech and class of replacement.

        It uses up to `sentences` examples from `wordnet` for each part of speech and class.
        """
        from stream_lscd.analysis.layers import compute_layer_distances, sample_replacement_pairs
        from stream_lscd.models.model_set import load_models
        from stream_lscd.models.specs import EncoderSpec, ModelSpec

        pairs = list(sample_replacement_pairs(WordNet(Path(wordnet)), sentences))
        _, settings = self._configuration.standalone_options
        encoder_spec = EncoderSpec(ModelSpec.from_settings(locate_model(settings.model), settings))
        return compute_layer_distances(load_models(encoder_spec, device=self._device), pairs, on_progress)

    def _connect_cluster(self) -> AbstractContextManager[None]:
        return self._cluster.open_connection() if self._cluster else nullcontext()

    def _execute_command(self, command: commands.Command, listener: ProgressListener | None = None) -> Any:
        return execute_command(self.state, command, self._device, self._cluster, listener)

    def _execute_backfill(self, command: commands.Backfill, listener: ProgressListener | None) -> Row:
        with self._connect_cluster():
            gaps = self._execute_command(command, listener)
        periods = [period for period in self.status()["periods"]["closed"] if period not in gaps]
        return {"words": list(command.targets), "periods": periods, "gaps": gaps}


def _normalize_backfill_sources(sources: Iterable[SourceArgument]) -> list[SourceReference]:
    references = list(normalize_sources([sources] if isinstance(sources, str | os.PathLike) else sources))
    if any(isinstance(reference, Address) for reference in references):
        raise SettingsError("--source takes files, directories and pipes, not the URL of a queue or a feed.")
    return references
