"""The output rows of a word's substitutes, by period and by sense."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from stream_lscd.domain.rows import SUBSTITUTE_FIELDS, Row, select_fields
from stream_lscd.scoring.substitution import (
    MIN_SUBSTITUTES,
    SubstituteLists,
    compute_substitution_score,
    list_top_substitutes,
)
from stream_lscd.storage.senses import MergeResolver
from stream_lscd.storage.store import Store

# The within-period distance needs a pair of usages.
_MIN_USAGES = 2
_MAX_SENSE_SUBSTITUTES = 5


def iterate_substitute_rows(store: Store, word: str) -> Iterator[Row]:
    resolver, previous_period = store.senses.load_resolver(word), None
    previous_lists: SubstituteLists = []
    for stored in store.substitutes.iterate_substitutes(word):
        lists = [
            substitutes
            for cluster_id, substitutes in stored.usages
            if len(substitutes) >= MIN_SUBSTITUTES and not resolver.is_ignored(cluster_id)
        ]
        row: Row = {"word": word, "period": stored.period, "previous": previous_period, "status": "too_few"}
        row |= {"n": len(lists), "substitutes": list_top_substitutes(lists), "model": stored.model}
        if len(lists) >= _MIN_USAGES:
            row["status"] = "ok" if previous_lists else "first"
            if previous_lists:
                row |= compute_substitution_score(previous_lists, lists)
            previous_period, previous_lists = stored.period, lists
        yield select_fields(SUBSTITUTE_FIELDS, row)


def select_sense_substitutes(store: Store, word: str, resolver: MergeResolver) -> dict[int, list[str]]:
    """Return by sense id the stored substitutes that fit its usages, and not those of the other senses."""
    weights: defaultdict[int, Counter[str]] = defaultdict(Counter)
    usage_counts: Counter[int] = Counter()
    for stored in store.substitutes.iterate_substitutes(word):
        for cluster_id, substitutes in stored.usages:
            if (sense_id := resolver.resolve_cluster(cluster_id).sense_id) is not None:
                usage_counts[sense_id] += 1
                # A list is sorted best first.
                weights[sense_id].update({name: len(substitutes) - rank for rank, name in enumerate(substitutes)})
    totals = sum(weights.values(), Counter[str]())
    selected = {}
    for sense_id, own in weights.items():
        if (usage_count := usage_counts[sense_id]) >= _MIN_USAGES:
            other_count = max(usage_counts.total() - usage_count, 1)
            excess = Counter({name: own[name] / usage_count - (totals[name] - own[name]) / other_count for name in own})
            selected[sense_id] = [name for name, _ in (+excess).most_common(_MAX_SENSE_SUBSTITUTES)]
    return selected
