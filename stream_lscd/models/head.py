"""Sense heads: small networks that map hidden states to a vector whose distances reflect sense."""

from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from stream_lscd.domain.errors import ModelError
from stream_lscd.domain.word_classes import CLASS_WEIGHTS, WORD_CLASSES

_HIDDEN_WIDTH, WIDTH = 896, 256
SENSE_WIDTH = WIDTH - len(WORD_CLASSES)


class PlainHead(nn.Module):
    """The target's state, (..., `input_width`) -> unit vectors (..., `width`). Module names are keys in head files."""

    def __init__(self, input_width: int, width: int = WIDTH) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_width, _HIDDEN_WIDTH)
        self.output = nn.Linear(_HIDDEN_WIDTH, width)
        self.shortcut = nn.Linear(input_width, width, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        return normalize((self.output(gelu(self.hidden(states))) + self.shortcut(states)).float(), dim=-1)


class ContextHead(PlainHead):
    """Takes the target's state at several layers and the window's mean state, and also predicts the word class."""

    target_layers: Tensor
    context_layers: Tensor
    input_mean: Tensor
    input_deviation: Tensor

    def __init__(self, input_width: int, target_layers: Sequence[int], context_layers: Sequence[int]) -> None:
        super().__init__(input_width, SENSE_WIDTH)
        self.classifier = nn.Linear(_HIDDEN_WIDTH, len(WORD_CLASSES))
        self.register_buffer("target_layers", torch.tensor(target_layers))
        self.register_buffer("context_layers", torch.tensor(context_layers))
        self.register_buffer("input_mean", torch.zeros(input_width))
        self.register_buffer("input_deviation", torch.ones(input_width))

    def to_bytes(self, metadata: dict[str, str]) -> bytes:
        tensors = {name: tensor.half().cpu() for name, tensor in self.state_dict().items()}
        return safetensors.torch.save(tensors, metadata)

    def forward(self, states: Tensor) -> Tensor:
        """(usages, layers, model width) -> unit vectors that start with the word-class coordinates."""
        senses, class_logits = self.compute_outputs(self.standardize_states(states))
        classes = class_logits.softmax(-1) * class_logits.new_tensor(CLASS_WEIGHTS)
        return torch.cat([classes, senses * (1 - classes.square().sum(-1, keepdim=True)).sqrt()], -1)

    def standardize_states(self, states: Tensor) -> Tensor:
        return (states.flatten(1) - self.input_mean) / self.input_deviation

    def compute_outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit sense vectors and word-class logits for standardized `inputs`."""
        hidden = gelu(self.hidden(inputs))
        return normalize(self.output(hidden) + self.shortcut(inputs), dim=-1), self.classifier(hidden)


def load_head(data: bytes) -> PlainHead:
    """Return the head whose file has the content `data`."""
    try:
        weights = safetensors.torch.load(data)
        input_width = weights["hidden.weight"].shape[1]
        if "target_layers" in weights:
            layers = (weights[name].int().tolist() for name in ("target_layers", "context_layers"))
            head: PlainHead = ContextHead(input_width, *layers)
        else:
            head = PlainHead(input_width)
        head.load_state_dict(weights)
    except (KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(f"The sense head cannot be read: {error}") from error
    return head.eval().requires_grad_(False)
