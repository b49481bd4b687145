"""Device selection, and the batch sizes that suit each device type. torch is imported on use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from stream_lscd.domain.errors import ModelError, SettingsError

if TYPE_CHECKING:
    import torch


class DeviceProfile(NamedTuple):
    batch_tokens: int  # the token budget of one forward pass
    # Usages per embedding request and per stored vector chunk. Part of the store format: with another
    # value, the chunks of a partly embedded sample would overlap.
    chunk_size: int
    task_cost: int  # the work that the scheduler sends to a worker at once, in embedded usages
    window_tasks: int  # how far the scheduler reads ahead, in tasks per executor thread
    # Whether requests share forward passes. Kernels round differently for each batch shape, so without
    # merging a result depends on its request alone.
    merges_requests: bool
    # Whether models and updates run in separate processes. In one, the GIL would leave a GPU idle.
    uses_processes: bool


# A CPU batch fits the cache, and a CUDA batch fills the device.
DEVICE_PROFILES = {
    "cpu": DeviceProfile(384, chunk_size=64, task_cost=32, window_tasks=8, merges_requests=False, uses_processes=False),
    "cuda": DeviceProfile(
        32_768, chunk_size=1024, task_cost=4096, window_tasks=2, merges_requests=True, uses_processes=True
    ),
}
# Several workers share a GPU, so that some tokenize while others wait for the device.
_MAX_GPU_WORKERS, _GPU_BYTES_PER_WORKER = 4, 4 << 30


def resolve_device(name: str) -> "torch.device":
    """Return the device for the value of --device."""
    import torch

    # cuDNN attention builds a plan for each batch shape, and shapes seldom repeat.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in available:
        raise SettingsError(f"--device is {name!r}; this machine has: auto, {', '.join(available)}.")
    return torch.device(name)


def count_model_workers(device: "torch.device") -> int:
    """Return how many workers keep `device` busy within its memory."""
    import torch

    if device.type == "cpu":
        return torch.get_num_threads()
    memory_bytes = torch.cuda.get_device_properties(device).total_memory
    return max(1, min(_MAX_GPU_WORKERS, int(memory_bytes // _GPU_BYTES_PER_WORKER)))


@contextmanager
def report_gpu_memory_errors() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ModelError("The GPU ran out of memory. Free some and run again, or use --device cpu.") from error


def select_half_dtype(device: "torch.device") -> "torch.dtype | None":
    """Return bfloat16 if `device` multiplies it in hardware."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else None
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
