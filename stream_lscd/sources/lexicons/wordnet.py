"""A reader for WordNet 3.0's database files, as wndb(5) and senseidx(5) specify them."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from stream_lscd.domain.errors import SourceError

RELATIONS = ("synonym", "hypernym", "antonym")
# Data file suffix by a sense key's ss_type digit (5 is an adjective satellite) or a pointer's pos letter.
_PART_OF_SPEECH_BY_CODE = dict(zip("12345nvar", "noun verb adj adv adj noun verb adj adv".split(), strict=True))
_RELATION_BY_POINTER = {"@": "hypernym", "!": "antonym"}


class DictionaryEntry(NamedTuple):
    word: str
    id: str
    definition: str
    examples: list[str]
    tag_count: int = 0  # its usages in WordNet's sense-tagged corpus


class WordNet:
    def __init__(self, directory: Path) -> None:
        if missing := [name for name in ("index.sense", "data.noun") if not (directory / name).is_file()]:
            raise SourceError(
                f"{directory} has no {missing[0]}. Install Debian's wordnet-base and wordnet-sense-index."
            )
        rows = [line.split() for line in (directory / "index.sense").read_text("ascii").splitlines()]
        self._directory = directory
        # Synset ids, such as noun09213565, by sense key.
        self.synsets = {key: _PART_OF_SPEECH_BY_CODE[key.partition("%")[2][0]] + offset for key, offset, *_ in rows}
        self._tag_counts = {row[0]: int(row[3]) for row in rows if len(row) > 3}

    def list_entries(self) -> Iterator[DictionaryEntry]:
        """Yield one entry per sense, with the sense key as its id."""
        for key, synset in self.synsets.items():
            gloss = self._lines_by_synset[synset].partition("| ")[2].strip()
            definition, examples = gloss.partition('"')[0].strip("; "), re.findall('"(.*?)"', gloss)
            yield DictionaryEntry(get_lemma(key), key, definition, examples, self._tag_counts.get(key, 0))

    def get_related_words(self, key: str) -> dict[str, list[str]]:
        """Return the words related to the sense `key`, for each of `RELATIONS`."""
        lemma = get_lemma(key)
        synonyms, pointers = self._parse_synset(self.synsets[key])
        related = {relation: synonyms if relation == "synonym" else [] for relation in RELATIONS}
        for symbol, offset, code, word_numbers in batched(pointers, 4):
            # The 1-based numbers of the words that the pointer links. Zeros mean the entire synsets.
            source, target = int(word_numbers[:2], 16), int(word_numbers[2:], 16)
            if symbol in _RELATION_BY_POINTER and (not source or synonyms[source - 1] == lemma):
                words, _ = self._parse_synset(_PART_OF_SPEECH_BY_CODE[code] + offset)
                related[_RELATION_BY_POINTER[symbol]] += [words[target - 1]] if target else words
        return {relation: [word for word in words if word != lemma] for relation, words in related.items()}

    def get_part_of_speech(self, key: str) -> str:
        return self.synsets[key].rstrip("0123456789")

    def _parse_synset(self, synset: str) -> tuple[list[str], list[str]]:
        """Return the words of `synset`, and four fields for each of its pointers."""
        _, _, _, word_count, *fields = self._lines_by_synset[synset].partition("|")[0].split()
        words_end = 2 * int(word_count, 16)
        # An adjective may have a syntactic marker, as in galore(ip).
        words = [word.partition("(")[0].replace("_", " ").lower() for word in fields[:words_end:2]]
        pointer_count, *pointers = fields[words_end:]
        return words, pointers[: 4 * int(pointer_count)]

    @cached_property
    def _lines_by_synset(self) -> dict[str, str]:
        return {
            part_of_speech + line[:8]: line
            for part_of_speech in dict.fromkeys(_PART_OF_SPEECH_BY_CODE.values())
            for line in (self._directory / f"data.{part_of_speech}").read_text("ascii").splitlines()
        }


def get_lemma(key: str) -> str:
    return key.partition("%")[0].replace("_", " ")
