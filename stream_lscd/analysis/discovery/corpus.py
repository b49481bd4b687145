"""An in-memory, tokenized sample of a corpus, in time order."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stream_lscd.domain.arrays import IntArray
from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.morphology import find_target_lemma
from stream_lscd.domain.periods import Period
from stream_lscd.domain.stored_usage import is_content_word
from stream_lscd.domain.usage import Usage
from stream_lscd.ingestion.matching import extract_sentences
from stream_lscd.sources.documents import Document

TOO_LITTLE_TEXT = "The sources have too little text to rank their words. Add more documents."
# The form of all punctuation that ends a segment: a sentence, a clause or a heading.
DELIMITER_FORM = 0
# A delimiter matches outside the group, so `findall` returns "" for it. Every passage ends with one.
_TOKEN_PATTERN = re.compile(r"([^\W\d_]+)|[;:|!?\n—–。]|\.(?=\s)|--|\Z")
# Up to 2,000 characters, cut after a sentence or else a word.
_PASSAGE_PATTERN = re.compile(r".{1,2000}\Z|.{1000,2000}[.!?]\s|.{1000,2000}\s|.{2000}", re.DOTALL)
_MAX_TOKENS = 20_000_000  # a larger corpus is sampled by document
_BYTES_PER_TOKEN = 4
_MAX_VOCABULARY_SIZE, _MIN_WORD_COUNT = 20_000, 5
_MAX_SLICE_COUNT = 32


class Passage(NamedTuple):
    """A document, or a part of a long one."""

    period: Period
    text: str
    time: str | None
    id: str | None
    source: str | None


@dataclass(frozen=True)
class Corpus:
    """A position is an index into the token arrays."""

    passages: list[Passage]
    forms: list[str]  # as spelled
    words: list[str]  # the lemmas of the most frequent content words
    slice_periods: list[str]  # the first period of each time slice
    # Per token.
    form_indices: IntArray
    word_indices: IntArray  # -1 for a token that is not one of `words`
    passage_indices: IntArray
    slice_indices: IntArray

    def get_passage(self, position: int) -> Passage:
        return self.passages[int(self.passage_indices[position])]

    def extract_usage(self, position: int, language: str) -> Usage:
        """Return the token at `position` in its sentence."""
        text = self.get_passage(position).text
        token_index = position - int(self.passage_indices.searchsorted(self.passage_indices[position]))
        match = next(islice(_TOKEN_PATTERN.finditer(text), token_index, None))
        return extract_sentences(text, [match.span()], language)[0]


def build_corpus(documents: Iterable[Document], language: str) -> Corpus:
    """Raise SourceError unless `documents` have enough words and at least two periods."""
    forms, passages, token_data = _tokenize_sample(documents)
    form_indices = np.frombuffer(b"".join(token_data), np.int32)
    lengths = np.fromiter(map(len, token_data), int) // _BYTES_PER_TOKEN
    words, words_by_form = _build_vocabulary(forms, np.bincount(form_indices, minlength=len(forms)), language)
    slices_by_passage, slice_periods = _assign_time_slices(passages, lengths)
    return Corpus(
        passages,
        forms,
        words,
        slice_periods,
        form_indices,
        word_indices=words_by_form[form_indices],
        passage_indices=np.arange(len(passages), dtype=np.int32).repeat(lengths),
        slice_indices=slices_by_passage.astype(np.int8).repeat(lengths),
    )


def _split_passages(document: Document) -> Iterator[Passage]:
    time = document.time.text if document.time else None
    for text in _PASSAGE_PATTERN.findall(document.text):
        yield Passage(document.period, text, time, document.id, document.source)


def _tokenize_sample(documents: Iterable[Document]) -> tuple[list[str], list[Passage], list[bytes]]:
    """Return the forms, the sampled passages in time order, and the int32 form indices of each passage."""
    form_indices = defaultdict[str, int](count(DELIMITER_FORM + 1).__next__, {"": DELIMITER_FORM})
    sample: list[tuple[str, int, Passage, bytes]] = []
    fingerprints: set[int] = set()
    byte_count = fingerprint_mask = 0
    for document in documents:
        if document.fingerprint & fingerprint_mask or document.fingerprint in fingerprints:
            continue
        fingerprints.add(document.fingerprint)
        for passage in _split_passages(document):
            data = array("i", map(form_indices.__getitem__, _TOKEN_PATTERN.findall(passage.text))).tobytes()
            sample.append((document.period.rank, document.fingerprint, passage, data))
            byte_count += len(data)
        while byte_count > _MAX_TOKENS * _BYTES_PER_TOKEN and len(fingerprints) > 1:
            # Halves the sampling rate.
            fingerprint_mask = 2 * fingerprint_mask + 1
            sample = [entry for entry in sample if not entry[1] & fingerprint_mask]
            fingerprints = {entry[1] for entry in sample}
            byte_count = sum(len(entry[3]) for entry in sample)
    sample.sort(key=itemgetter(1))
    sample.sort(key=itemgetter(0))
    return list(form_indices), [entry[2] for entry in sample], [entry[3] for entry in sample]


def _build_vocabulary(forms: list[str], form_counts: IntArray, language: str) -> tuple[list[str], IntArray]:
    """Return the words by descending frequency, and each form's index in them or -1."""
    lemmas, lemma_counts = [], Counter[str]()
    for form, form_count in zip(map(str.lower, forms), form_counts.tolist(), strict=True):
        is_included = form and form_count and is_content_word(form, language)
        lemmas.append(lemma := find_target_lemma(form, language) if is_included else "")
        lemma_counts[lemma] += form_count
    words = [
        lemma
        for lemma in sorted(lemma_counts, key=lambda lemma: (-lemma_counts[lemma], lemma))
        if lemma_counts[lemma] >= _MIN_WORD_COUNT and lemma and is_content_word(lemma, language)
    ][:_MAX_VOCABULARY_SIZE]
    if len(words) < 3:
        raise SourceError(TOO_LITTLE_TEXT)
    word_indices = {word: index for index, word in enumerate(words)}
    return words, np.array([word_indices.get(lemma, -1) for lemma in lemmas], np.int16)


def _assign_time_slices(passages: list[Passage], lengths: IntArray) -> tuple[IntArray, list[str]]:
    """Return each passage's slice index and each slice's first period.

    A slice is one period, or if there are over `_MAX_SLICE_COUNT`, consecutive ones with an equal share of tokens.
    """
    periods = np.array([passage.period.name for passage in passages], object)
    starts = np.flatnonzero(np.r_[True, periods[1:] != periods[:-1]])
    if len(starts) < 2:
        raise SourceError(f"All documents are in the period {periods[0]}. Add later ones, or use a shorter --period.")
    if len(starts) > _MAX_SLICE_COUNT:
        quantiles = np.ceil(np.r_[0, lengths.cumsum()][starts] * (_MAX_SLICE_COUNT - 1) / lengths.sum())
        starts = starts[np.unique(quantiles, return_index=True)[1]]
    return starts.searchsorted(np.arange(len(periods)), "right") - 1, periods[starts].tolist()
