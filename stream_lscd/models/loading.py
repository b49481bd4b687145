"""Loading a transformer for a device and a precision."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from stream_lscd.domain.errors import ModelError, SettingsError
from stream_lscd.models import int8
from stream_lscd.models.architectures import find_architecture
from stream_lscd.models.bert import BertNetwork
from stream_lscd.models.calibration import USAGES_PER_WORD, read_calibration_usages
from stream_lscd.models.devices import DEVICE_PROFILES, resolve_device
from stream_lscd.models.model_files import ModelFiles, get_default_layer, locate_model
from stream_lscd.models.network import Network, TransformersNetwork
from stream_lscd.models.specs import ModelSpec
from stream_lscd.models.windows import Window, WindowTokenizer, batch_by_length

# 256 MB in float32. Without this limit, the logits of a large vocabulary would take gigabytes on a GPU.
_MAX_BATCH_VALUES = 1 << 26


@dataclass(frozen=True)
class Transformer:
    """A loaded `spec`. It is immutable, so threads can share it."""

    spec: ModelSpec
    network: Network
    tokenizer: WindowTokenizer
    vocabulary_size: int
    layer_count: int
    layers: list[int]  # `spec.layers` as depths from 1
    mask_token_id: int | None  # None without masked-LM weights
    device: torch.device
    precision: str  # such as "cpu-int8"

    def compute_vectors(self, windows: Sequence[Window]) -> Tensor:
        """Return the pooled states of `windows`, summed over `layers`: (windows, width)."""
        return self.compute_sample_states([windows], self.layers)[0].sum(-2)

    @torch.inference_mode()
    def compute_sample_states(
        self, samples: Sequence[Sequence[Window]], layers: Sequence[int], context_layers: Sequence[int] = ()
    ) -> list[Tensor]:
        """Return `Network.compute_states` of each sample, which the other samples do not affect.

        An int8 layer has a high cost per call, and its integer arithmetic makes each row independent of the others.
        So samples that fit in one batch share the dense layers.
        """
        if self.spec.pooling == "sequence" and not context_layers:
            samples = [[Window(window.ids, 0, len(window.ids)) for window in windows] for windows in samples]
        states = {}
        if isinstance(self.network, BertNetwork) and "int" in self.precision and len(samples) > 1:
            batches = {index: list(self.split_batches(windows)) for index, windows in enumerate(samples)}
            if small := {index: batch[0] for index, batch in batches.items() if len(batch) == 1}:
                shared = [windows for windows, _ in small.values()]
                results = self.network.compute_batch_states(shared, layers, context_layers)
                for (index, (_, order)), rows in zip(small.items(), results, strict=True):
                    states[index] = rows[np.argsort(order).tolist()]
        return [
            states[index]
            if index in states
            else self.map_batches(windows, lambda batch, _: self.network.compute_states(batch, layers, context_layers))
            for index, windows in enumerate(samples)
        ]

    def map_batches(
        self,
        windows: Sequence[Window],
        function: Callable[[list[Window], list[int]], Tensor],
        values_per_window: int = 1,
    ) -> Tensor:
        """Call `function` with each batch and its indices, and return its rows in the order of `windows`."""
        batches = list(self.split_batches(windows, values_per_window))
        with torch.inference_mode():
            rows = torch.cat([function(*batch) for batch in batches])
        order = np.concatenate([indices for _, indices in batches]).argsort()
        return rows[torch.from_numpy(order).to(self.device)]

    def split_batches(
        self, windows: Sequence[Window], values_per_window: int = 1
    ) -> Iterator[tuple[list[Window], list[int]]]:
        """Yield batches of similar length that suit the device, each with its indices in `windows`.

        `values_per_window` is the size of any further activations, such as logits, and may shrink the batches.
        """
        max_windows = max(1, min(len(windows), _MAX_BATCH_VALUES // values_per_window))
        for batch in batch_by_length(windows, DEVICE_PROFILES[self.device.type].batch_tokens):
            for indices in batched(batch, max_windows):
                yield [windows[index] for index in indices], list(indices)


def load_transformer(spec: ModelSpec, device_name: str = "auto", randomize_weights: bool = False) -> Transformer:
    """Load `spec`. `randomize_weights` gives an untrained model of the same shape, as a control."""
    device, files = resolve_device(device_name), locate_model(spec.name, spec.revision)
    config = load_config(files)
    architecture = find_architecture(config)
    precision = _resolve_precision(spec.precision, device, can_quantize=architecture is not None)
    with report_load_errors(files):
        model, has_masked_lm = _load_weights(files, config, precision)
        model.to(device)  # A GPU may lack the memory.
        pretrained_tokenizer = transformers.AutoTokenizer.from_pretrained(files.directory, trust_remote_code=False)
        tokenizer = WindowTokenizer(
            pretrained_tokenizer, spec.window, config.max_position_embeddings, spec.target_marks
        )
    layer_count = config.num_hidden_layers
    layers = spec.layers or [get_default_layer(layer_count)]
    if not all(0 < abs(layer) <= layer_count for layer in layers):
        raise SettingsError(f"{files.name} has {layer_count} layers, too few for --layers {layers} (or the preset's).")
    if randomize_weights:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            model = type(model)(config).to(device, model.dtype).eval().requires_grad_(False)

    network: Network
    if architecture is None:
        network = TransformersNetwork(model)
    else:
        calibration_usages = read_calibration_usages()[:: USAGES_PER_WORD // 2] if precision == "int8" else []
        network = BertNetwork(model, architecture, tokenizer.create_windows(calibration_usages))
    if precision == "int8":
        precision = f"int{int8.get_weight_bits()}"
    return Transformer(
        spec,
        network,
        tokenizer,
        len(pretrained_tokenizer),
        layer_count,
        [layer % (layer_count + 1) for layer in layers],
        pretrained_tokenizer.mask_token_id if has_masked_lm else None,
        device,
        f"{device.type}-{precision}",
    )


def load_config(files: ModelFiles) -> Any:
    with report_load_errors(files):
        return transformers.AutoConfig.from_pretrained(files.directory, trust_remote_code=False)


def is_masked_lm(config: Any) -> bool:
    """Return whether the architecture has a masked-LM head. The checkpoint may still lack its weights."""
    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder


@contextmanager
def report_load_errors(files: ModelFiles) -> Iterator[None]:
    """Silence transformers, and convert any error into a `ModelError` that names the model."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Each file format that transformers reads raises its own error types.
        raise ModelError(f"The model {files.name} cannot be used: {error}") from error


def _load_weights(files: ModelFiles, config: Any, precision: str) -> tuple[Any, bool]:
    """Return the model, and whether it has masked-LM weights."""
    has_head = is_masked_lm(config)
    if not has_head and (config.is_encoder_decoder or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        raise ModelError(f"it is a {config.model_type} model, not a BERT-like encoder")
    model_class: Any = transformers.AutoModelForMaskedLM if has_head else transformers.AutoModel
    dtype = torch.float16 if precision == "fp16" else torch.float32
    model, report = model_class.from_pretrained(
        files.directory, config=config, dtype=dtype, output_loading_info=True, trust_remote_code=False
    )
    # transformers initializes missing weights at random. A pooler is never used.
    missing_keys = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    base_prefix = f"{model.base_model_prefix}." if has_head else ""
    if missing_base_keys := [key for key in missing_keys if key.startswith(base_prefix)]:
        raise ModelError(f"its files lack weights, such as {missing_base_keys[0]}")
    return model.eval().requires_grad_(False), has_head and not missing_keys


def _resolve_precision(requested: str, device: torch.device, can_quantize: bool) -> str:
    supports_int8 = can_quantize and device.type == "cpu" and int8.is_available()
    if requested == "int8" and not supports_int8:
        raise SettingsError("--precision int8 needs --device cpu, AVX2, and a model with BERT's layout.")
    if requested != "auto":
        return requested
    if device.type == "cuda":
        return "fp16"
    return "int8" if supports_int8 else "fp32"
