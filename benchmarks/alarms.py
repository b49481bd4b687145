"""False alarms on shuffled dates, and the detection rate of planted senses, with 200 words tracked."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

from benchmarks.common import embed_usages, load_run_models, print_result
from benchmarks.datasets import NEWS_FILE, SPEECHES_FILE, TARGET_COUNT
from benchmarks.intervals import format_proportion
from stream_lscd import Tracker
from stream_lscd.analysis.false_alarms import (
    EmbeddedDocument,
    ReplayedRow,
    list_replayed_rows,
    load_documents,
    replay_stream,
)
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.thresholds import HEAD_THRESHOLDS
from stream_lscd.executors.threads import limit_process_threads
from stream_lscd.storage.store import open_reader

# The documents that contain one word.
type Pool = list[EmbeddedDocument]

# Frequent nouns of the news: the hosts and the donors of planted senses.
_NOUNS = (
    "school city company family book house court police film campaign market music artist hospital office "
    "restaurant team game election economy street water money war season law plan story worker doctor"
)
# By corpus and maximum pool size. Only the larger pools suffice for 500 usages per period.
_POOL_WORDS = {
    (NEWS_FILE, 2000): "year people state president show work",
    (NEWS_FILE, 500): _NOUNS,
    (SPEECHES_FILE, 2000): "government law power nation interest act",
    (SPEECHES_FILE, 500): ("service force trade office system right report question measure condition policy duty"),
}
# (usages per period, period count, round count)
_SHUFFLE_CONDITIONS = ((5, 24, 2), (15, 21, 1), (40, 11, 3), (150, 11, 1), (500, 4, 1))
_USAGES_PER_PERIOD, _PLANTED_PER_PERIOD, _DONORS_PER_HOST = 40, 8, 4
_STABLE_PERIOD_COUNTS = (4, 10)

_worker_pools: list[Pool] = []


def embed_pools(data: Path, work_directory: Path, corpus: str, max_usages: int) -> dict[str, Pool]:
    """Return each word's pool, embedded by a run that puts all of `corpus` in one period."""
    state = work_directory / f"pool-{Path(corpus).parent}-{max_usages}"
    words = _POOL_WORDS[corpus, max_usages].split()
    tracker = Tracker(state, targets=words, period="3000y", max_usages=max_usages, sed="off")
    tracker.run(data / corpus, close=True)
    with open_reader(state) as store:
        return {row["word"]: load_documents(store, row["word"], row["period"]) for row in tracker.scores()}


def count_usages(documents: Pool) -> int:
    return sum(map(len, documents))


def sample_periods(pool: Pool, usage_counts: Sequence[int], rng: random.Random) -> list[Pool]:
    """Draw whole documents without replacement until each period reaches its usage count."""
    remaining = rng.sample(pool, len(pool))
    periods: list[Pool] = [[] for _ in usage_counts]
    for documents, usage_count in zip(periods, usage_counts, strict=True):
        while remaining and count_usages(documents) < usage_count:
            documents.append(remaining.pop())
    return periods


def _initialize_worker(pools: list[Pool]) -> None:
    limit_process_threads()
    _worker_pools[:] = pools


def _replay_shuffled_pool(pool_index: int, usage_counts: list[int], word: str) -> list[ReplayedRow]:
    periods = sample_periods(_worker_pools[pool_index], usage_counts, random.Random(word))
    return list_replayed_rows(word, periods, TARGET_COUNT, Settings(), HEAD_THRESHOLDS)


def evaluate_false_alarms(data: Path, work_directory: Path) -> None:
    pools = [pool for key in _POOL_WORDS for pool in embed_pools(data, work_directory, *key).values()]
    total_alarm_count = total_scored_count = 0
    p_values = []
    with get_context("spawn").Pool(initializer=_initialize_worker, initargs=(pools,)) as workers:
        for size, period_count, round_count in _SHUFFLE_CONDITIONS:
            indices = [index for index, pool in enumerate(pools) if count_usages(pool) >= size * period_count]
            alarm_count = scored_count = 0
            for round_index in range(round_count):
                # There are fewer pools than tracked words, so each is sampled with several seeds.
                tasks = [
                    (pool_index, [size] * period_count, f"{size} {round_index} {word_index}")
                    for word_index, pool_index in enumerate(islice(cycle(indices), TARGET_COUNT))
                ]
                rows = [row for result in workers.starmap(_replay_shuffled_pool, tasks) for row in result]
                alarm_count += len({row.period_index for row in rows if row.has_alert or row.has_event})
                scored_count += len({row.period_index for row in rows})
                p_values += [row.p_value for row in rows if row.p_value is not None]
            print_result(
                f"Shuffled, {size} usages per period: periods with an alert or a sense event",
                format_proportion(alarm_count, scored_count),
            )
            total_alarm_count += alarm_count
            total_scored_count += scored_count
    print_result("Shuffled, all sizes", format_proportion(total_alarm_count, total_scored_count), "5% at most")
    rates = (f"{sum(p < alpha for p in p_values) / len(p_values):.2%} below {alpha}" for alpha in (0.05, 0.001))
    print_result(f"Shuffled, {len(p_values):,} p-values", ", ".join(rates))


def create_planted_senses(pools: dict[str, Pool], rng: random.Random) -> Iterator[tuple[str, Pool]]:
    """Yield a host word with sentences of a random donor word, in which the host replaces the donor."""
    models = load_run_models()
    for host in pools:
        for donor in rng.sample([word for word in pools if word != host], _DONORS_PER_HOST):
            uninflected = [
                stored
                for (stored, _), *_ in pools[donor]
                if stored.usage.text[stored.usage.start : stored.usage.end] == donor
            ]
            planted = [
                stored._replace(usage=stored.usage.replace_target(host))
                for stored in rng.sample(uninflected, 2 * _PLANTED_PER_PERIOD)
            ]
            vectors = embed_usages(models, [stored.usage for stored in planted])
            yield host, [[pair] for pair in zip(planted, vectors, strict=True)]


def evaluate_planted_senses(data: Path, work_directory: Path) -> None:
    rng, pools = random.Random(0), embed_pools(data, work_directory, NEWS_FILE, 500)
    trials = list(create_planted_senses(pools, rng))
    for stable_count in _STABLE_PERIOD_COUNTS:
        usage_counts = [_USAGES_PER_PERIOD] * stable_count + [_USAGES_PER_PERIOD - _PLANTED_PER_PERIOD] * 2
        detections = []
        for host, planted in trials:
            if count_usages(pools[host]) >= sum(usage_counts):
                periods = sample_periods(pools[host], usage_counts, rng)
                periods[-2] += planted[:_PLANTED_PER_PERIOD]
                periods[-1] += planted[_PLANTED_PER_PERIOD:]
                results = list(replay_stream(host, periods, TARGET_COUNT, Settings(), HEAD_THRESHOLDS))[-2:]
                kinds = {event["kind"] for result in results if result.row["alert"] for event in result.events}
                detections.append("new_sense" in kinds)
        rate = format_proportion(sum(detections), len(detections))
        print_result(f"Planted after {stable_count} periods: `new_sense` and alert", rate, "85%")
