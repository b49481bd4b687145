"""Selecting the labelled usages that a sense head is trained on."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.usage import compute_hash
from stream_lscd.training.augmentation import find_names, synthesize_senses
from stream_lscd.training.corpora import LabelledUsage

# More usages of a frequent sense add training time and no accuracy.
_MAX_USAGES_PER_SENSE = 60
_MIN_USAGES_PER_WORD, _MIN_USAGES = 3, 100
# Embedding takes most of the training time, so each source may add this much text.
_MAX_SOURCE_CHARACTERS = 700_000
# A text is embedded once for all its usages, so texts with up to this many are preferred.
_PREFERRED_USAGES_PER_TEXT = 6


def select_examples(sources: Sequence[Iterable[LabelledUsage]], excluded_words: Collection[str]) -> list[LabelledUsage]:
    """Return a bounded sample of each source without `excluded_words`, with names and synthetic senses added."""
    excluded = set(map(_normalize_word, excluded_words))
    examples: list[LabelledUsage] = []
    for source in sources:
        allowed = [example for example in source if _normalize_word(example.word) not in excluded]
        examples += _limit_text(_drop_rare_words(allowed), {_get_text_key(example) for example in examples})
    random.Random(0).shuffle(examples)
    sense_counts, selected = Counter[tuple[str, str]](), []
    for example in examples:
        sense_counts[sense := (example.word, example.sense)] += 1
        if sense_counts[sense] <= _MAX_USAGES_PER_SENSE:
            selected.append(example)
    selected = _drop_rare_words(selected)
    senses = {(example.word, example.sense) for example in selected}
    if len(selected) < _MIN_USAGES or len(senses) == len({word for word, _ in senses}):
        raise SourceError(
            f"There are {len(selected):,} usable usages. A head needs at least {_MIN_USAGES} from --usages "
            f"or --wordnet, with {_MIN_USAGES_PER_WORD} or more per word, and a word with two senses."
        )
    return [*selected, *find_names(examples), *synthesize_senses(selected)]


def _limit_text(examples: Sequence[LabelledUsage], selected_texts: Collection[str]) -> list[LabelledUsage]:
    """Keep the usages in `selected_texts`, and those in up to `_MAX_SOURCE_CHARACTERS` of other texts."""
    examples_by_text = defaultdict(list)
    for example in examples:
        examples_by_text[_get_text_key(example)].append(example)
    sense_counts = Counter(word for word, _ in {(example.word, example.sense) for example in examples})

    def get_priority(text: str) -> tuple[int, int]:
        # Ties are ordered by word, so that a word's texts are selected together.
        usage_count = sum(sense_counts[example.word] > 1 for example in examples_by_text[text])
        return -min(usage_count, _PREFERRED_USAGES_PER_TEXT), compute_hash(examples_by_text[text][0].word.encode())

    selected, character_count = [], 0
    for text in sorted(examples_by_text, key=get_priority):
        if text in selected_texts or (character_count := character_count + len(text)) <= _MAX_SOURCE_CHARACTERS:
            selected += examples_by_text[text]
    return selected


def _drop_rare_words(examples: Sequence[LabelledUsage]) -> list[LabelledUsage]:
    word_counts = Counter((example.inventory, example.word) for example in examples)
    return [example for example in examples if word_counts[example.inventory, example.word] >= _MIN_USAGES_PER_WORD]


def _get_text_key(example: LabelledUsage) -> str:
    """Corpora that share a sentence may differ in the spaces around its punctuation."""
    return "".join(example.usage.text.split())


def _normalize_word(word: str) -> str:
    """Remove a part-of-speech suffix, which lists of test words often have, as in crane_nn."""
    return word.partition("_")[0].casefold()
