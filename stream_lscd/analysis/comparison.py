"""Scores between any two time ranges of a store, from its stored vectors."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray
from stream_lscd.domain.calendar import PeriodRange, split_range
from stream_lscd.domain.cluster_summary import WordCounts, build_members
from stream_lscd.domain.errors import StoreError
from stream_lscd.domain.periods import LABEL_PERIOD, Period
from stream_lscd.domain.rows import Row, select_fields
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import compute_hash
from stream_lscd.domain.word_state import PeriodObservations
from stream_lscd.scoring.change import TwoSampleTest
from stream_lscd.scoring.comparison import LabelledSample, compute_pair_scores
from stream_lscd.scoring.usage_series import UsageSeries
from stream_lscd.storage.senses import ResolvedCluster
from stream_lscd.storage.store import Store

_MAX_USAGES = 1000  # per range
_NO_LABEL = -1
_FIELDS = (
    "word earlier later status n_earlier n_later change p_value alert within_sources "
    "jsd pdis pdiv sense_jsd cd div apd apdp rising falling senses mixed_precision"
).split()


class _SampledUsage(NamedTuple):
    usage: StoredUsage
    vector: FloatArray
    precision: str
    cluster: ResolvedCluster


def compare_ranges(store: Store, words: Sequence[str], earlier: str, later: str) -> list[Row]:
    """Return one row per word, in descending order of change."""
    settings, periods = store.metadata.get_settings(), store.periods.list_periods("closed")
    ranges = [_parse_range(text, periods, settings.period == LABEL_PERIOD) for text in (earlier, later)]
    for period_range in ranges:
        if not any(map(period_range.overlaps_period, periods)):
            raise StoreError(f"No closed period overlaps the range {period_range.text}. See `stream-lscd status`.")
    max_p_value = settings.alpha / store.words.count_words()
    rows = []
    for word in words:
        samples = [_sample_range(store, word, period_range, periods) for period_range in ranges]
        if {item.usage for item in samples[0]} & {item.usage for item in samples[1]}:
            raise StoreError(f"The ranges {earlier} and {later} overlap. Choose disjoint ranges.")
        row = {"word": word, "earlier": earlier, "later": later, "status": "too_few", "alert": False}
        row |= {"n_earlier": len(samples[0]), "n_later": len(samples[1])}
        if min(map(len, samples)) >= settings.min_usages:
            row |= _score_samples(store, word, samples, max_p_value)
        rows.append(select_fields(_FIELDS, row))
    return sorted(rows, key=lambda row: 1 if row["change"] is None else -row["change"])


def _parse_range(text: str, periods: Sequence[Period], has_label_periods: bool) -> PeriodRange:
    """With label periods, bounds that are not labels select usages by their own dates."""
    periods_by_name = {period.name: period for period in periods}
    is_labelled = has_label_periods and all(bound in periods_by_name for bound in split_range(text))
    if (period := periods_by_name.get(text)) and period.end:
        text = f"{date.fromordinal(period.start)}..{date.fromordinal(period.end - 1)}"
    return PeriodRange(text, is_labelled)


def _sample_range(store: Store, word: str, period_range: PeriodRange, periods: Sequence[Period]) -> list[_SampledUsage]:
    """Return the `_MAX_USAGES` embedded usages with the smallest keys, which are a uniform sample."""
    resolver = store.senses.load_resolver(word)
    sample: list[_SampledUsage] = []
    for period in filter(period_range.overlaps_period, periods):
        if (published := store.labels.get_labels(word, period.name)) is None:
            continue
        if published.precision is None:
            raise StoreError(f"--keep-vectors has dropped the vectors of {period.name}. `rebuild` recomputes them.")
        usages = store.usages.list_sample(word, period.name, len(published.labels))
        vectors = store.vectors.get_vectors(word, period.name, published.precision)
        # Each vector is copied, so that the period's array can be freed.
        sample += [
            _SampledUsage(usage, vector.copy(), published.precision, resolver.resolve_cluster(label))
            for usage, vector, label in zip(usages, vectors, published.labels.tolist(), strict=True)
            if period_range.contains_time(usage.time) and not resolver.is_ignored(label)
        ]
        sample = sorted(sample, key=lambda item: item.usage.key)[:_MAX_USAGES]
    return sample


def _score_samples(store: Store, word: str, samples: list[list[_SampledUsage]], max_p_value: float) -> Row:
    settings = store.metadata.get_settings()
    labelled_samples, series, word_counts = [], [], []
    for sample in samples:
        vectors = np.stack([item.vector for item in sample])
        clusters, senses = np.array(
            [[_NO_LABEL if label is None else label for label in item.cluster] for item in sample]
        ).T
        labelled_samples.append(LabelledSample(vectors, clusters, senses))
        members = build_members([item.usage for item in sample], settings.language, len(sample))
        observations = PeriodObservations.from_members("", members, senses)
        series.append(UsageSeries.from_observations([observations], {"": vectors}))
        word_counts.append(WordCounts.from_members(members))
    test = TwoSampleTest(series[0], series[1], store.metadata.get_thresholds().bandwidth)
    seed = compute_hash(word.encode())
    change, p_value = test.compute_change(), test.compute_p_value(seed)
    is_alert = p_value is not None and p_value <= max_p_value and (change or 0) >= settings.min_change
    return {
        "status": "ok",
        "change": change,
        "p_value": p_value,
        "alert": is_alert,
        "within_sources": test.is_significant_within_sources(seed) if is_alert else None,
        "rising": word_counts[1].select_keywords(word_counts[0]),
        "falling": word_counts[0].select_keywords(word_counts[1]),
        "senses": _compute_sense_shares(labelled_samples[0].senses, labelled_samples[1].senses),
        "mixed_precision": len({item.precision for sample in samples for item in sample}) > 1,
        **compute_pair_scores(*labelled_samples),
    }


def _compute_sense_shares(earlier_senses: IntArray, later_senses: IntArray) -> list[Row]:
    earlier, later = Counter(earlier_senses.tolist()), Counter(later_senses.tolist())
    return [
        {"sense": sense, "earlier": earlier[sense] / earlier.total(), "later": later[sense] / later.total()}
        for sense in sorted({*earlier, *later} - {_NO_LABEL})
    ]
