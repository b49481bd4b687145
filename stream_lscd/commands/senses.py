"""Naming, merging, ignoring and seeding senses."""

from collections.abc import Sequence

import numpy as np

from stream_lscd.clustering import edits
from stream_lscd.clustering.inventory import build_sense_rows, describe_senses
from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.cluster_summary import ClusterSummary, build_members
from stream_lscd.domain.commands import IgnoreSense, MergeSenses, NameSense, SeedSense, SenseEdit
from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.usage import Usage, parse_bracketed_usage
from stream_lscd.domain.word_state import Cluster, WordState
from stream_lscd.inference.stored_models import load_calibrated_models
from stream_lscd.scoring.history import update_observed_senses
from stream_lscd.storage.store import Store

# Substitutes for the period name and the document id in the quotations of a seed.
_EXAMPLE_LABEL = "example"


def edit_sense(store: Store, command: SenseEdit) -> None:
    store.words.validate_word(command.word)
    state = store.word_states.get_state(command.word)
    sense = edits.find_sense_to_edit(state, command.sense)
    match command:
        case NameSense():
            edits.set_sense_name(state, sense, command.name)
        case MergeSenses():
            edits.merge_senses(state, sense, edits.find_sense_to_edit(state, command.source_sense))
        case IgnoreSense():
            sense.is_ignored = command.is_ignored
    save_edited_state(store, command.word, state)


def seed_sense(store: Store, command: SeedSense, device: str) -> int:
    """Return the id of the sense that receives the examples."""
    usages = list(map(parse_bracketed_usage, command.examples))
    if not usages or not command.name.strip():
        raise SettingsError("A seeded sense needs a name and at least one example.")
    store.words.validate_word(command.word)
    state = store.word_states.get_state(command.word)
    vectors = load_calibrated_models(store, device).encoder.embed_usages(usages)
    cluster = _create_seed_cluster(usages, vectors, store.metadata.get_settings().language)
    sense = edits.add_seed_examples(state, command.name, cluster, store.metadata.get_thresholds().sense_radius)
    save_edited_state(store, command.word, state)
    return sense.id


def save_edited_state(store: Store, word: str, state: WordState) -> None:
    """Store `state`, with its history relabelled so that the next period does not score the edit."""
    sense_ids = state.get_sense_ids_by_cluster()
    update_observed_senses(state, sense_ids, state.get_manual_merges())
    store.word_states.put_edited_state(word, state)
    clusters = [(cluster_id, None, sense_id) for cluster_id, sense_id in sense_ids.items()]
    store.senses.put_inventory(word, clusters, build_sense_rows(state, describe_senses(state)))


def _create_seed_cluster(usages: Sequence[Usage], vectors: FloatArray, language: str) -> Cluster:
    examples = [StoredUsage(0, "", f"{_EXAMPLE_LABEL} {usage.compute_key(''):x}", "", usage) for usage in usages]
    vector_sum = vectors.astype(np.float32).sum(0)
    members = build_members(examples, language, len(usages))
    summary = ClusterSummary.from_members(members, vectors, vector_sum, _EXAMPLE_LABEL, 0)
    summary.earliest = None
    return Cluster(-1, vector_sum, len(usages), summary=summary)
