"""Collocations: a usage's form with its adjacent words, written as in "[bank] account".

A pattern is an English collocation with a preposition instead of a content word. It has an ellipsis at its
open end: "[bank] on…", "…at the [bank]".
"""

import re
from collections.abc import Iterator

from stream_lscd.domain.stored_usage import is_content_word
from stream_lscd.domain.usage import Usage

# On each side of the target.
_MAX_WORDS, _MAX_CHARACTERS = 3, 48
# Kana, ideographs and Thai are written without spaces, so two characters count as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_{_UNSPACED}]+(?:'[^\W\d_]+)?")
# Any other punctuation ends a collocation. The pattern is symmetric, so it also matches reversed text.
_NEXT_WORD = re.compile(rf"[ -]?({_WORD.pattern})")
_ELLIPSIS = "…"
_PREPOSITION = (
    "(?:about|across|against|along|around|at|between|by|down|for|from|in|into|of|off|on|out|over|through|to|"
    "under|up|upon|with)"
)
_PATTERN_CONTEXTS = {-1: re.compile(f"{_PREPOSITION} (?:a|an|the) "), 1: re.compile(f" {_PREPOSITION}")}
_MARKS = str.maketrans("", "", f"[]{_ELLIPSIS}")


def extract_collocations(usage: Usage, language: str) -> list[str]:
    """Return the lower-case form of `usage` extended to the nearest content word on each side, and its patterns."""
    text, start, end = usage
    form = f"[{text[start:end].lower()}]"
    left, right = text[max(start - _MAX_CHARACTERS, 0) : start], text[end : end + _MAX_CHARACTERS]
    return [
        *(context + form for context in _iterate_contexts(left, -1, language)),
        *(form + context for context in _iterate_contexts(right, 1, language)),
    ]


def is_collocation(term: str) -> bool:
    return "[" in term


def is_pattern(term: str) -> bool:
    return _ELLIPSIS in term


def format_collocation(collocation: str) -> str:
    return collocation.translate(_MARKS)


def list_collocates(term: str) -> list[str]:
    """Return the words of a collocation other than its form. A plain word is its own collocate."""
    left, _, rest = term.partition("[")
    return _WORD.findall(f"{left} {rest.rpartition(']')[2]}")


def _iterate_contexts(text: str, direction: int, language: str) -> Iterator[str]:
    """Yield the prefixes of `text` that complete a collocation, or such suffixes if `direction` is -1."""
    text, position = text.lower().replace("’", "'")[::direction], 0
    for _ in range(_MAX_WORDS):
        if not (match := _NEXT_WORD.match(text, position)):
            return
        position = match.end()
        context = text[:position][::direction]
        if is_content_word(match[1][::direction].partition("'")[0], language):
            yield context
            return
        if language == "en" and _PATTERN_CONTEXTS[direction].fullmatch(context):
            yield context + _ELLIPSIS if direction > 0 else _ELLIPSIS + context
