"""A summary of bounded size for a cluster or a sense: its keywords, collocations and quotations."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple

import numpy as np

from stream_lscd.domain.arrays import FloatArray, normalize_vectors
from stream_lscd.domain.collocations import extract_collocations, is_collocation
from stream_lscd.domain.sense_labels import build_label, select_collocations
from stream_lscd.domain.stored_usage import StoredUsage, find_near_duplicates, is_content_word

MAX_QUOTATIONS = 3
# A summary stores this many document hashes, so distinct documents are countable only up to this number.
MAX_DOCUMENT_HASHES = 3
_MAX_WORD_COUNTS, _MAX_COLLOCATION_COUNTS = 100, 50
_MAX_KEYWORDS = 8
# A quotation whose length in characters is in this range gets a bonus on its cosine similarity.
_PREFERRED_LENGTHS = range(50, 240)
_PREFERRED_LENGTH_BONUS = 0.05


class Member(NamedTuple):
    """A usage in a cluster."""

    usage: StoredUsage
    document: int  # the document's hash; 0 for a near duplicate
    words: set[str]  # the content words of its context, and its collocations


class WordCounts(NamedTuple):
    """The document frequencies of context words and collocations among `n_documents` documents."""

    counts: Mapping[str, int]
    n_documents: int

    @classmethod
    def from_members(cls, members: Iterable[Member]) -> "WordCounts":
        """Near duplicates are excluded."""
        words_by_document: dict[int, set[str]] = {}
        for member in members:
            if member.document:
                words_by_document.setdefault(member.document, set()).update(member.words)
        return cls(Counter(chain.from_iterable(words_by_document.values())), len(words_by_document))

    @classmethod
    def from_summaries(cls, summaries: Collection["ClusterSummary"]) -> "WordCounts":
        # Several times faster than adding Counters, since only the shared words are visited in Python.
        totals: dict[str, int] = {}
        for summary in summaries:
            counts = summary.word_counts
            shared_totals = {word: totals[word] + counts[word] for word in totals.keys() & counts.keys()}
            totals |= counts
            totals |= shared_totals
        return cls(totals, sum(summary.n_documents for summary in summaries))

    def select_keywords(self, background: "WordCounts") -> list[str]:
        """Return the words that are frequent in these documents and less so in `background`."""
        n_documents, n_background = self.n_documents, max(background.n_documents, 1)

        def rank_words(min_count: int) -> list[tuple[float, str]]:
            return sorted(
                (-count * math.log(ratio), word)
                for word, count in self.counts.items()
                if count >= min_count
                and not is_collocation(word)
                and (ratio := (count / n_documents + 0.02) / (background.counts.get(word, 0) / n_background + 0.02)) > 1
            )

        # Words with a count of 1 are only a fallback.
        return [word for _, word in (rank_words(2) or rank_words(1))[:_MAX_KEYWORDS]]

    def select_most_frequent(self) -> dict[str, int]:
        # The outer sort is stable, so ties stay in alphabetical order.
        counts = self.counts
        words = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        context_words = islice(filterfalse(is_collocation, words), _MAX_WORD_COUNTS)
        collocations = islice(filter(is_collocation, words), _MAX_COLLOCATION_COUNTS)
        return {word: counts[word] for word in chain(context_words, collocations)}


@dataclass
class Quotation:
    fields: dict[str, Any]
    vector: FloatArray
    period_index: int


@dataclass
class ClusterSummary:
    n_documents: int = 0  # summed over periods
    document_hashes: list[int] = field(default_factory=list)
    word_counts: dict[str, int] = field(default_factory=dict)  # as in `WordCounts`
    quotations: list[Quotation] = field(default_factory=list)
    earliest: Quotation | None = None

    @classmethod
    def from_members(
        cls, members: Sequence[Member], vectors: FloatArray, centroid: FloatArray, period: str, period_index: int
    ) -> "ClusterSummary":
        def create_quotation(index: int) -> Quotation:
            return Quotation(members[index].usage.to_quotation(period), vectors[index], period_index)

        word_counts = WordCounts.from_members(members)
        is_original = np.array([member.document != 0 for member in members])
        scores = normalize_vectors(vectors) @ normalize_vectors(centroid) + is_original
        candidate_indices = (-scores).argsort(kind="stable")[: 4 * MAX_QUOTATIONS].tolist()
        times = [member.usage.time for member in members]
        return cls(
            word_counts.n_documents,
            sorted({member.document for member in members} - {0})[:MAX_DOCUMENT_HASHES],
            word_counts.select_most_frequent(),
            _select_quotations([create_quotation(index) for index in candidate_indices], centroid),
            create_quotation(times.index(min(times))),
        )

    def merge_summary(self, other: "ClusterSummary", centroid: FloatArray) -> "ClusterSummary":
        return self.from_summaries([self, other], centroid)

    @classmethod
    def from_summaries(cls, summaries: Sequence["ClusterSummary"], centroid: FloatArray) -> "ClusterSummary":
        nonempty = [summary for summary in summaries if summary.word_counts] or summaries[:1]
        return cls(
            sum(summary.n_documents for summary in summaries),
            sorted({document for summary in summaries for document in summary.document_hashes})[:MAX_DOCUMENT_HASHES],
            WordCounts.from_summaries(nonempty).select_most_frequent() if nonempty[1:] else nonempty[0].word_counts,
            _select_quotations([quotation for summary in summaries for quotation in summary.quotations], centroid),
            min(
                (summary.earliest for summary in summaries if summary.earliest),
                key=lambda quotation: (quotation.period_index, quotation.fields["time"] or ""),
                default=None,
            ),
        )


def describe_summaries(summaries: Mapping[int, ClusterSummary]) -> dict[int, dict[str, Any]]:
    """Return the published fields of each summary. Its label and keywords distinguish it from the other `summaries`."""
    total_counts, n_total = WordCounts.from_summaries(summaries.values())
    descriptions = {}
    for key, summary in summaries.items():
        counts, n_documents = summary.word_counts, summary.n_documents
        background = WordCounts({word: total_counts[word] - counts[word] for word in counts}, n_total - n_documents)
        descriptions[key] = {
            "label": build_label(counts, n_documents, *background) or None,
            "keywords": WordCounts(counts, n_documents).select_keywords(background),
            "collocations": select_collocations(counts, background.counts),
            "quotations": [quotation.fields for quotation in summary.quotations],
            "earliest_sampled_usage": summary.earliest and summary.earliest.fields,
        }
    return descriptions


def build_members(usages: Sequence[StoredUsage], language: str, n_checked: int) -> list[Member]:
    """Only the first `n_checked` usages are checked for near duplicates, since that takes quadratic time."""
    contexts = [usage.extract_context_words() for usage in usages]
    duplicate_indices = find_near_duplicates(usages[:n_checked], contexts[:n_checked])
    forms = {text[start:end].casefold() for text, start, end in (stored.usage for stored in usages)}
    content_words = {word for word in set().union(*contexts) - forms if is_content_word(word, language)}
    return [
        Member(
            usage,
            0 if index in duplicate_indices else usage.document_hash,
            (context & content_words).union(extract_collocations(usage.usage, language)),
        )
        for index, (usage, context) in enumerate(zip(usages, contexts, strict=True))
    ]


def _select_quotations(candidates: list[Quotation], centroid: FloatArray) -> list[Quotation]:
    """Return the `candidates` nearest to `centroid`, with distinct ids and distinct texts."""
    if len(candidates) < 2:
        return candidates
    unit_vectors = normalize_vectors(np.array([centroid, *(quotation.vector for quotation in candidates)]))
    scores = np.vecdot(unit_vectors[1:], unit_vectors[0]).tolist()
    for index, quotation in enumerate(candidates):
        if len(quotation.fields["text"]) in _PREFERRED_LENGTHS:
            scores[index] += _PREFERRED_LENGTH_BONUS
    selected: list[Quotation] = []
    ids, texts = set(), set()
    for index in sorted(range(len(candidates)), key=scores.__getitem__, reverse=True):
        fields = candidates[index].fields
        if fields["id"] not in ids and fields["text"] not in texts:
            selected.append(candidates[index])
            ids.add(fields["id"])
            texts.add(fields["text"])
    return selected[:MAX_QUOTATIONS]
