"""Picklable descriptions of models, and the interfaces that loaded models implement. No torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, Self

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.usage import Usage
from stream_lscd.models.model_files import TARGET_MARKS, ModelFiles


@dataclass(frozen=True)
class ModelSpec:
    """Everything that determines a model's hidden state for a usage."""

    name: str
    revision: str | None = None  # None selects the cached or latest revision
    layers: tuple[int, ...] = ()  # summed; empty selects the default layer
    window: int | None = Settings.window  # tokens on each side of the target; None is the sentence
    precision: str = "auto"
    pooling: Literal["target", "sequence"] = "target"
    target_marks: tuple[str, ...] = ()  # tokens inserted before and after the target

    @classmethod
    def from_settings(cls, files: ModelFiles, settings: Settings) -> Self:
        common = files.name, files.revision, settings.layers, settings.window, settings.precision
        return cls(*common, "sequence", TARGET_MARKS) if files.has_target_marks() else cls(*common)


@dataclass(frozen=True)
class EncoderSpec:
    model: ModelSpec
    head: bytes | None = field(default=None, repr=False)  # the sense head's safetensors file


@dataclass(frozen=True)
class ReplacementSpec:
    model: ModelSpec
    is_exact: bool = False  # whether SED runs every altered sentence


class ModelCapabilities(NamedTuple):
    """What the planner needs to know about models that may be loaded in another process."""

    precision: str  # such as "cpu-int8"; only vectors of one precision are compared
    has_masked_lm: bool = False
    is_sed_exact: bool = False

    @property
    def device_type(self) -> str:
        return self.precision.partition("-")[0]


class Encoder(Protocol):
    """Maps usages to sense vectors. Implementations are thread-safe and stateless."""

    def embed_samples(self, samples: Sequence[Sequence[Usage]]) -> list[FloatArray]:
        """Return an array of shape (usages, width) for each sample, which the other samples must not affect."""


class ReplacementModel(Protocol):
    """The model behind SED. Each method takes several samples, which it may combine in one forward pass."""

    def select_candidates(
        self, samples: Sequence[Sequence[Usage]], forms: Sequence[Collection[str]], count: int, language: str
    ) -> list[list[str]]:
        """Return for each sample the `count` best replacements of its target, excluding its `forms`."""

    def compute_distances(
        self, samples: Sequence[Sequence[Usage]], replacements: Sequence[Sequence[str]]
    ) -> list[FloatArray]:
        """Return for each sample the self-embedding distances, of shape (usages, its replacements)."""


class InferenceModels(Protocol):
    """What a worker needs to run the requests of a close."""

    @property
    def encoder(self) -> Encoder: ...

    @property
    def replacement_model(self) -> ReplacementModel: ...

    @property
    def capabilities(self) -> ModelCapabilities: ...
