"""Manual edits of senses. They are applied to the word's state, so that later periods respect them."""

from dataclasses import replace

from stream_lscd.clustering.inventory import assign_to_seeds
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.errors import NotFoundError, SettingsError
from stream_lscd.domain.word_state import Cluster, Sense, WordState


def find_sense_to_edit(state: WordState, id_or_name: int | str) -> Sense:
    """Return the sense and mark it as edited, which excludes it from automatic merges."""
    senses = [sense for sense in state.senses if sense.merged_into is None]
    for sense in senses:
        if str(id_or_name) in (str(sense.id), sense.name):
            sense.is_edited = True
            return sense
    available = ", ".join(f"{sense.id} ({sense.name})" if sense.name else str(sense.id) for sense in senses)
    raise NotFoundError(f"The word has no sense {id_or_name!r} to edit. Its senses are: {available or 'none yet'}.")


def set_sense_name(state: WordState, sense: Sense, name: str) -> None:
    name = " ".join(name.split())
    if name.isdecimal() or any(other.name == name for other in state.senses if other is not sense):
        raise SettingsError(f"The sense name {name!r} is a number or belongs to another sense. Choose another name.")
    sense.name = name or None


def merge_senses(state: WordState, target: Sense, source: Sense) -> None:
    if target is source:
        raise SettingsError(f"Both arguments refer to sense {target.id}. Name two different senses to merge.")
    for sense in state.senses:
        if source.id in (sense.id, sense.merged_into):
            sense.merged_into = target.id
    target.name = target.name or source.name
    source.name, source.is_ignored = None, False
    if source.reported_status == "present":
        target.reported_status = "present"


def add_seed_examples(state: WordState, name: str, examples: Cluster, radius: float) -> Sense:
    """Add `examples` to the sense `name`, else to an unedited sense within `radius`, else to a new sense."""
    senses = [sense for sense in state.senses if sense.merged_into is None]
    direction = normalize_vectors(examples.vector_sum)
    distances = {sense.id: 1 - normalize_vectors(state.sum_sense_vectors(sense)) @ direction for sense in senses}
    nearest = min(senses, key=lambda sense: distances[sense.id], default=None)
    target = next((sense for sense in senses if sense.name == name), None)
    if target is None and nearest and not nearest.is_edited and distances[nearest.id] < radius:
        target = nearest
    if target is None:
        target = state.create_sense(examples.vector_sum)
        target.is_dormant = True
    set_sense_name(state, target, name)
    target.is_edited = True
    target.pruned.merge_cluster(examples)
    if target.seed:
        examples.merge_cluster(target.seed)
    target.seed = examples
    assign_to_seeds(state, state.list_all_clusters(), radius)
    return target


def reset_to_seeds(state: WordState) -> WordState:
    """Return an empty state with only the seeded senses of `state`. Ids are not reused."""
    seeds: dict[int, Cluster] = {}
    for sense in state.senses:
        target_id = sense.id if sense.merged_into is None else sense.merged_into
        if sense.seed and target_id in seeds:
            seeds[target_id].merge_cluster(sense.seed)
        elif sense.seed:
            seeds[target_id] = replace(sense.seed)
    senses = [
        Sense(old.id, replace(seed), name=old.name, is_ignored=old.is_ignored, seed=seed)
        for old in state.senses
        if (seed := seeds.get(old.id))
    ]
    for sense in senses:
        sense.is_dormant = sense.is_edited = True
    return WordState(senses=senses, next_cluster_id=state.next_cluster_id, next_sense_id=state.next_sense_id)
