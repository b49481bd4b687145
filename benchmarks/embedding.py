"""Embedding speed against the plain script and langchange, its fidelity, and its share of the peak."""

import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

import torch

from benchmarks.common import (
    DEFAULT_MODEL,
    create_parser,
    create_usages,
    embed_usages,
    load_run_models,
    measure_seconds,
    print_result,
    read_jsonl,
)
from benchmarks.plain import PlainScript
from stream_lscd.domain.arrays import compute_cosine_distance
from stream_lscd.domain.usage import Usage
from stream_lscd.executors.threads import open_thread_executor
from stream_lscd.inference.scheduler import InferenceScheduler
from stream_lscd.inference.workers import open_model_executor
from stream_lscd.models.int8 import Int8Linear
from stream_lscd.models.loading import load_transformer
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.specs import ModelSpec

_WIDTH, _DEPTH = 768, 11
_PEER_USAGES, _FIDELITY_USAGES = 64, 500


def measure_peak_operations(precision: str) -> float:
    """Return the operations per second of a large matrix product in `precision`, such as "cpu-int8"."""
    device, number_type = precision.split("-")
    row_count, repeats = (131_072 if device == "cuda" else 1024), 20
    weight, inputs = (torch.randn(4 * _WIDTH, _WIDTH, device=device), torch.randn(row_count, _WIDTH, device=device))
    if number_type.startswith("int"):
        multiply, inputs = Int8Linear(weight, weight[:, 0]).multiply_quantized, inputs.abs().to(torch.uint8)
    else:
        inputs = inputs.half() if number_type == "fp16" else inputs
        multiply = torch.nn.Linear(_WIDTH, 4 * _WIDTH, False, device, inputs.dtype).requires_grad_(False)
    tasks = [(index, lambda _: float(multiply(inputs)[0, 0])) for index in range(repeats)]
    with open_thread_executor(None) as executor:
        seconds = min(measure_seconds(lambda: list(executor.run_tasks(tasks))) for _ in range(5))
    return 2 * row_count * weight.numel() * repeats / seconds


def count_operations(usages: list[Usage]) -> float:
    """Return the mean dense operations per usage. The last layer completes only the target tokens."""
    windows = load_transformer(ModelSpec(DEFAULT_MODEL, precision="fp32"), "cpu").tokenizer.create_windows(usages)
    token_count = sum(len(window.ids) for window in windows)
    target_token_count = sum(window.end - window.start for window in windows)
    return 2 * _WIDTH**2 * (token_count * (12 * (_DEPTH - 1) + 3) + target_token_count * 9) / len(usages)


def measure_peer_rate(python: Path, usages: list[Usage], device: str) -> float:
    # langchange caches vectors under the home directory.
    with tempfile.TemporaryDirectory() as home:
        process = subprocess.run(
            [python, "-I", Path(__file__).with_name("peer.py").resolve()],
            input=json.dumps([str(locate_model(DEFAULT_MODEL).directory), device, usages[:_PEER_USAGES]]),
            env=os.environ | {"HOME": home, "XDG_CACHE_HOME": home},
            cwd=home,
            capture_output=True,
            text=True,
            check=True,
        )
    return float(process.stdout.split()[-1])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--usages", type=int, default=1500)
    parser.add_argument("--plain-usages", type=int, help="how many of them the plain script embeds; default all")
    parser.add_argument("--peer-python", type=Path, help="an interpreter with langchange installed")
    arguments = parser.parse_args()
    records = read_jsonl(arguments.data / "semeval-en/usages.jsonl.gz")
    usages = create_usages(random.Random(0).choices(records, k=arguments.usages))

    with open_model_executor(lambda _device: load_run_models(sed="off"), "auto") as executor:
        scheduler = InferenceScheduler(executor)
        vectors = scheduler.embed_usages(usages)
        rate = len(usages) / measure_seconds(lambda: scheduler.embed_usages(usages), repeats=3)
    capabilities = scheduler.capabilities
    print_result(f"Embedding in {capabilities.precision}, tokenization included", f"{rate:,.0f} usages/s")

    plain, plain_usages = PlainScript(DEFAULT_MODEL), usages[: arguments.plain_usages]
    plain.embed_usages(usages[:32])
    plain_rate = len(plain_usages) / measure_seconds(lambda: plain.embed_usages(plain_usages))
    print_result("Against the plain script", f"{rate / plain_rate:.1f}x ({plain_rate:,.1f} usages/s)", "8x")
    if arguments.peer_python:
        peer_rate = measure_peer_rate(arguments.peer_python, usages, capabilities.device_type)
        print_result("Against langchange", f"{rate / peer_rate:.0f}x ({peer_rate:,.1f} usages/s)", "50x")

    exact = embed_usages(load_run_models(precision="fp32", sed="off"), usages[:_FIDELITY_USAGES])
    cosines = 1 - compute_cosine_distance(vectors[:_FIDELITY_USAGES], exact)
    print_result("Cosine to fp32", f"mean {cosines.mean():.6f}, minimum {cosines.min():.6f}", "0.99")
    achieved, peak = rate * count_operations(usages[:10_000]), measure_peak_operations(capabilities.precision)
    print_result("Share of the matrix-multiply peak", f"{achieved / peak:.0%} of {peak / 1e12:.2f} T operations/s")


if __name__ == "__main__":
    main()
