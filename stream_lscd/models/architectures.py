"""The module paths, in transformers, of the architectures that share BERT's layout."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Architecture:
    layers_path: str
    # Query, key, value, attention output and its norm; then feed-forward up, activation, down and its norm.
    module_paths: list[str]
    masked_lm_paths: tuple[str, ...]
    positions_follow_padding: bool = False
    has_relative_bias: bool = False  # whether attention scores depend on the distance between tokens, as in MPNet

    def get_layer_modules(self, model: Any) -> list[tuple[Any, ...]]:
        layers = attrgetter(self.layers_path)(model.base_model)
        return [attrgetter(*self.module_paths)(layer) for layer in layers]

    def get_masked_lm_head(self, model: Any) -> Callable[[Tensor], Tensor]:
        return nn.Sequential(*(getattr(model, path) for path in self.masked_lm_paths))


_BERT_MODULES = """
    attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm
    intermediate.dense intermediate.intermediate_act_fn output.dense output.LayerNorm
""".split()
_DISTILBERT_MODULES = """
    attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm
    ffn.lin1 ffn.activation ffn.lin2 output_layer_norm
""".split()
_MPNET_MODULES = """
    attention.attn.q attention.attn.k attention.attn.v attention.attn.o attention.LayerNorm
    intermediate.dense intermediate.intermediate_act_fn output.dense output.LayerNorm
""".split()
_DISTILBERT_HEAD = ("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector")
_ROBERTA = Architecture("encoder.layer", _BERT_MODULES, ("lm_head",), positions_follow_padding=True)
_ARCHITECTURES = {
    "bert": Architecture("encoder.layer", _BERT_MODULES, ("cls",)),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": Architecture(
        "encoder.layer", _MPNET_MODULES, ("lm_head",), positions_follow_padding=True, has_relative_bias=True
    ),
    "distilbert": Architecture("transformer.layer", _DISTILBERT_MODULES, _DISTILBERT_HEAD),
}


def find_architecture(config: Any) -> Architecture | None:
    return _ARCHITECTURES.get(config.model_type)
