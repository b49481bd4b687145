"""Adding, redoing and retiring words. The handlers store usages and schedule backfills, but score nothing."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stream_lscd.clustering.edits import reset_to_seeds
from stream_lscd.commands.senses import save_edited_state
from stream_lscd.domain.commands import AddWords, Backfill, RedoWords, RetireWords
from stream_lscd.domain.errors import SettingsError, SourceError
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.domain.targets import expand_forms
from stream_lscd.ingestion.backfill import backfill_usages
from stream_lscd.sources.opening import open_finite_sources
from stream_lscd.storage.store import Store

_NO_FORMS_MESSAGE = "This store has no forms: it takes its words from located usages given to `run`."
_logger = logging.getLogger(__name__)


def add_words(store: Store, command: AddWords, listener: ProgressListener | None) -> list[str]:
    """Return the gaps: the periods whose documents are unavailable."""
    if not store.metadata.forms:
        raise SettingsError(_NO_FORMS_MESSAGE)
    if existing_words := command.targets.keys() & store.words.list_words():
        raise SettingsError(f"This store already has {min(existing_words)!r}. Use `stream-lscd word redo`.")
    return _backfill_words(store, command, listener)


def redo_words(store: Store, command: RedoWords, listener: ProgressListener | None) -> list[str]:
    """Start a new revision of each word, and return the gaps."""
    words, has_forms = list(command.targets), bool(store.metadata.forms)
    if not has_forms and any(command.targets.values()):
        raise SettingsError(_NO_FORMS_MESSAGE)
    scored_periods: set[str] = set()
    for word in words:
        store.words.validate_word(word)
        scored_periods.update(store.scores.list_scored_periods(word))
        store.words.start_revision(word)
        state = store.word_states.get_state(word)
        if any(sense.is_edited and not sense.seed for sense in state.senses):
            _logger.warning("A redo discards the edits to the senses of %r, except for seeds.", word)
        save_edited_state(store, word, reset_to_seeds(state))
    if not has_forms:
        # Located usages cannot be found again, so the stored ones are rescored.
        for word in words:
            store.words.add_full_backfill(word)
        return []
    store.usages.delete_usages(words)
    gaps = _backfill_words(store, command, listener)
    if (lost_periods := [period for period in gaps if period in scored_periods]) and not command.allow_gaps:
        raise SourceError(
            f"The documents of {len(lost_periods):,} scored periods, from {lost_periods[0]} on, are unavailable, "
            "so nothing was changed. Pass their files with --source, or drop those periods with --allow-gaps."
        )
    return gaps


def retire_words(store: Store, command: RetireWords) -> None:
    for word in command.words:
        store.words.validate_word(word)
        store.words.retire_word(word)
    if not store.words.list_words(is_retired=False):
        raise SettingsError("A store needs at least one active word. Add another one first.")
    targets, forms = store.metadata.get_settings().targets, store.metadata.forms
    _save_targets(store, _exclude_words(targets, command.words), _exclude_words(forms, command.words))


def _backfill_words(store: Store, command: Backfill, listener: ProgressListener | None) -> list[str]:
    """Store the usages of `command.targets`, schedule their closed periods, and return the gaps."""
    settings = store.metadata.get_settings()
    # A word without form entries gets its latest ones, which for a retired word are in `former_targets`.
    latest_entries: dict[str, list[str]] = {}
    for earlier_targets in (*store.metadata.former_targets, settings.targets):
        latest_entries |= earlier_targets
    targets = {word: entries or latest_entries.get(word, []) for word, entries in command.targets.items()}
    forms = expand_forms(targets, settings.language, settings.old_spellings)
    store.words.add_words(targets)
    _save_targets(store, settings.targets | targets, store.metadata.forms | forms)

    extra_sources = [source for reference in command.sources for source in open_finite_sources(reference)]
    gaps = backfill_usages(store, forms, extra_sources, listener)
    store.words.add_gaps(targets, gaps)
    store.usages.delete_usages(targets, gaps)
    store.words.add_backfills(targets, set(store.periods.get_names_by_state()["closed"]).difference(gaps))
    return gaps


def _save_targets(store: Store, targets: Mapping[str, list[str]], forms: Mapping[str, list[str]]) -> None:
    """Replace the targets and forms, and append the previous targets to `former_targets`."""
    metadata, settings = store.metadata, store.metadata.get_settings()
    older_targets = [former for former in metadata.former_targets if former != settings.targets]
    metadata.former_targets = [*older_targets, settings.targets]
    metadata.settings_values = replace(settings, targets=dict(sorted(targets.items()))).to_options()
    metadata.forms = dict(sorted(forms.items()))


def _exclude_words(lists_by_word: Mapping[str, list[str]], words: Sequence[str]) -> dict[str, list[str]]:
    return {word: items for word, items in lists_by_word.items() if word not in words}
