"""One word in the period being closed: its status, and the inputs that its update requires."""

from dataclasses import dataclass
from typing import NamedTuple

from stream_lscd.domain.word_state import Sample, WordState


class PeriodContext(NamedTuple):
    """The values that all words share in a period."""

    period: str
    n_words: int = 1
    n_documents: int = 0
    n_tokens: int = 0
    is_baseline: bool | None = None  # None unless the `baseline` setting is given


@dataclass
class WordPeriod:
    word: str
    context: PeriodContext
    usage_count: int
    n_documents: int
    state: WordState
    min_usages: int

    @property
    def period(self) -> str:
        return self.context.period

    @property
    def pool(self) -> Sample:
        """The earlier periods that are pooled with this one: none if `usage_count` reaches `min_usages`."""
        return self.state.pool if self.usage_count < self.min_usages else Sample()

    @property
    def periods(self) -> list[str]:
        return self.pool.periods + ([self.period] if self.usage_count else [])

    @property
    def pooled_count(self) -> int:
        return self.pool.n + self.usage_count

    @property
    def status(self) -> str:
        if self.pooled_count < self.min_usages:
            return "too_few"
        if not self.state.reference.periods:
            return "first"
        return "pooled" if self.pool.n else "ok"

    @property
    def is_compared(self) -> bool:
        return self.status in ("ok", "pooled")

    @property
    def required_vector_counts(self) -> dict[str, int | None]:
        """The number of vectors that the update reads, by period. None means the whole sample."""
        if not self.is_compared:
            return {self.period: None} if self.usage_count else {}
        # A period can be in both the baseline and the history. The longer sample is last, and sets the count.
        observed = sorted((*self.state.baseline, *self.state.history), key=lambda observations: len(observations.keys))
        counts = {observations.period: len(observations.keys) for observations in observed}
        return counts | dict.fromkeys(self.state.reference.periods + self.periods)

    def advance_reference(self, sample: Sample, state: WordState) -> None:
        """Store this period's `sample` in `state`, as the pool or as the reference for the next period."""
        if self.status == "too_few":
            state.pool = sample
        else:
            state.reference, state.pool = sample, Sample()
