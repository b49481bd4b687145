"""Masks of the tokens that are no evidence of a word's meaning: boilerplate and capitalized names."""

import numpy as np

from stream_lscd.analysis.discovery.corpus import DELIMITER_FORM, Corpus
from stream_lscd.domain.arrays import BoolArray, IntArray
from stream_lscd.domain.morphology import load_dictionary
from stream_lscd.domain.word_classes import LANGUAGES_WITH_CAPITALIZED_NOUNS

# Each informative token adds a vote of 1 if it is capitalized, and -1 otherwise. The initial vote of a form depends
# on whether the dictionary has it in lower case.
_COMMON_WORD_VOTES, _UNKNOWN_WORD_VOTES = -2, 1


def find_boilerplate(corpus: Corpus) -> BoolArray:
    """Mark the content words of repeated segments and trigrams, such as column headings, except in one copy."""
    positions = np.flatnonzero(corpus.word_indices >= 0)
    words, passages = corpus.word_indices[positions].astype(np.int64), corpus.passage_indices[positions]
    trigrams = (words[:-2] * len(corpus.words) + words[1:-1]) * len(corpus.words) + words[2:]
    is_in_passage = passages[:-2] == passages[2:]
    is_repeat = np.zeros(len(trigrams), np.int8)
    is_repeat[is_in_passage] = _find_repeats(trigrams[is_in_passage])
    is_boilerplate = np.zeros(len(corpus.word_indices), bool)
    is_boilerplate[positions] = np.convolve(is_repeat, np.ones(3, np.int8)) > 0

    starts = _find_segment_starts(corpus)
    form_hashes = np.random.default_rng(0).integers(1 << 63, size=len(corpus.forms), dtype=np.uint64)
    is_repeated_segment = _find_repeats(np.add.reduceat(form_hashes[corpus.form_indices], starts))
    return is_boilerplate | is_repeated_segment.repeat(np.diff(starts, append=len(is_boilerplate)))


def find_capitalized_names(corpus: Corpus, language: str) -> BoolArray:
    """Mark the content words that are names by their case.

    Case is informative after the first token of a segment in which a third of the content words are lower-case.
    Elsewhere, as in Title Case, a capitalized token is a name if the votes for its form are positive.
    """
    is_word = corpus.word_indices >= 0
    if language in LANGUAGES_WITH_CAPITALIZED_NOUNS:
        return np.zeros_like(is_word)
    is_capitalized = np.array([form[:1].isupper() for form in corpus.forms])[corpus.form_indices]
    starts = _find_segment_starts(corpus)
    word_counts, lower_counts = (
        np.add.reduceat(mask, starts, dtype=np.int32) for mask in (is_word, is_word & ~is_capitalized)
    )
    is_informative = (3 * lower_counts >= word_counts).repeat(np.diff(starts, append=len(is_word))) & is_word
    is_informative[starts] = False

    lower_forms, lower_indices = np.unique(np.array(list(map(str.lower, corpus.forms)), object), return_inverse=True)
    informative_forms = lower_indices[corpus.form_indices[is_informative]]
    votes = np.bincount(informative_forms, np.where(is_capitalized[is_informative], 1, -1), len(lower_forms))
    dictionary = load_dictionary(language)
    priors = [
        _COMMON_WORD_VOTES if dictionary is None or form in dictionary else _UNKNOWN_WORD_VOTES for form in lower_forms
    ]
    is_usually_name = (votes + priors > 0)[lower_indices]
    is_name: BoolArray = is_capitalized & (is_informative | is_usually_name[corpus.form_indices])
    return is_name


def _find_segment_starts(corpus: Corpus) -> IntArray:
    return np.flatnonzero(np.r_[True, corpus.form_indices[:-1] == DELIMITER_FORM])


def _find_repeats(keys: IntArray) -> BoolArray:
    """Mark all occurrences of each key but a random one: the first would put every common phrase early in time."""
    order = np.random.default_rng(0).permutation(len(keys))
    is_repeat = np.ones(len(keys), bool)
    is_repeat[order[np.unique(keys[order], return_index=True)[1]]] = False
    return is_repeat
