"""The evidence that is listed with a word: counts, collocates and quotations on each side of its split."""

import numpy as np

from stream_lscd.analysis.discovery.concordance import Concordance
from stream_lscd.analysis.discovery.confirmation import Finding
from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.rows import Row
from stream_lscd.domain.stored_usage import StoredUsage

_MAX_COLLOCATES = 5


def describe_finding(concordance: Concordance, finding: Finding, embedded_count: int) -> Row:
    candidate, sample = finding
    corpus, counts = concordance.corpus, concordance.token_counts[candidate.word_index]
    positions = concordance.get_positions(candidate.word_index)
    sides = np.split(positions, [corpus.slice_indices[positions].searchsorted(candidate.split)])
    earlier, later = (concordance.count_collocates(side).sum(0) for side in sides)
    earlier_position, later_position = sample.select_representatives(candidate.split)
    return {
        "word": corpus.words[candidate.word_index],
        "score": candidate.score,
        "from": corpus.slice_periods[candidate.split],
        "n_earlier": int(counts[: candidate.split].sum()),
        "n_later": int(counts[candidate.split :].sum()),
        "n_embedded": embedded_count,
        **_select_collocates(earlier, later, corpus.words),
        "earlier_quotation": _create_quotation(concordance, earlier_position),
        "later_quotation": _create_quotation(concordance, later_position),
    }


def _create_quotation(concordance: Concordance, position: int) -> Row:
    passage = concordance.corpus.get_passage(position)
    usage = concordance.corpus.extract_usage(position, concordance.language)
    stored_usage = StoredUsage(0, passage.time or "", passage.id or "", passage.source or "", usage)
    return stored_usage.to_quotation(passage.period.name)


def _select_collocates(earlier: FloatArray, later: FloatArray, words: list[str]) -> dict[str, list[str]]:
    """Return the `words` whose co-occurrence counts rise and fall the most."""
    later_share = later.sum() / np.maximum(earlier.sum() + later.sum(), 1)
    residuals = (later - later_share * (earlier + later)) / np.sqrt(earlier + later + 3)
    return {
        field: [words[index] for index in np.argsort(-values, kind="stable")[:_MAX_COLLOCATES] if values[index] > 0]
        for field, values in (("rising", residuals), ("falling", -residuals))
    }
