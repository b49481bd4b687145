"""Probe accuracy on SemCor: predicting a noun usage's WordNet category from a few labels."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean

from benchmarks.common import DEFAULT_MODEL, add_wordnet_option, create_parser, load_run_models, print_result
from benchmarks.datasets import SEMCOR_FILE, read_gold_scores
from stream_lscd.domain.usage import Usage, get_headword
from stream_lscd.models.encoder import TransformerEncoder
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.specs import ModelSpec
from stream_lscd.sources.lexicons.wordnet import WordNet
from stream_lscd.training.corpora import read_semcor_usages
from stream_lscd.training.propositions import ProbeExample, train_probes

# The topics of WordNet's lexicographer files for nouns, starting at file number `_FIRST_CATEGORY`.
CATEGORIES = """an act,an animal,an artifact,an attribute,a part of the body,a thought,a message,an event,\
a feeling,food,a group,a place,a motive,a natural object,a person,a phenomenon,a plant,a possession,\
a process,a quantity,a relation,a shape,a state,a substance,a time""".split(",")
_FIRST_CATEGORY = 4
_MIN_USAGES_PER_CATEGORY, _MAX_USAGES_PER_CATEGORY, _MAX_WORDS = 4, 8, 30


def generate_labels(data: Path, wordnet: WordNet) -> Iterator[list[ProbeExample]]:
    """Yield the labels of each noun that has several categories and is held out from the sense head."""
    held_out_words = set(map(get_headword, read_gold_scores(data / "semeval-en")))
    usages_by_word: dict[str, dict[str, list[Usage]]] = defaultdict(lambda: defaultdict(list))
    for example in read_semcor_usages(data / SEMCOR_FILE, wordnet):
        is_selected = example.word in held_out_words and example.part_of_speech == "noun"
        if is_selected and (index := int(example.category) - _FIRST_CATEGORY) >= 0:
            usages_by_word[example.word][CATEGORIES[index]].append(example.usage)
    rng = random.Random(0)
    for usages_by_category in usages_by_word.values():
        samples = {
            category: rng.sample(usages, min(len(usages), _MAX_USAGES_PER_CATEGORY))
            for category, usages in usages_by_category.items()
            if len(usages) >= _MIN_USAGES_PER_CATEGORY
        }
        if len(samples) > 1:
            yield [
                ProbeExample(usage, f"It refers to {claimed_category}.", int(claimed_category != category))
                for claimed_category in samples
                for category, usages in samples.items()
                for usage in usages
            ]


def main() -> None:
    parser = create_parser(__doc__)
    add_wordnet_option(parser)
    arguments = parser.parse_args()
    label_sets = list(islice(generate_labels(arguments.data, WordNet(arguments.wordnet)), _MAX_WORDS))
    encoder = load_run_models().encoder
    untrained = TransformerEncoder(load_transformer(ModelSpec(DEFAULT_MODEL), randomize_weights=True))
    rows = [probe.metadata for labels in label_sets for probe in train_probes(labels, encoder, untrained)]
    print_result(
        f"Held-out accuracy, {len(rows)} propositions of {len(label_sets)} words, "
        f"{fmean(row['n_labelled'] for row in rows):.0f} labels each",
        f"{fmean(row['accuracy'] for row in rows):.1%}",
    )
    for control in rows[0]["controls"]:
        print_result(control, f"{fmean(row['controls'][control] for row in rows):.1%}")


if __name__ == "__main__":
    main()
