"""A linear layer in 8-bit integers, on oneDNN's kernels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

# oneDNN compiles and caches a kernel for each shape, so row counts are rounded up to a multiple of this.
_ROW_MULTIPLE = 8
_ZERO_POINT = 128


def is_available() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def get_weight_bits() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow."""
    # The capability check respects a dispatch level that was lowered through ATEN_CPU_CAPABILITY.
    has_vnni = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_vnni_supported()
    return 8 if has_vnni else 7


class Int8Linear:
    """`inputs @ weight.T + bias`, with one scale per output channel and one per token.

    Per-token scales make a token's result independent of its batch. `input_scales` is the typical magnitude
    of each input channel: moving part of the outliers' magnitude into the weights (SmoothQuant, Xiao et al.
    2023) leaves more quantization levels for the other channels.
    """

    def __init__(self, weight: Tensor, bias: Tensor, input_scales: Tensor | None = None) -> None:
        self._smoothing = None
        if input_scales is not None:
            factor = (input_scales / weight.square().mean(0).sqrt().clamp_min(1e-6)).sqrt().clamp_min(1e-3)
            weight, self._smoothing = weight * factor, factor.reciprocal()
        self._scales = weight.abs().amax(1).clamp_min(1e-12) / (2 ** (get_weight_bits() - 1) - 1)
        quantized = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(quantized, [512, weight.shape[1]])
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._bias = bias
        # Conversion to integers truncates, so adding 0.5 rounds.
        self._offset = torch.full((weight.shape[1],), _ZERO_POINT + 0.5)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._smoothing is not None:
            inputs = inputs * self._smoothing
        magnitude = torch.maximum(inputs.amax(1, keepdim=True), inputs.amin(1, keepdim=True).neg_())
        scale = magnitude.clamp_min_(1e-12).div_(127)
        # The conversion through int16 is vectorized, and three times faster than the direct one.
        quantized = torch.addcmul(self._offset, inputs, scale.reciprocal()).to(torch.int16).to(torch.uint8)
        product = self.multiply_quantized(pad(quantized, (0, 0, 0, -len(inputs) % _ROW_MULTIPLE)))[: len(inputs)]
        return torch.addcmul(self._bias, product, scale, out=product)

    def multiply_quantized(self, inputs: Tensor) -> Tensor:
        weight = (self._packed_weight, self._scales, self._zero_points)
        # Bias, output scaling and activation cannot be fused, because the token scales apply first.
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            inputs, 1.0, _ZERO_POINT, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product
