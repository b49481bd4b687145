"""Inference requests: immutable, picklable values that hold one word's usages and no callbacks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgpack

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.usage import Usage, compute_hash
from stream_lscd.executors.pickling import ColumnarList
from stream_lscd.models.specs import InferenceModels

if TYPE_CHECKING:
    from stream_lscd.models.model_set import LoadedModels
    from stream_lscd.models.substitutes import SubstituteGenerator


@dataclass(frozen=True)
class Request[Result](ABC):
    KIND: ClassVar[str]
    usages: Sequence[Usage]

    @property
    def cost(self) -> int:
        """The approximate number of windows that the model runs."""
        return len(self.usages)

    @property
    def batch_key(self) -> Hashable:
        """Requests with equal keys can share a call of `run_batch`."""
        return self.KIND

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"usages": ColumnarList(self.usages)}

    def compute_cache_key(self, precision: str) -> int:
        return compute_hash(msgpack.packb([self.KIND, precision, *vars(self).values()]))

    @classmethod
    @abstractmethod
    def run_batch(cls, models: Any, requests: Sequence[Self]) -> list[Result]:
        """Run `requests` through shared forward passes, and return the result of each."""

    @classmethod
    def run_isolated(cls, models: Any, requests: Sequence[Self]) -> list[Result]:
        """Return for each request exactly the result that it has alone."""
        return [cls.run_batch(models, [request])[0] for request in requests]


@dataclass(frozen=True)
class EmbeddingRequest(Request[FloatArray]):
    """Sense vectors: (usages, width)."""

    KIND = "embedding"

    @classmethod
    def run_batch(cls, models: InferenceModels, requests: Sequence[Self]) -> list[FloatArray]:
        return _split_rows(models.encoder.embed_samples([_concatenate_usages(requests)])[0], requests)

    @classmethod
    def run_isolated(cls, models: InferenceModels, requests: Sequence[Self]) -> list[FloatArray]:
        return models.encoder.embed_samples([request.usages for request in requests])


@dataclass(frozen=True)
class LayerStateRequest(Request[FloatArray]):
    """The target's hidden state after every layer: (usages, layers, width)."""

    KIND = "layer states"

    @classmethod
    def run_batch(cls, models: "LoadedModels", requests: Sequence[Self]) -> list[FloatArray]:
        return _split_rows(models.encoder.compute_layer_states(_concatenate_usages(requests)), requests)


@dataclass(frozen=True)
class CandidateRequest(Request[list[str]]):
    """The `count` words that best replace the target across all usages, excluding its `forms`."""

    KIND = "candidates"
    forms: Sequence[str]
    count: int
    language: str

    @property
    def batch_key(self) -> Hashable:
        return self.KIND, self.count, self.language

    @classmethod
    def run_batch(cls, models: InferenceModels, requests: Sequence[Self]) -> list[list[str]]:
        samples, forms = [request.usages for request in requests], [request.forms for request in requests]
        return models.replacement_model.select_candidates(samples, forms, requests[0].count, requests[0].language)


@dataclass(frozen=True)
class DistanceRequest(Request[FloatArray]):
    """Self-embedding distances: (usages, replacements)."""

    KIND = "distances"
    replacements: Sequence[str]
    is_exact: bool  # whether the model runs one window per usage and replacement

    @property
    def cost(self) -> int:
        return len(self.usages) * (1 + len(self.replacements) if self.is_exact else 1)

    @classmethod
    def run_batch(cls, models: InferenceModels, requests: Sequence[Self]) -> list[FloatArray]:
        samples, lists = ([request.usages for request in requests], [request.replacements for request in requests])
        return models.replacement_model.compute_distances(samples, lists)


@dataclass(frozen=True)
class SubstituteRequest(Request[list[list[str]]]):
    """Lexical substitutes for each usage of `word`."""

    KIND = "substitutes"
    word: str

    @classmethod
    def run_batch(cls, models: "SubstituteGenerator", requests: Sequence[Self]) -> list[list[list[str]]]:
        words = [request.word for request in requests for _ in request.usages]
        return _split_rows(models.generate_substitutes(_concatenate_usages(requests), words), requests)


def _concatenate_usages(requests: Sequence[Request[Any]]) -> list[Usage]:
    return [usage for request in requests for usage in request.usages]


def _split_rows(rows: Any, requests: Sequence[Request[Any]]) -> list[Any]:
    """Invert `_concatenate_usages` on an array or list with one row per usage."""
    offsets = accumulate((len(request.usages) for request in requests), initial=0)
    return [rows[start:end] for start, end in pairwise(offsets)]
