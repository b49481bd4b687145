"""The models of one store, loaded together."""

from functools import cache
from typing import NamedTuple

from stream_lscd.models.encoder import TransformerEncoder
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.replacement import TransformerReplacementModel
from stream_lscd.models.specs import EncoderSpec, ModelCapabilities, ReplacementSpec


class LoadedModels(NamedTuple):
    encoder: TransformerEncoder
    replacement_model: TransformerReplacementModel
    capabilities: ModelCapabilities


def load_models(encoder: EncoderSpec, replacement: ReplacementSpec | None = None, device: str = "auto") -> LoadedModels:
    """Equal model specs share their weights. `replacement` defaults to the encoder's model."""
    load = cache(lambda spec: load_transformer(spec, device))
    replacement = replacement or ReplacementSpec(encoder.model)
    transformer = load(encoder.model)
    replacement_model = TransformerReplacementModel(load(replacement.model), replacement.is_exact)
    capabilities = ModelCapabilities(transformer.precision, replacement_model.has_masked_lm, replacement_model.is_exact)
    return LoadedModels(TransformerEncoder(transformer, encoder.head), replacement_model, capabilities)
