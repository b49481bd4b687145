"""The pipeline of `discover`: a shortlist from counts, its confirmation by the encoder, and the result rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from stream_lscd.analysis.discovery.concordance import Concordance
from stream_lscd.analysis.discovery.confirmation import SAMPLE_SIZES, Finding, ShortlistConfirmer, order_usages
from stream_lscd.analysis.discovery.context_vectors import ContextVectorizer
from stream_lscd.analysis.discovery.corpus import Corpus, build_corpus
from stream_lscd.analysis.discovery.evidence import describe_finding
from stream_lscd.analysis.discovery.novelty import UsageSample
from stream_lscd.analysis.discovery.shortlist import Candidate, rank_candidates
from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.rows import Row
from stream_lscd.inference.scheduler import InferenceScheduler
from stream_lscd.models.specs import EncoderSpec
from stream_lscd.sources.documents import Document

_MIN_BUDGET = 100
# The default budget is one usage per `_TOKENS_PER_USAGE`, from `_MIN_DEFAULT_BUDGET` up to the number of windows
# that have `_MAX_WINDOW_TOKENS` in all. A window's length is estimated from that of passages, within `_WINDOW_RANGE`.
_TOKENS_PER_USAGE, _MIN_DEFAULT_BUDGET = 500, 3000
_MAX_WINDOW_TOKENS, _WINDOW_RANGE = 400_000, (10, 30)


@dataclass(frozen=True)
class DiscoveryOptions:
    """`Tracker.discover` describes these."""

    language: str
    top: int
    min_count: int
    includes_names: bool
    budget: int | None
    device: str

    def __post_init__(self) -> None:
        if self.budget and self.budget < _MIN_BUDGET:
            raise SettingsError(f"--budget is {self.budget}; it must be at least {_MIN_BUDGET}, or 0 to use no model.")


def discover_words(
    documents: Iterable[Document],
    options: DiscoveryOptions,
    encoder_spec: EncoderSpec | None,
    listener: ProgressListener | None,
) -> list[Row]:
    """Return a row for each of the `options.top` best words. Without `encoder_spec`, they are the shortlist's."""
    corpus = build_corpus(documents, options.language)
    ProgressReporter(0, listener).report_work(f"Comparing the contexts of {len(corpus.words):,} words", 0)
    concordance = Concordance(corpus, options.language, options.includes_names)
    vectorizer = ContextVectorizer(concordance)
    candidates = rank_candidates(concordance, vectorizer, options.min_count, favors_rising=encoder_spec is not None)
    if encoder_spec and candidates:
        findings = _confirm_with_encoder(concordance, candidates, options, encoder_spec, listener)[: options.top]
        return [describe_finding(concordance, finding, len(finding.sample.positions)) for finding in findings]
    return [
        describe_finding(concordance, _sample_contexts(concordance, vectorizer, candidate), embedded_count=0)
        for candidate in candidates[: options.top]
    ]


def _confirm_with_encoder(
    concordance: Concordance,
    candidates: list[Candidate],
    options: DiscoveryOptions,
    encoder_spec: EncoderSpec,
    listener: ProgressListener | None,
) -> list[Finding]:
    # These modules import torch.
    from stream_lscd.inference.workers import open_model_executor
    from stream_lscd.models.model_set import load_models

    with open_model_executor(partial(load_models, encoder_spec, None), options.device) as executor:
        has_word_classes = executor.submit_task(attrgetter("encoder.has_word_classes")).result()
        detects_names = has_word_classes and not options.includes_names
        confirmer = ShortlistConfirmer(concordance, InferenceScheduler(executor), options.min_count, detects_names)
        budget = options.budget or _compute_default_budget(concordance.corpus)
        return confirmer.confirm_candidates(candidates, budget, listener)


def _compute_default_budget(corpus: Corpus) -> int:
    token_count = len(corpus.form_indices)
    max_budget = _MAX_WINDOW_TOKENS / np.clip(token_count / len(corpus.passages), *_WINDOW_RANGE)
    return int(np.clip(token_count / _TOKENS_PER_USAGE, _MIN_DEFAULT_BUDGET, max_budget))


def _sample_contexts(concordance: Concordance, vectorizer: ContextVectorizer, candidate: Candidate) -> Finding:
    """Return a finding whose sample has context vectors, from which its quotations are selected."""
    positions = order_usages(concordance, candidate)[: SAMPLE_SIZES[-1]]
    slice_indices, vectors = concordance.corpus.slice_indices[positions], vectorizer.compute_vectors(positions)
    return Finding(candidate, UsageSample(positions, slice_indices, vectors, np.zeros(len(positions))))
