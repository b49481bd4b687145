"""The label of a sense: a few of its collocations and keywords."""

from collections.abc import Mapping

from stream_lscd.domain.collocations import format_collocation, is_collocation, is_pattern, list_collocates

_MAX_TERMS, _MAX_CHARACTERS = 3, 48
# The weight of a collocation and of a pattern, relative to a word anywhere in the context.
_COLLOCATION_WEIGHT, _PATTERN_WEIGHT = 4, 1.5
# A term is left out if its score is below this fraction of the best term's.
_MIN_RELATIVE_SCORE = 0.08
# A sense's own collocation occurs in this many documents, and this many times as often as in other senses.
_MIN_COLLOCATION_DOCUMENTS, _MIN_EXCLUSIVITY = 3, 9
_MAX_COLLOCATIONS = 8
# Two words are variants if they differ only in a suffix of at most this length.
_MAX_SUFFIX, _MIN_STEM = 3, 4


def build_label(counts: Mapping[str, int], n_documents: int, background: Mapping[str, int], n_background: int) -> str:
    """Join the terms of `counts` that best distinguish it from `background`, without repeating a word."""
    scores = {
        term: _score_term(term, count, n_documents, background.get(term, 0), n_background)
        for term, count in counts.items()
        if count > 1
    }
    min_score = _MIN_RELATIVE_SCORE * max([0, *scores.values()])
    terms = sorted((term for term in scores if scores[term] > min_score), key=lambda term: (-scores[term], term))
    if not terms:
        terms = sorted((term for term in counts if is_collocation(term) and not is_pattern(term)), key=len)
    selected: list[str] = []
    used_words: list[str] = []
    for term in terms:
        words, text = list_collocates(term), format_collocation(term)
        is_repeated = any(_are_variants(word, used) for word in words for used in used_words)
        if not is_repeated and (not selected or len(", ".join([*selected, text])) <= _MAX_CHARACTERS):
            selected.append(text)
            used_words += words
            if len(selected) == _MAX_TERMS:
                break
    return ", ".join(selected)


def select_collocations(counts: Mapping[str, int], background: Mapping[str, int]) -> list[str]:
    """Return the most frequent collocations in `counts` that hardly occur in `background`."""
    collocations = [
        term
        for term, count in counts.items()
        if count >= max(_MIN_COLLOCATION_DOCUMENTS, _MIN_EXCLUSIVITY * background.get(term, 0))
        and is_collocation(term)
        and not is_pattern(term)
    ]
    collocations.sort(key=lambda term: (-counts[term], term))
    return list(map(format_collocation, collocations[:_MAX_COLLOCATIONS]))


def _score_term(term: str, count: int, n_documents: int, background_count: int, n_background: int) -> float:
    """Return a weighted count of the documents with `term`, beyond those that the background predicts."""
    if is_collocation(term) and not is_pattern(term):
        return _COLLOCATION_WEIGHT * (count - 1 - n_documents * background_count / max(n_background, 1))
    # Many keywords and patterns are common with any sense, so a small background is assumed to have them.
    excess = count - 1.5 - 2 * n_documents * (background_count + 1) / (n_background + 2)
    return _PATTERN_WEIGHT * excess if is_pattern(term) else excess


def _are_variants(first: str, second: str) -> bool:
    stem_length = max(_MIN_STEM, len(first) - _MAX_SUFFIX, len(second) - _MAX_SUFFIX)
    return first[:stem_length] == second[:stem_length]
