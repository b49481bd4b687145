"""Li, Nye and Andreas (2021) on Alchemy: decoding a beaker's final contents from its first mention."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from transformers.modeling_outputs import BaseModelOutput
from xopen import xopen

from benchmarks.common import create_parser, print_row
from benchmarks.probing import Span, add_tuning_options, compute_span_mask, encode_texts, load_variants, pool_spans
from stream_lscd.models.text_generator import TextGenerator
from stream_lscd.training.bilinear import BilinearProbe

# Each beaker's contents: one color initial per unit of liquid, sorted.
type World = Sequence[str]

ORDINALS = "first second third fourth fifth sixth seventh".split()
COLORS = {name[0]: name for name in "brown green orange purple red yellow".split()}
BEAKER_COUNT, CAPACITY = len(ORDINALS), 4
# The probe's classes: all possible contents of one beaker.
CLASSES = ["".join(units) for size in range(CAPACITY + 1) for units in combinations_with_replacement(COLORS, size)]
MENTION_WORDS = ("the", "ordinal", "beaker", "has", "amount", "color", "full stop")
_TEST_COUNT, _INTERVENTION_COUNT, _CONTINUATIONS_PER_TEXT = 1500, 400, 4


class Episode(NamedTuple):
    initial_world: World
    instructions: list[str]
    final_world: World
    next_instruction: str = ""

    @property
    def text(self) -> str:
        mentions = (
            f"the {ordinal} beaker has {describe_contents(contents)}."
            for ordinal, contents in zip(ORDINALS, self.initial_world, strict=True)
        )
        return " ".join([*mentions, *self.instructions])

    @property
    def mention_spans(self) -> list[Span]:
        return [match.span() for match in re.finditer(r"the \w+ beaker has [^.]+\.", self.text)]

    @property
    def word_spans(self) -> list[Span]:
        spans = [match.span() for match in re.finditer(r"\w+|\.", self.text)]
        return spans[: BEAKER_COUNT * len(MENTION_WORDS)]


def describe_contents(contents: str) -> str:
    parts = [f"{amount} {COLORS[initial]}" for initial, amount in Counter(contents).items()]
    return " and ".join(parts) or "no liquid"


def describe_transition(before: World, after: World) -> str:
    """Return a templated instruction, which `is_valid_instruction` can parse. A pour empties its source."""
    changed_indices = [index for index in range(BEAKER_COUNT) if before[index] != after[index]]
    source, *destinations = sorted(changed_indices, key=lambda index: len(after[index]) - len(before[index]))
    if destinations:
        return f"pour the {ORDINALS[source]} beaker into the {ORDINALS[destinations[0]]} beaker."
    if amount := len(before[source]) - len(after[source]):
        return f"drain {amount} from the {ORDINALS[source]} beaker."
    return f"mix the {ORDINALS[source]} beaker."


def is_valid_instruction(instruction: str, world: World) -> bool:
    beakers = dict(zip(ORDINALS, world, strict=True))
    match re.findall(r"\w+", instruction):
        case ["drain", amount, "from", "the", source, "beaker"] if amount.isdecimal():
            return 0 < int(amount) <= len(beakers.get(source, ""))
        case ["pour", "the", source, "beaker", "into", "the", destination, "beaker"] if destination in beakers:
            free_units = CAPACITY - len(beakers[destination])
            return source != destination and 0 < len(beakers.get(source, "")) <= free_units
        case ["mix", "the", source, "beaker"]:
            return len(set(beakers.get(source, ""))) > 1
    return False


def read_episodes(path: Path) -> Iterator[Episode]:
    """Yield an episode for each nonempty proper prefix of each SCONE instruction sequence."""
    with xopen(path) as lines:
        for line in lines:
            worlds = [
                ["".join(sorted(beaker[2:].strip("_"))) for beaker in world.split()] for world in line.split("\t")[1::2]
            ]
            instructions = list(map(describe_transition, worlds, worlds[1:]))
            for length in range(1, len(instructions)):
                yield Episode(worlds[0], instructions[:length], worlds[length], instructions[length])


def encode_worlds(worlds: Sequence[World]) -> Tensor:
    """Return indices into `CLASSES`: (worlds, beakers)."""
    return torch.tensor([list(map(CLASSES.index, world)) for world in worlds])


def print_accuracy(name: str, predictions: Tensor, test: Sequence[Episode]) -> None:
    initial = encode_worlds([episode.initial_world for episode in test])
    final = encode_worlds([episode.final_world for episode in test])
    is_correct = predictions.view(final.shape) == final
    masks = (is_correct, is_correct.all(1), is_correct[initial != final])
    print_row(name, *(f"{mask.float().mean():.1%}" for mask in masks))


def predict_contents(mentions: Tensor, propositions: Tensor, train: Sequence[Episode]) -> Tensor:
    """Fit a probe on the first rows of `mentions`, the beakers of `train`, and classify the rest."""
    labels = encode_worlds([episode.final_world for episode in train]).flatten()
    train_mentions, test_mentions = mentions[: len(labels)], mentions[len(labels) :]
    probe = BilinearProbe(train_mentions, propositions, 1)

    def compute_logits(vectors: Tensor) -> Tensor:
        weights, biases = probe.compute_classifiers(propositions)
        return linear(vectors, weights[:, 0], biases[:, 0])

    probe.fit_weights(lambda: cross_entropy(compute_logits(train_mentions), labels), 1e-7, 200)
    return compute_logits(test_mentions).argmax(1)


def evaluate_intervention(generator: TextGenerator, test: Sequence[Episode]) -> None:
    """Text 1 empties one beaker and text 2 another. A mixed encoding should imply that both are empty."""
    rng, valid_counts = random.Random(0), [0, 0, 0]
    torch.manual_seed(0)
    distinct_worlds = dict.fromkeys(tuple(episode.initial_world) for episode in test)
    worlds = [world for world in distinct_worlds if sum(map(bool, world)) > 2][:_INTERVENTION_COUNT]
    for world in worlds:
        emptied_indices = rng.sample([index for index, contents in enumerate(world) if contents], 2)
        final_worlds = [[*world[:index], "", *world[index + 1 :]] for index in emptied_indices]
        episodes = [Episode(world, [describe_transition(world, final)], final) for final in final_worlds]
        # The texts have equal token counts, so there is no padding.
        states, offsets = encode_texts(generator, [episode.text for episode in episodes])
        is_copied = compute_span_mask(offsets[0], episodes[0].mention_spans[emptied_indices[1]])
        mixed_states = torch.where(is_copied[:, None], states[1], states[0])
        token_ids = generator.model.generate(
            encoder_outputs=BaseModelOutput(torch.cat([states, mixed_states[None]])),
            do_sample=True,
            max_new_tokens=16,
            num_return_sequences=_CONTINUATIONS_PER_TEXT,
        )
        for index, instruction in enumerate(generator.tokenizer.decode(token_ids, skip_special_tokens=True)):
            is_valid = all(is_valid_instruction(instruction, final) for final in final_worlds)
            valid_counts[index // _CONTINUATIONS_PER_TEXT] += is_valid
    total = _CONTINUATIONS_PER_TEXT * len(worlds)
    rates = [f"{count / total:.1%}" for count in valid_counts]
    print(f"Valid in both worlds, of {total} continuations: text 1, text 2, mixed:", *rates)


def main() -> None:
    parser = create_parser(__doc__)
    add_tuning_options(parser, 12_000)
    parser.add_argument("--probed", type=int, default=3000, help="the number of texts that train the probe")
    arguments = parser.parse_args()
    all_train, all_test = (
        list(read_episodes(arguments.data / f"scone-alchemy/alchemy-{split}.tsv.gz")) for split in ("train", "test")
    )
    train = random.Random(1).sample(all_train, arguments.probed)
    test = random.Random(1).sample(all_test, _TEST_COUNT)
    texts = [episode.text for episode in train + test]
    spans = [episode.mention_spans + episode.word_spans for episode in train + test]
    examples = [(episode.text, episode.next_instruction) for episode in all_train]

    print_row("", "Entity EM", "State EM", "Changed beakers")
    print_accuracy("nothing changed", encode_worlds([episode.initial_world for episode in test]), test)
    for name, generator in load_variants(arguments, "alchemy", examples):
        claims = [f"the beaker has {describe_contents(contents)}." for contents in CLASSES]
        propositions = pool_spans(generator, claims)
        vectors = pool_spans(generator, texts, spans).unflatten(0, (len(texts), -1))
        mentions, words = vectors[:, :BEAKER_COUNT], vectors[:, BEAKER_COUNT:]
        print_accuracy(name, predict_contents(mentions.flatten(0, 1), propositions, train), test)
        if name == "tuned":
            names = pool_spans(generator, [f"the {ordinal} beaker" for ordinal in ORDINALS])
            predictions = predict_contents(names.repeat(len(texts), 1), propositions, train)
            print_accuracy("the name alone", predictions, test)
            for index, word in enumerate(MENTION_WORDS):
                word_vectors = words[:, index :: len(MENTION_WORDS)].flatten(0, 1)
                print_accuracy(f"one word: {word}", predict_contents(word_vectors, propositions, train), test)
            evaluate_intervention(generator, test)


if __name__ == "__main__":
    main()
