"""Generating the substitutes that a store lacks. Progress is committed, so a repeated command resumes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_lscd.domain.commands import GenerateSubstitutes
from stream_lscd.domain.errors import ModelError, SettingsError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import get_headword
from stream_lscd.inference.requests import SubstituteRequest
from stream_lscd.models.model_files import ModelFiles, locate_model
from stream_lscd.scoring.substitution import MIN_SUBSTITUTES
from stream_lscd.storage.explanations import SubstituteSettings
from stream_lscd.storage.store import Store

_DEFAULT_USAGE_COUNT, _MAX_USAGE_COUNT = 50, 2000


class _Pool(NamedTuple):
    """The consecutive periods whose usages of `word` are scored together, in the row of the last one."""

    word: str
    periods: list[str]


def add_substitutes(store: Store, command: GenerateSubstitutes, device: str, listener: ProgressListener | None) -> None:
    """A word keeps its model and usage count by default. Other values replace all of its substitutes."""
    if command.usage_count is not None and not 2 <= command.usage_count <= _MAX_USAGE_COUNT:
        raise SettingsError(f"--usages is {command.usage_count}; it must be from 2 to {_MAX_USAGE_COUNT:,}.")
    store_settings = store.metadata.get_settings()
    default_model = store_settings.get_masked_lm() or store_settings.model
    defaults = SubstituteSettings(default_model, "", _DEFAULT_USAGE_COUNT)
    word_groups = defaultdict(list)
    for word in store.words.select_words(command.word):
        if command.model or command.usage_count or any(_find_missing_pools(store, word)):
            previous = store.substitutes.get_settings(word) or defaults
            word_groups[command.model or previous.model, command.usage_count or previous.usage_count].append(word)
    for (model, usage_count), words in word_groups.items():
        files = locate_model(model)
        settings = SubstituteSettings(model, files.revision, usage_count)
        for word in words:
            store.substitutes.delete_incompatible_substitutes(word, settings)
        if pools := [pool for word in words for pool in _find_missing_pools(store, word)]:
            _generate_substitutes(store, settings, files, pools, device, listener)


def _generate_substitutes(
    store: Store,
    settings: SubstituteSettings,
    files: ModelFiles,
    pools: Sequence[_Pool],
    device: str,
    listener: ProgressListener | None,
) -> None:
    # Imported here, because they import torch.
    from stream_lscd.inference.workers import open_local_scheduler
    from stream_lscd.models.substitutes import SubstituteGenerator

    progress = ProgressReporter(len(pools), listener)
    is_model_validated = store.substitutes.has_revision(settings.revision)
    requests = (_create_request(store, pool, settings.usage_count) for pool in pools)
    with open_local_scheduler(SubstituteGenerator(files, device)) as scheduler:
        for (pool, labels), substitutes in scheduler.run_requests(requests):
            if not is_model_validated and max(map(len, substitutes), default=0) < MIN_SUBSTITUTES:
                raise ModelError(
                    f"{settings.model} lists fewer than {MIN_SUBSTITUTES} substitutes for {pool.word!r}, "
                    "so nothing was changed. Tune it with `train substitutes`, or use a masked LM."
                )
            is_model_validated = True
            usages = zip(labels, substitutes, strict=True)
            store.substitutes.put_substitutes(pool.word, pool.periods[-1], settings, usages)
            store.metadata.increment_edit_count()
            store.commit_periodically()
            progress.report_work("Finding substitutes", 1)


def _create_request(store: Store, pool: _Pool, usage_count: int) -> tuple[tuple[_Pool, list[int]], SubstituteRequest]:
    """Request the first `usage_count` sampled usages by key. The request's key has their cluster labels."""
    labelled: list[tuple[StoredUsage, int]] = []
    for period in pool.periods:
        if sample := store.labels.get_labels(pool.word, period):
            labels = sample.labels.tolist()[:usage_count]
            labelled += zip(store.usages.list_sample(pool.word, period, len(labels)), labels, strict=True)
    labelled = sorted(labelled, key=lambda pair: pair[0].key)[:usage_count]
    request = SubstituteRequest([stored.usage for stored, _ in labelled], get_headword(pool.word))
    return (pool, [label for _, label in labelled]), request


def _find_missing_pools(store: Store, word: str) -> Iterator[_Pool]:
    """Yield the pools of `word` that have a score but no substitutes."""
    completed_periods, rows = set(store.substitutes.list_periods(word)), store.scores.list_rows(word)
    periods = [row["period"] for row in rows]
    for index, row in enumerate(rows):
        if row["status"] != "too_few" and row["period"] not in completed_periods:
            first_index = periods.index(row["pooled_from"]) if row["pooled_from"] else index
            yield _Pool(word, periods[first_index : index + 1])
