"""Search for target words in documents, and extraction of the sentence around each match."""

import re
import sys
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sentencex
from ahocorasick_rs import AhoCorasick, Implementation

from stream_lscd.domain.arrays import IntArray
from stream_lscd.domain.targets import Form
from stream_lscd.domain.usage import CONTEXT_CHARACTERS, Usage

_SPACE = ord(" ")
# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana and ideographs.
_UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_NEGATION_SUFFIX = re.compile(r"['’]t\b", re.IGNORECASE)

type _Span = tuple[int, int, str]  # start, end, target word
type _PatternTable = dict[str, list[tuple[str, Form]]]  # target words and forms by case-folded pattern


def extract_sentences(text: str, spans: Sequence[tuple[int, int]], language: str) -> list[Usage]:
    """Return for each (start, end) in `spans` a usage whose text is the sentence around it."""
    sentences = sentencex.get_sentence_boundaries(language, text)
    boundaries = [0, *(sentence["start_index"] for sentence in sentences), len(text)]
    usages = []
    for start, end in spans:
        # Twice the context is enough for `clip_context` to cut, and avoids copying a very long sentence.
        left = max(boundaries[bisect_right(boundaries, start) - 1], start - 2 * CONTEXT_CHARACTERS)
        right = min(boundaries[bisect_right(boundaries, end - 1)], end + 2 * CONTEXT_CHARACTERS)
        sentence = text[left:right].lstrip()
        left = right - len(sentence)
        usages.append(Usage(sentence.rstrip(), start - left, end - left).clip_context(CONTEXT_CHARACTERS))
    return usages


class TargetMatcher:
    """Matches whole words, ignoring case unless a form is case-sensitive.

    A batch of texts is case-folded one code point at a time, which preserves offsets, and every non-word
    character becomes a space. A whole word is then a plain substring with a space on each side.
    """

    def __init__(self, forms: Mapping[str, Sequence[str]], language: str) -> None:
        self._language = language
        # Lookup tables by code point, filled lazily. In `_fold_table`, 0 marks a missing entry.
        self._fold_table = np.zeros(sys.maxunicode + 1, np.uint32)
        self._unspaced_table = np.zeros(sys.maxunicode + 1, bool)
        self._has_unspaced = False
        tables: dict[bool, _PatternTable] = {True: {}, False: {}}
        for word, entries in forms.items():
            for form in map(Form.from_entry, entries):
                # The upper case of ß is two letters, which folding cannot produce.
                for text in {form.text, form.text.upper(), unicodedata.normalize("NFD", form.text)}:
                    pattern = _decode_code_points(self._fold_text(text))
                    if is_spaced := not _UNSPACED_SCRIPT.search(text):
                        pattern = f" {pattern}" if form.is_prefix else f" {pattern} "
                    tables[is_spaced].setdefault(pattern, []).append((word, form))
        self._automata = {is_spaced: _Automaton(table) for is_spaced, table in tables.items() if table}

    def find_usages(self, texts: Sequence[str]) -> tuple[list[int], dict[int, list[tuple[str, Usage]]]]:
        """Return each text's token count, and (word, usage) pairs by index for the texts with a match."""
        text_offsets = np.cumsum([1, *(len(text) + 1 for text in texts)])
        folded = spaced = self._fold_text(" ".join(["", *texts, ""]))
        is_unspaced = self._unspaced_table.take(folded) if self._has_unspaced else None
        if is_unspaced is not None:
            # Each such character is one token, and a word boundary for adjacent text in other scripts.
            spaced = np.where(is_unspaced, np.uint32(_SPACE), folded)
        is_in_word = spaced != _SPACE
        is_token_start = is_in_word[1:] > is_in_word[:-1]
        if is_unspaced is not None:
            is_token_start |= is_unspaced[1:]
        token_offsets = np.flatnonzero(is_token_start) + 1
        token_counts = np.diff(token_offsets.searchsorted(text_offsets)).tolist()

        included, excluded = defaultdict[int, set[_Span]](set), defaultdict[int, set[_Span]](set)
        for is_spaced, automaton in self._automata.items():
            haystack = _decode_code_points(spaced if is_spaced else folded)
            for index, span, form in automaton.find_matches(haystack, texts, text_offsets.tolist()):
                (excluded if form.is_excluded else included)[index].add(span)
        usages = {
            index: self._extract_usages(texts[index], spans)
            for index in included
            if (spans := _select_outermost_spans(included[index], excluded[index]))
        }
        return token_counts, usages

    def _extract_usages(self, text: str, spans: list[_Span]) -> list[tuple[str, Usage]]:
        usages = extract_sentences(text, [span[:2] for span in spans], self._language)
        return [(word, usage) for (_, _, word), usage in zip(spans, usages, strict=True)]

    def _fold_text(self, text: str) -> IntArray:
        code_points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        folded = self._fold_table.take(code_points)
        if folded.all():
            return folded
        for code_point in np.unique(code_points[folded == 0]).tolist():
            character = chr(code_point)
            # The round trip through upper case maps long s to s, and final sigma to sigma.
            upper = character.upper()
            lower = (upper if len(upper) == 1 else character).lower()[0]
            is_word_character = unicodedata.category(character)[0] in "LMN"
            self._fold_table[code_point] = ord(lower) if is_word_character else _SPACE
            if _UNSPACED_SCRIPT.match(lower):
                self._unspaced_table[code_point] = self._has_unspaced = True
        return self._fold_table.take(code_points)


class _Automaton:
    def __init__(self, table: _PatternTable) -> None:
        self._entries = list(table.items())
        self._dfa = AhoCorasick(list(table), implementation=Implementation.DFA)

    def find_matches(
        self, haystack: str, texts: Sequence[str], text_offsets: list[int]
    ) -> Iterator[tuple[int, _Span, Form]]:
        """Yield (text index, span, form). `haystack` holds the folded `texts` at `text_offsets`."""
        for pattern_index, start, end in self._dfa.find_matches_as_indexes(haystack, overlapping=True):
            pattern, targets = self._entries[pattern_index]
            if pattern[0] == " ":
                start, end = start + 1, haystack.index(" ", end - 1)
            index = bisect_right(text_offsets, start) - 1
            text, start, end = texts[index], start - text_offsets[index], end - text_offsets[index]
            # A phrase must not extend into the next text, and "won't" is not a form of "win".
            if end > len(text) or _NEGATION_SUFFIX.match(text, end):
                continue
            for word, form in targets:
                if " " in pattern[1:-1] and _crosses_clause_boundary(text[start:end], form.text):
                    continue
                if not form.is_case_sensitive or text.startswith(form.text, start):
                    yield index, (start, end, word), form


def _decode_code_points(code_points: IntArray) -> str:
    return str(code_points.data, "utf-32-le")


def _select_outermost_spans(included: set[_Span], excluded: set[_Span]) -> list[_Span]:
    """Return the sorted `included` spans that lie within no exclusion or longer span of the same word."""
    selected, end_by_word = [], dict[str, int]()
    for span in sorted(included | excluded, key=lambda span: (span[0], -span[1], span[2])):
        _, end, word = span
        if end > end_by_word.get(word, 0):
            end_by_word[word] = end
            if span not in excluded:
                selected.append(span)
    return selected


def _crosses_clause_boundary(match: str, form: str) -> bool:
    """Return whether `match` contains clause punctuation that `form` lacks, as "remote,work" does."""
    return any(character in match and character not in form for character in ",;:!?—")
