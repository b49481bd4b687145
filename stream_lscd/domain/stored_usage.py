"""A stored usage and its context words, which identify near duplicates and describe senses."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.domain.usage import Usage, compute_hash

# On each side of the target.
_CONTEXT_WORD_CHARACTERS = 90
QUOTATION_CHARACTERS = 160
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_N_HASH_BUCKETS = 2048
_WORD_CACHE_SIZE = 1 << 15
# Two contexts are near duplicates if the Jaccard similarity of their words exceeds this.
_DUPLICATE_SIMILARITY = 0.7
# The English list of stopwordsiso also has words such as home, work and line, which distinguish senses.
_ENGLISH_FUNCTION_WORDS = """
    about above across after again against ago all almost along already also although always among and
    another any anyone anything are aren around because been before being below between both but came can
    cannot come could couldn did didn does doesn doing don done down during each either else even ever every
    everything few for from get gets going got had has have having her here hers herself him himself his how
    however into isn its itself just least less let like made make many may might more most mrs much must
    myself neither never none nor not nothing now off often once one ones only onto other others our ours
    out over own per quite rather said same say says several shall she should since some someone something
    still such than that the thee their theirs them themselves then there therefore these they thing things
    this those thou though three through thus thy too toward towards two under until unto upon very was wasn
    well were what whatever when where whether which while who whom whose why will with within without won
    would yet you your yours
"""


class StoredUsage(NamedTuple):
    """A usage with its key and its document's metadata. An unknown `time` or `source` is empty."""

    key: int
    time: str
    id: str
    source: str
    usage: Usage

    @property
    def document_hash(self) -> int:
        # The id alone is not unique: it is often a row number, which restarts in each file.
        return compute_hash(f"{self.time}\0{self.source}\0{self.id}".encode())

    def extract_context_words(self) -> set[str]:
        text, start, end = self.usage.clip_context(_CONTEXT_WORD_CHARACTERS)
        return set(_WORD_PATTERN.findall(f"{text[:start]} {text[end:]}".casefold()))

    def to_quotation(self, period: str) -> dict[str, Any]:
        text, start, end = self.usage.clip_context(QUOTATION_CHARACTERS)
        return {
            "id": self.id,
            "period": period,
            "time": self.time or None,
            "source": self.source or None,
            "text": text,
            "start": start,
            "end": end,
        }


def find_near_duplicates(usages: Sequence[StoredUsage], contexts: Sequence[set[str]]) -> set[int]:
    """Return the indices of the `usages` whose context words nearly equal those in an earlier document."""
    rows = np.arange(len(contexts)).repeat(np.fromiter(map(len, contexts), int))
    buckets = np.fromiter(map(_compute_bucket, chain.from_iterable(contexts)), int, len(rows))
    has_bucket = np.zeros((len(usages), _N_HASH_BUCKETS), bool)
    has_bucket[rows, buckets] = True
    sizes = np.bitwise_count(np.packbits(has_bucket, axis=1)).sum(1, dtype=np.float32)
    # A bucket that occurs once is in no intersection of two usages.
    repeated = has_bucket.take(np.flatnonzero(np.bincount(buckets) > 1), axis=1).astype(np.float32)
    intersections = repeated @ repeated.T
    is_similar = intersections > _DUPLICATE_SIMILARITY * (sizes[:, None] + sizes - intersections)
    np.fill_diagonal(is_similar, False)

    documents = {index: usages[index].document_hash for index in np.flatnonzero(is_similar.any(1)).tolist()}
    duplicates: set[int] = set()
    # Sorting by document makes all the originals of a repeated text come from one document.
    for index in sorted(documents, key=lambda index: (usages[index].time, documents[index])):
        if index not in duplicates:
            matches = np.flatnonzero(is_similar[index]).tolist()
            duplicates.update(match for match in matches if documents[match] != documents[index])
    return duplicates


@lru_cache(_WORD_CACHE_SIZE)
def _compute_bucket(word: str) -> int:
    return compute_hash(word.encode()) % _N_HASH_BUCKETS


def is_content_word(word: str, language: str) -> bool:
    """Exclude function words, and words of one or two letters unless the script has no case (ideographs)."""
    if len(word) <= 2 and word.lower() != word.upper():
        return False
    return word.casefold() not in _load_function_words(language)


@cache
def _load_function_words(language: str) -> frozenset[str]:
    if language == "en":
        return frozenset(_ENGLISH_FUNCTION_WORDS.split())
    import stopwordsiso

    return frozenset(stopwordsiso.stopwords(language))
