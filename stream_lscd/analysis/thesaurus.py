"""Lists of replacements from WordNet, by class, for `run --replacements`."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.usage import get_headword, get_part_of_speech
from stream_lscd.sources.lexicons.wordnet import RELATIONS, WordNet, get_lemma

CLASSES = (*RELATIONS, "random")
# Random words need this many senses: most words with one sense are too rare for a model's vocabulary.
_MIN_SENSES = 3


class Thesaurus:
    def __init__(self, wordnet: WordNet) -> None:
        self._wordnet, self._get_common_words = wordnet, cache(self._find_common_words)
        self._keys_by_lemma: defaultdict[str, list[str]] = defaultdict(list)
        for key in wordnet.synsets:
            self._keys_by_lemma[get_lemma(key)].append(key)

    def list_replacements(
        self, words: Iterable[str], classes: Sequence[str], random_count: int
    ) -> dict[str, list[str]]:
        """Return replacements by word, from all its senses or those of its part-of-speech tag, if any."""
        if not classes or not set(classes) <= set(CLASSES):
            raise SettingsError(f"--classes is {','.join(classes)!r}; choose from {', '.join(CLASSES)}.")
        return {word: self._find_replacements(word, classes, random_count) for word in words}

    def sample_words(self, parts_of_speech: Iterable[str], count: int, rng: random.Random) -> list[str]:
        common_words = self._get_common_words(frozenset(parts_of_speech))
        return rng.sample(common_words, min(count, len(common_words)))

    def _find_replacements(self, word: str, classes: Sequence[str], random_count: int) -> list[str]:
        lemma, tag = get_headword(word).lower(), get_part_of_speech(word)
        replacements, parts_of_speech = set[str](), set[str]()
        for key in self._keys_by_lemma.get(lemma, []):
            if tag in (None, part_of_speech := self._wordnet.get_part_of_speech(key)):
                parts_of_speech.add(part_of_speech)
                related_words = self._wordnet.get_related_words(key)
                replacements.update(*(related_words.get(name, ()) for name in classes))
        if parts_of_speech and "random" in classes:
            replacements.update(self.sample_words(parts_of_speech, random_count, random.Random(0)))
        return sorted(replacements - {lemma})

    def _find_common_words(self, parts_of_speech: frozenset[str]) -> list[str]:
        return [
            lemma
            for lemma, keys in self._keys_by_lemma.items()
            if len(keys) >= _MIN_SENSES
            and lemma.isalpha()
            and sum(self._wordnet.get_part_of_speech(key) in parts_of_speech for key in keys) >= _MIN_SENSES
        ]
