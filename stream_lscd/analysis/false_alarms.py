"""The false-alarm rate on a store's own text: shuffle documents across periods, and replay the updates."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.errors import StoreError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.rows import Row
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import WordState
from stream_lscd.executors.executor import Task
from stream_lscd.executors.threads import open_thread_executor
from stream_lscd.scoring.update import UpdateInput, UpdateResult, confirm_results, update_words
from stream_lscd.scoring.word_period import PeriodContext, WordPeriod
from stream_lscd.storage.store import Store

# A document's usages of one word, with their vectors.
EmbeddedDocument = list[tuple[StoredUsage, FloatArray]]
# The documents of each period.
type Stream = Sequence[list[EmbeddedDocument]]


class ReplayedRow(NamedTuple):
    period_index: int
    p_value: float | None
    has_alert: bool
    has_event: bool


def measure_false_alarms(
    store: Store, words: Sequence[str], round_count: int, seed: int, listener: ProgressListener | None
) -> Row:
    periods = store.periods.list_periods("closed")
    if len(periods) < 2:
        raise StoreError(f"`check` needs at least two closed periods, and this store has {len(periods)}.")
    settings, thresholds = store.metadata.get_settings(), store.metadata.get_thresholds()
    word_count = store.words.count_words()

    def run_round(name: str, stream: Stream, _context: None) -> list[ReplayedRow]:
        return list_replayed_rows(name, stream, word_count, settings, thresholds)

    def create_tasks() -> Iterator[tuple[int, Task[None, list[ReplayedRow]]]]:
        for word in words:
            stream = [load_documents(store, word, period.name) for period in periods]
            for round_index in range(round_count):
                shuffled = _shuffle_stream(stream, random.Random(f"{seed} {round_index} {word}"))
                yield round_index, partial(run_round, f"{word} {round_index}", shuffled)

    rows: list[ReplayedRow] = []
    compared_periods, alarm_periods = set(), set()
    progress = ProgressReporter(len(words) * round_count, listener)
    with open_thread_executor(None) as executor:
        for round_index, round_rows in executor.run_tasks(create_tasks()):
            rows += round_rows
            for row in round_rows:
                compared_periods.add((round_index, row.period_index))
                if row.has_alert or row.has_event:
                    alarm_periods.add((round_index, row.period_index))
            progress.report_work("Replaying shuffled periods", 1)
    if not rows:
        raise StoreError(f"There is nothing to check: no word has --min-usages {settings.min_usages} in two periods.")
    p_values = [row.p_value for row in rows if row.p_value is not None]
    return {
        "false_alarm_rate": len(alarm_periods) / len(compared_periods),
        "alpha": settings.alpha,
        "n_periods": len(compared_periods),
        "n_periods_with_alarm": len(alarm_periods),
        "n_rows": len(rows),
        "n_rows_with_alert": sum(row.has_alert for row in rows),
        "n_rows_with_event": sum(row.has_event for row in rows),
        "share_of_p_below_0.05": float(np.mean(np.less(p_values, 0.05))) if p_values else None,
    }


def replay_stream(
    word: str, stream: Stream, word_count: int, settings: Settings, thresholds: Thresholds
) -> Iterator[UpdateResult]:
    """Update an empty state with each period of `stream`, as a run with `word_count` targets would."""
    state, vectors = WordState(), {}
    for index, documents in enumerate(stream):
        pairs = sorted((pair for document in documents for pair in document), key=lambda pair: pair[0].key)
        if sample := pairs[: settings.max_usages]:
            vectors[str(index)] = np.stack([vector for _, vector in sample])
        context = PeriodContext(str(index), word_count)
        word_period = WordPeriod(word, context, len(pairs), len(documents), state, settings.min_usages)
        update = UpdateInput(word_period, [usage for usage, _ in sample], vectors, [])
        results = update_words([update], settings, thresholds)
        confirm_results(results, word_count, settings.alpha)
        yield from results


def list_replayed_rows(
    word: str, stream: Stream, word_count: int, settings: Settings, thresholds: Thresholds
) -> list[ReplayedRow]:
    """Replay `stream`, and return a row for each period that was compared with an earlier one."""
    return [
        ReplayedRow(index, result.row["p_value"], result.row["alert"], bool(result.events))
        for index, result in enumerate(replay_stream(word, stream, word_count, settings, thresholds))
        if "p_value" in result.row
    ]


def load_documents(store: Store, word: str, period: str) -> list[EmbeddedDocument]:
    """Return the sample of `word` in `period` grouped by document, or an empty list if it has no vectors."""
    documents: dict[int, EmbeddedDocument] = {}
    if (sample := store.labels.get_labels(word, period)) and sample.precision:
        vectors = store.vectors.get_vectors(word, period, sample.precision)
        for usage, vector in zip(store.usages.list_sample(word, period, len(vectors)), vectors, strict=True):
            documents.setdefault(usage.document_hash, []).append((usage, vector))
    return list(documents.values())


def _shuffle_stream(stream: Stream, rng: random.Random) -> Stream:
    """Permute whole documents across periods. Each period keeps its document count."""
    all_documents = [document for documents in stream for document in documents]
    rng.shuffle(all_documents)
    return [[all_documents.pop() for _ in documents] for documents in stream]
