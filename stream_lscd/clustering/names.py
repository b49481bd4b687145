"""The evidence that a usage is a proper name or a title: its word class, its case and its position."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_lscd.domain.arrays import BoolArray, FloatArray
from stream_lscd.domain.cluster_summary import Member
from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_classes import LANGUAGES_WITH_CAPITALIZED_NOUNS, get_name_probabilities

_CASE_CONTEXT_CHARACTERS = 200
# Title Case leaves shorter words in lower case.
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_MIN_LOWER_CASE_WORDS = 2
# What precedes a word in mid-sentence. Elsewhere, as after a period or a quotation mark, any word is capitalized.
_MID_SENTENCE = re.compile(r"[\w,] $|\w-$")
# The name probability of a word that is capitalized in mid-sentence.
_CAPITALIZED_PROBABILITY = 0.9
# Up to four words that open a text and end at a separator, as in "Market Watch: ...".
_HEADING = re.compile(r"\s*((?:[^\s:;|]+ ){0,3}[^\s:;|]+) ?[:;|] ")
_MIN_HEADING_DOCUMENTS = 3


def estimate_name_probabilities(
    members: Sequence[Member], vectors: FloatArray, language: str, has_word_classes: bool
) -> FloatArray:
    """Return a probability for each of `members`. Informative case overrides the word class of its vector."""
    probabilities = np.zeros(len(members))
    if has_word_classes and members:
        probabilities += get_name_probabilities(vectors)
    for index, member in enumerate(members):
        is_capitalized = _get_informative_case(member.usage.usage)
        if is_capitalized is False:
            probabilities[index] = 0
        elif is_capitalized and language not in LANGUAGES_WITH_CAPITALIZED_NOUNS:
            probabilities[index] = max(probabilities[index], _CAPITALIZED_PROBABILITY)
    return probabilities


def find_recurring_headings(members: Sequence[Member]) -> BoolArray:
    """Return a mask of the `members` that are in a heading with which several of their documents open."""
    headings = [_get_heading(member.usage.usage) for member in members]
    occurrences = {(heading, member.usage.document_hash) for heading, member in zip(headings, members, strict=True)}
    counts = Counter(heading for heading, _ in occurrences if heading)
    return np.array([counts[heading] >= _MIN_HEADING_DOCUMENTS for heading in headings], bool)


def _get_informative_case(usage: Usage) -> bool | None:
    """Return whether the target is capitalized, or None if it would have that case as a name and as a word."""
    text, start, end = usage.clip_context(_CASE_CONTEXT_CHARACTERS)
    if text[start:end].islower():
        return None if text.islower() else False
    if not text[start:end].istitle() or not _MID_SENTENCE.search(text[max(start - 2, 0) : start]):
        return None
    words = _LONG_WORD.findall(f"{text[:start]} {text[end:]}")
    lower_case_count = sum(word[0].islower() for word in words)
    return True if lower_case_count >= max(_MIN_LOWER_CASE_WORDS, len(words) / 2) else None


def _get_heading(usage: Usage) -> str:
    """Return the heading that contains the target, or an empty string."""
    match = _HEADING.match(usage.text)
    return match[1].casefold() if match and usage.end <= match.end(1) and not usage.text.islower() else ""
