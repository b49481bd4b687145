"""The layer analysis of Periti et al. (2024): self-embedding distance by layer and class of replacement."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from stream_lscd.analysis.thesaurus import Thesaurus
from stream_lscd.domain.arrays import FloatArray, compute_cosine_distance
from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.rows import Row
from stream_lscd.domain.usage import Usage
from stream_lscd.inference.requests import LayerStateRequest
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.model_set import LoadedModels
from stream_lscd.sources.lexicons.wordnet import WordNet

# The class of random words of any part of speech. Their mean distance normalizes each layer.
BASELINE_CLASS = "any"
_MIN_SENTENCE_WORDS = 6


class ReplacementPair(NamedTuple):
    part_of_speech: str
    replacement_class: str
    original: Usage
    replaced: Usage


def sample_replacement_pairs(wordnet: WordNet, max_count: int) -> Iterator[ReplacementPair]:
    """Yield up to `max_count` pairs from WordNet's examples, for each part of speech and class."""
    rng, thesaurus, counts = random.Random(0), Thesaurus(wordnet), Counter[tuple[str, str]]()
    entries = [entry for entry in wordnet.list_entries() if entry.examples and entry.word.isalpha()]
    for entry in rng.sample(entries, len(entries)):
        text = entry.examples[0]
        if len(text.split()) < _MIN_SENTENCE_WORDS or not (match := re.search(rf"\b{entry.word}\b", text)):
            continue
        part_of_speech, usage = wordnet.get_part_of_speech(entry.id), Usage(text, *match.span())
        words_by_class = wordnet.get_related_words(entry.id) | {
            "random": thesaurus.sample_words([part_of_speech], 1, rng),
            BASELINE_CLASS: thesaurus.sample_words(("noun", "verb", "adj", "adv"), 1, rng),
        }
        for kind, words in words_by_class.items():
            single_words = [word for word in words if word.isalpha()]
            if single_words and counts[part_of_speech, kind] < max_count:
                counts[part_of_speech, kind] += 1
                yield ReplacementPair(part_of_speech, kind, usage, usage.replace_target(rng.choice(single_words)))


def compute_layer_distances(
    models: LoadedModels, pairs: Sequence[ReplacementPair], listener: ProgressListener | None = None
) -> list[Row]:
    """Return the mean SED, raw and normalized, for each part of speech, class and layer."""
    if not any(pair.replacement_class == BASELINE_CLASS for pair in pairs):
        raise SourceError(f"This WordNet has no example sentences of {_MIN_SENTENCE_WORDS}+ words. Use WordNet 3.0.")
    distances: defaultdict[tuple[str, str], list[FloatArray]] = defaultdict(list)
    progress = ProgressReporter(len(pairs), listener)
    with open_local_scheduler(models) as scheduler:
        requests = (
            (chunk, LayerStateRequest([usage for pair in chunk for usage in (pair.original, pair.replaced)]))
            for chunk in batched(pairs, scheduler.profile.chunk_size)
        )
        for chunk, states in scheduler.run_requests(requests):
            for pair, row in zip(chunk, compute_cosine_distance(states[::2], states[1::2]), strict=True):
                part_of_speech = BASELINE_CLASS if pair.replacement_class == BASELINE_CLASS else pair.part_of_speech
                distances[part_of_speech, pair.replacement_class].append(row)
            progress.report_work("Measuring", len(chunk))
    baselines = np.mean(distances.pop((BASELINE_CLASS, BASELINE_CLASS)), 0)
    return [
        {"layer": layer, "part_of_speech": part_of_speech, "class": kind, "n": len(rows)}
        | {"sed": float(sed), "normalised": float(sed / baseline)}
        for (part_of_speech, kind), rows in sorted(distances.items())
        for layer, (sed, baseline) in enumerate(zip(np.mean(rows, 0), baselines, strict=True), 1)
    ]
