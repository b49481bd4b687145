"""The output rows of a word's senses, with their history, first attestations and dictionary definitions."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from stream_lscd.analysis.attestations import AttestationSearch, Embedder, SenseCounts
from stream_lscd.analysis.sense_classifier import SenseClassifier
from stream_lscd.analysis.substitutes import select_sense_substitutes
from stream_lscd.clustering.definitions import match_definitions
from stream_lscd.domain.rows import SENSE_FIELDS, Row, select_fields
from stream_lscd.domain.word_classes import NAME, predict_part_of_speech
from stream_lscd.storage.senses import MergeResolver, StoredSense
from stream_lscd.storage.store import Store

_LABEL_SUBSTITUTES, _LABEL_TERMS = 2, 3


def iterate_sense_rows(store: Store, word: str, embed: Embedder | None = None) -> Iterator[Row]:
    """`embed`, if given, embeds the unsampled usages in the search for first attestations."""
    resolver = store.senses.load_resolver(word)
    histories: defaultdict[int | None, list[Row]] = defaultdict(list)
    cluster_ids: defaultdict[int | None, set[int | None]] = defaultdict(set)
    sense_counts: defaultdict[str, Counter[int | None]] = defaultdict(Counter)
    for period, cluster_counts, per_million in store.labels.list_cluster_counts(word):
        for label, count in cluster_counts.items():
            cluster_id, sense_id = resolver.resolve_cluster(label)
            sense_counts[period][sense_id] += count
            cluster_ids[sense_id].add(cluster_id)
        for sense_id, count in sense_counts[period].items():
            share = count / sense_counts[period].total()
            frequency = per_million and share * per_million
            histories[sense_id].append({"period": period, "n": count, "share": share, "per_million": frequency})
    centroid_fields = _describe_centroids(store, word, resolver, sense_counts, embed) if resolver.senses else {}
    substitutes = select_sense_substitutes(store, word, resolver)
    for sense_id, sense in resolver.senses.items():
        history = histories[sense_id]
        row = {
            "word": word,
            "sense": sense_id,
            "label": _format_label(sense.description, substitutes.get(sense_id, [])),
            "status": _get_sense_status(sense),
            "kind": sense.description.get("kind", "sense"),
            "merged_into": sense.merged_into,
            "n": sum(entry["n"] for entry in history),
            "n_clusters": len(cluster_ids[sense_id]),
            "first_period": history[0]["period"] if history else None,
            "last_period": history[-1]["period"] if history else None,
            "substitutes": substitutes.get(sense_id),
            "subsenses": sense.description.get("subsenses", []),
            "periods": history,
        }
        yield select_fields(SENSE_FIELDS, sense.description | centroid_fields.get(sense_id, {}) | row)


def _get_sense_status(sense: StoredSense) -> str:
    if sense.merged_into is not None:
        return "merged"
    if sense.description.get("is_ignored"):
        return "ignored"
    return "dormant" if sense.is_dormant else "active"


def _format_label(description: Row, substitutes: list[str]) -> str | None:
    """A sense that was last published without a label is labelled by its keywords."""
    terms = description["label"].split(", ") if description.get("label") else description.get("keywords", [])
    synonyms = [] if description.get("kind") == NAME else substitutes[:_LABEL_SUBSTITUTES]
    parts = synonyms, [term for term in terms[:_LABEL_TERMS] if term not in synonyms]
    return ": ".join(", ".join(part) for part in parts if part) or None


def _describe_centroids(
    store: Store, word: str, resolver: MergeResolver, sense_counts: SenseCounts, embed: Embedder | None
) -> dict[int, Row]:
    """Return by sense id the fields that depend on its centroid. Names have no part of speech or definition."""
    classifier, thresholds = SenseClassifier(store.word_states.get_state(word)), store.metadata.get_thresholds()
    descriptions = {sense_id: sense.description for sense_id, sense in resolver.senses.items()}
    attestations = AttestationSearch(store, word, descriptions, classifier, embed).find_attestations(sense_counts)
    fields: dict[int, Row] = {key: {"first_attestation": attestations.get(key)} for key in classifier.vector_sums}
    sums = {key: value for key, value in classifier.vector_sums.items() if descriptions[key].get("kind") != NAME}
    for sense_id, vector_sum in sums.items() if thresholds.has_word_classes else ():
        fields[sense_id]["part_of_speech"] = predict_part_of_speech(vector_sum)
    if sums and (dictionary := store.dictionary.get_definitions(word)):
        centroids, counts = np.array([*sums.values()]), [classifier.usage_counts[sense_id] for sense_id in sums]
        matches = match_definitions(centroids, counts, dictionary.vectors, dictionary.tag_counts, thresholds)
        for sense_id, (index, similarity, is_missing) in zip(sums, matches, strict=True):
            definition_id, text = dictionary.definitions[index]
            definition = {"id": definition_id, "text": text, "similarity": round(similarity, 4)}
            fields[sense_id]["definition"] = definition | {"is_missing": is_missing}
    return fields
