"""Planning the two inference stages of the replacement score: candidates, then distances."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain

import numpy as np

from stream_lscd.domain.arrays import FloatArray, IntArray
from stream_lscd.domain.settings import DEFAULT_SED_USAGES, Settings
from stream_lscd.domain.targets import Form
from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_state import Sample
from stream_lscd.engine.plan import WordPeriodPlan
from stream_lscd.inference.requests import CandidateRequest, DistanceRequest
from stream_lscd.inference.scheduler import RequestGroup
from stream_lscd.models.specs import ModelCapabilities
from stream_lscd.scoring.replacements import SedMeasurements, select_representatives
from stream_lscd.storage.store import Store

CANDIDATES_PER_PERIOD = 12
# The largest table in one request. It bounds memory, and the work that a kill can lose.
_MAX_REPLACEMENTS, _MAX_FAST_USAGES, _MAX_EXACT_USAGES = 64, 32, 4
# Two samples this small share a request, because a forward pass has a high fixed cost.
_MAX_COMBINED_USAGES = 12
# Under `--sed-usages auto`. The share is that of the default count in a sample of about a hundred.
_AUTO_SHARE, _MIN_AUTO_USAGES = 0.25, 3


class SedPlanner:
    def __init__(self, store: Store, settings: Settings, capabilities: ModelCapabilities) -> None:
        self._store, self._settings, self._capabilities = store, settings, capabilities
        self._forms = store.metadata.forms
        self._usages_per_request = _MAX_EXACT_USAGES if capabilities.is_sed_exact else _MAX_FAST_USAGES

    def estimate_cost(self, word: str, usage_count: int) -> float:
        """Return the work for `word` in one period, in embedded usages."""
        if self._get_skip_reason(word) or usage_count < self._settings.min_usages:
            return 0
        replacement_count = len(self._settings.get_replacements(word)) or 2 * CANDIDATES_PER_PERIOD
        # An estimated replacement is one token, and a window has about one token per candidate.
        pair_cost = 1 if self._capabilities.is_sed_exact else 1 / (2 * CANDIDATES_PER_PERIOD)
        return self._count_measured_usages(usage_count) * (1 + 2 * replacement_count * pair_cost)

    def plan_candidates(self, plans: Iterable[WordPeriodPlan]) -> Iterator[RequestGroup[WordPeriodPlan]]:
        for plan in plans:
            requests = []
            if plan.word_period.status != "too_few" and not self._get_skip_reason(plan.word):
                references = [plan.word_period.state.reference] if plan.word_period.is_compared else []
                plan.sed_usages = [self._select_usages(plan, sample) for sample in (*references, plan.sample)]
                if not self._settings.get_replacements(plan.word):
                    forms = [Form.from_entry(entry).text for entry in self._forms.get(plan.word, [])]
                    language = self._settings.language
                    requests.append(
                        CandidateRequest(list(plan.sed_usages[-1].values()), forms, CANDIDATES_PER_PERIOD, language)
                    )
            yield RequestGroup(plan, requests, plan.cache, len(plan.usages))

    def plan_distances(
        self, ranked: Iterable[tuple[WordPeriodPlan, Iterator[list[str]]]]
    ) -> Iterator[RequestGroup[WordPeriodPlan]]:
        """`ranked` holds the results of `plan_candidates`."""
        for plan, results in ranked:
            plan.sample.candidates = next(results, [])
            requests = [
                DistanceRequest(rows, columns, self._capabilities.is_sed_exact)
                for rows in self._list_row_blocks(plan)
                for columns in batched(self._list_replacements(plan), _MAX_REPLACEMENTS)
            ]
            yield RequestGroup(plan, requests, plan.cache, len(plan.usages))

    def collect_distances(self, plan: WordPeriodPlan, results: Iterator[FloatArray]) -> None:
        """Assemble `plan.sed` from the results of `plan_distances`."""
        replacements = self._list_replacements(plan)
        tables: list[FloatArray] = []
        if replacements and plan.sed_usages:
            columns = range(0, len(replacements), _MAX_REPLACEMENTS)
            table = np.block([[next(results) for _ in columns] for _ in self._list_row_blocks(plan)])
            tables = np.split(table, [len(plan.sed_usages[0])])
        reason = (
            "the masked LM proposed no replacement" if plan.word_period.is_compared else "there is nothing to compare"
        )
        indices: list[IntArray] = [np.array(list(usages)) for usages in plan.sed_usages]
        plan.sed = SedMeasurements(replacements, indices, tables, self._get_skip_reason(plan.word) or reason)

    def _list_row_blocks(self, plan: WordPeriodPlan) -> list[tuple[Usage, ...]]:
        samples = [list(usages.values()) for usages in plan.sed_usages]
        if sum(map(len, samples)) <= _MAX_COMBINED_USAGES:
            samples = [list(chain.from_iterable(samples))]
        return [rows for usages in samples for rows in batched(usages, self._usages_per_request)]

    def _get_skip_reason(self, word: str) -> str | None:
        if self._settings.sed == "off":
            return "--sed is off"
        if not self._capabilities.has_masked_lm and not self._settings.get_replacements(word):
            return "the model has no masked-LM weights, so a store needs --replacements from its first run"
        return None

    def _list_replacements(self, plan: WordPeriodPlan) -> list[str]:
        if not plan.word_period.is_compared:
            return []
        candidates = {*plan.word_period.state.reference.candidates, *plan.sample.candidates}
        return self._settings.get_replacements(plan.word) or sorted(candidates)

    def _count_measured_usages(self, usage_count: int) -> int:
        sample_size = self._settings.get_sample_size(usage_count)
        automatic_count = min(max(math.ceil(_AUTO_SHARE * sample_size), _MIN_AUTO_USAGES), DEFAULT_SED_USAGES)
        return min(sample_size, self._settings.sed_usages or automatic_count)

    def _select_usages(self, plan: WordPeriodPlan, sample: Sample) -> dict[int, Usage]:
        """Return the first usages of `sample`, or under `--sed-usages auto` its most representative ones."""
        count = self._count_measured_usages(sample.n)
        if self._settings.sed_usages:
            return dict(enumerate(self._list_first_usages(plan, sample.periods, count)))
        precision = self._capabilities.precision
        vectors = np.concatenate([plan.get_vectors(self._store, period, precision) for period in sample.periods])
        usages = self._list_first_usages(plan, sample.periods, len(vectors))
        return {index: usages[index] for index in select_representatives(vectors, count).tolist()}

    def _list_first_usages(self, plan: WordPeriodPlan, periods: Sequence[str], count: int) -> list[Usage]:
        """Return the first `count` usages of a sample, in the order of its vectors."""
        usages: list[Usage] = []
        for period in periods:
            if period == plan.period:
                usages += [stored.usage for stored in plan.usages[:count]]
            else:
                usages += self._store.usages.list_usages(plan.word, period, count)
        return usages[:count]
