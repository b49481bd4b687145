"""Readers of training data: usages labelled with senses, and natural language inference (NLI) pairs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_lscd.domain.errors import RecordError, SourceError
from stream_lscd.domain.morphology import list_inflections
from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_classes import NAME, WORD_CLASSES
from stream_lscd.sources.documents import parse_span
from stream_lscd.sources.lexicons.wordnet import WordNet
from stream_lscd.sources.opening import read_plain_records

WORDNET_INVENTORY = "wordnet"
_WORD_CLASS_BY_TAG = {"adj": "adjective", "adv": "adverb"} | {name: name for name in WORD_CLASSES}
WORDNET_CREDIT = "Trained on WordNet 3.0 and SemCor, Copyright 2006 by Princeton University. WordNet 3.0 licence."


class LabelledUsage(NamedTuple):
    usage: Usage
    word: str
    sense: str  # shared by synonyms
    category: str = ""  # a broad class of senses, such as "noun.artifact"
    word_class: str = ""  # one of `WORD_CLASSES`; empty for an unknown class that is not a name
    inventory: str = ""  # senses can be compared only within one inventory


class NliPair(NamedTuple):
    premise: str
    hypothesis: str
    label: str


def read_wordnet_usages(wordnet: WordNet) -> Iterator[LabelledUsage]:
    """Yield each example that contains its word, and the definitions of words with several senses."""
    sense_counts = Counter(key.partition("%")[0] for key in wordnet.synsets)
    for word, key, definition, examples, _ in wordnet.list_entries():
        if not word.isalpha():
            continue
        if sense_counts[word] > 1:
            yield from _label_usage(wordnet, Usage(f"{word}: {definition}", 0, len(word)), key)
        for example in examples:
            forms = list_inflections(word, "en")
            for token in re.finditer(r"\w+", example):
                if token[0].lower() in forms:
                    yield from _label_usage(wordnet, Usage(example, *token.span()), key)
                    break


def read_semcor_usages(path: Path, wordnet: WordNet) -> Iterator[LabelledUsage]:
    """Read SemCor as JSON lines: {"text", "tags": [[start, end, sense key], ...]}."""
    for line, record in read_plain_records(path):
        try:
            for start, end, key in record["tags"]:
                yield from _label_usage(wordnet, Usage(record["text"], start, end), key)
        except (KeyError, TypeError, ValueError):
            raise SourceError(
                f'{path}, line {line}: a SemCor record needs "text", and "tags" of [start, end, key].'
            ) from None


def read_labelled_usages(path: Path) -> Iterator[LabelledUsage]:
    """Read located usages with a "sense", and an optional "category" and "pos". An empty sense is skipped."""
    for line, record in _read_records(path, ("text", "word", "start", "end", "sense")):
        try:
            word, start, end = parse_span(record["text"], record["word"], record["start"], record["end"])
        except (RecordError, TypeError) as error:
            raise SourceError(f"{path}, line {line}: {error}.") from None
        if (sense := record["sense"]) not in (None, ""):
            category = str(record.get("category") or "")
            word_class = NAME if sense == NAME else _WORD_CLASS_BY_TAG.get(str(record.get("pos")), "")
            usage = Usage(record["text"], start, end)
            yield LabelledUsage(usage, word, f"{word} {sense}", category, word_class, str(path))


def read_nli_pairs(path: Path) -> Iterator[NliPair]:
    """Skip the labels "-" and "-1", which SNLI gives to pairs without annotator agreement."""
    for _, record in _read_records(path, NliPair._fields, text_field="premise"):
        pair = NliPair(*(str(record[field]) for field in NliPair._fields))
        if pair.label not in ("-", "-1"):
            yield pair


def _read_records(path: Path, fields: Sequence[str], text_field: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line number. All `fields` are required."""
    for line, record in read_plain_records(path, text_field):
        if missing := [field for field in fields if field not in record]:
            raise SourceError(f"{path}, line {line}: it has no {missing[0]!r} field (required: {', '.join(fields)}).")
        yield line, record


def _label_usage(wordnet: WordNet, usage: Usage, sense_key: str) -> Iterator[LabelledUsage]:
    """Yield `usage` with its sense, unless `sense_key` is unknown or names a multiword expression."""
    word, _, lexical_sense = sense_key.partition("%")
    if sense_key in wordnet.synsets and word.isalpha():
        category, word_class = lexical_sense.split(":")[1], _WORD_CLASS_BY_TAG[wordnet.get_part_of_speech(sense_key)]
        yield LabelledUsage(usage, word, wordnet.synsets[sense_key], category, word_class, WORDNET_INVENTORY)
