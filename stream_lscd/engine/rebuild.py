"""Filling a new store from the usages, counts and vectors of an old one, without reading any source."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter

from stream_lscd.clustering.edits import reset_to_seeds
from stream_lscd.commands.senses import save_edited_state
from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.dates import DocumentTime, parse_time
from stream_lscd.domain.errors import RecordError, SettingsError
from stream_lscd.domain.periods import LABEL_PERIOD, SECONDS_PER_DAY, Period, create_label_period, format_timestamp
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import batch_records
from stream_lscd.domain.settings import Settings, format_option_name
from stream_lscd.engine.configuration import can_reuse_vectors
from stream_lscd.ingestion.backfill import get_source_read_options
from stream_lscd.ingestion.extraction import BatchExtractor
from stream_lscd.ingestion.record_ingestor import RecordIngestor
from stream_lscd.sources.documents import RecordParser
from stream_lscd.storage.periods import DayRow, Volume
from stream_lscd.storage.store import Store
from stream_lscd.storage.usages import UsageRow

# These determine which usages are stored, so a change requires reading the sources again.
_MATCHING_SETTINGS = ("targets", "language", "old_spellings")
# The metadata that the new store needs to continue reading the old one's sources.
_SOURCE_METADATA = ("forms", "former_targets", "validated_sources", "unfinished_sources")
_RUN_OPTIONS = ("lateness", "keep_documents", "keep_vectors")
_logger = logging.getLogger(__name__)


class StoreRebuilder:
    """`new` already has `settings`. Raises SettingsError if they cannot be applied without the sources."""

    def __init__(self, old: Store, new: Store, settings: Settings) -> None:
        self._old, self._new, self._settings = old, new, settings
        self._calendar, self._read_options = Calendar(settings.period), new.metadata.get_read_options()
        self._parser = RecordParser(self._read_options, self._calendar, settings.language)
        self._get_new_period_name = lru_cache(1 << 16)(self._compute_new_period_name)
        if option := next(self._find_incompatible_options(), None):
            raise SettingsError(
                f"Another {format_option_name(option)} needs the sources: use `stream-lscd run --like`."
            )

    def fill_store(self, listener: ProgressListener | None) -> None:
        old, new = self._old, self._new
        words, reuses_vectors = set(old.words.list_words(is_retired=False)), can_reuse_vectors(self._settings, old)
        new.metadata.put_values(old.metadata.get_values(_SOURCE_METADATA + _RUN_OPTIONS))
        new.copy_tables(old, reuses_vectors)
        new_period_names = self._copy_volumes()
        progress = ProgressReporter(len(new_period_names), listener)
        for old_period in new_period_names:
            new.usages.add_usages(self._reassign_usages(old_period, words))
            if reuses_vectors:
                for word in words:
                    self._copy_vectors(word, old_period)
            progress.report_work("Copying usages", 1)
        for word, rank in new.usages.get_first_ranks().items():
            new.words.add_words([word], rank)
        for word, old_period in old.words.list_gaps():
            new.words.add_gaps([word], new_period_names[old_period])
        for word in sorted(words):
            self._copy_seeds(word, reuses_vectors)
        self._retry_rejects()

    def _find_incompatible_options(self) -> Iterator[str]:
        metadata, settings = self._old.metadata, self._settings
        old_settings, old_read_options = metadata.get_settings(), metadata.get_read_options()
        for name in _MATCHING_SETTINGS:
            if getattr(settings, name) != getattr(old_settings, name):
                yield name
        for name in ReadOptions.IMMUTABLE_FIELDS:
            if getattr(self._read_options, name) != getattr(old_read_options, name):
                yield name
        if option := self._read_options.find_conflicting_option(old_read_options):
            yield option
        # The old store has discarded the documents between its eras.
        old_gaps = [era for era in Calendar(old_settings.period).eras if not era.name and era.start < era.end]
        new_eras = [era for era in self._calendar.eras if era.name]
        covers_gap = any(
            not new_eras or any(gap.start < era.end and era.start < gap.end for era in new_eras) for gap in old_gaps
        )
        needs_labels = settings.period == LABEL_PERIOD and old_settings.period != LABEL_PERIOD
        if needs_labels or (covers_gap and metadata.record_counts.get("filtered")):
            yield "period"

    def _assign_period(self, old_period: str, time: DocumentTime | None) -> tuple[DocumentTime | None, Period]:
        """The period has an empty name if `time` is outside the eras."""
        if self._calendar.is_labelled:
            return None, create_label_period(old_period)
        if time is None:
            raise SettingsError(
                f"Documents of {old_period} have no dates, so they cannot be assigned to other periods."
            )
        try:
            return self._parser.assign_period(time)
        except RecordError as error:
            raise SettingsError(f"In {old_period}, {error}.") from None

    def _compute_new_period_name(self, old_period: str, time: str) -> str:
        _, period = self._assign_period(old_period, parse_time(time) if time else None)
        return period.name

    def _copy_volumes(self) -> dict[str, set[str]]:
        """Copy the document counts, and return the names of the new periods by old period."""
        outcome_counts = Counter(self._old.metadata.record_counts)
        old_days = {row.day: row for row in self._old.days.list_days()}
        new_period_names = defaultdict(set)
        for volume in self._old.periods.list_volumes():
            time, period = self._assign_period(volume.period.name, _reconstruct_time(volume))
            new_period_names[volume.period.name].add(period.name)
            count, matched_count = volume.document_count, volume.matched_document_count
            if not period.name:
                outcome_counts.update(filtered=count, used=-matched_count, without_target=matched_count - count)
                continue
            self._new.periods.add_volumes([volume._replace(period=period)])
            if time:
                day = int(time.seconds // SECONDS_PER_DAY)
                row = old_days.get(day) or DayRow(day, 0, time.seconds, "", 0)
                self._new.days.add_days([row._replace(document_count=count)])
        self._new.metadata.record_counts = outcome_counts
        return new_period_names

    def _reassign_usages(self, old_period: str, words: Collection[str]) -> Iterator[UsageRow]:
        for row in self._old.usages.iterate_table_rows(old_period):
            _, word, _, time = row[:4]
            if word in words and (new_period := self._get_new_period_name(old_period, time)):
                yield (new_period, *row[1:])

    def _copy_vectors(self, word: str, old_period: str) -> None:
        sample = self._old.labels.get_labels(word, old_period)
        if sample is None or sample.precision is None:
            return
        vectors = self._old.vectors.get_vectors(word, old_period, sample.precision)
        usages = self._old.usages.list_sample(word, old_period, len(vectors))
        rows = (
            (new_period, usage.key, vector)
            for usage, vector in zip(usages, vectors, strict=True)
            if (new_period := self._get_new_period_name(old_period, usage.time))
        )
        self._new.vectors.add_inherited_vectors(word, sample.precision, rows)

    def _copy_seeds(self, word: str, reuses_vectors: bool) -> None:
        state = self._old.word_states.get_state(word)
        if any(sense.is_edited and not (sense.seed and reuses_vectors) for sense in state.senses):
            _logger.warning("The senses of %r are clustered again, so not all of your edits carry over.", word)
        if reuses_vectors and (seeded_state := reset_to_seeds(state)).senses:
            save_edited_state(self._new, word, seeded_state)

    def _retry_rejects(self) -> None:
        """Ingest the late records, and those whose date was too coarse for the old periods."""
        settings, forms = self._settings, self._new.metadata.forms

        @cache
        def get_ingestor(read_options: ReadOptions) -> RecordIngestor:
            read_options = replace(read_options, coarse_dates=self._read_options.coarse_dates)
            extractor = BatchExtractor(read_options, settings.period, settings.language, forms)
            extractor.batch_parser.date_order_resolver.orders_by_source = self._old.metadata.late_date_orders
            return RecordIngestor(self._new, extractor)

        for source, rows in groupby(self._old.rejects.iterate_retryable_records(), itemgetter(0)):
            ingestor = get_ingestor(get_source_read_options(self._old, source))
            for batch in batch_records((location, record) for _, location, record in rows):
                ingestor.ingest_records(source, batch, counted_line=0)


def _reconstruct_time(volume: Volume) -> DocumentTime | None:
    if not volume.first_day:
        return None
    first_day, last_day = volume.first_day, volume.last_day
    text = "..".join(format_timestamp(day * SECONDS_PER_DAY)[:10] for day in (first_day, last_day))
    return DocumentTime(text, first_day * SECONDS_PER_DAY, first_day, last_day)
