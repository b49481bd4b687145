"""Shared by the benchmarks: arguments, data files, model loading, timing and result output."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xopen import xopen

from stream_lscd.domain.settings import Settings
from stream_lscd.domain.usage import Usage
from stream_lscd.engine.configuration import Configuration
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.model_set import LoadedModels, load_models
from stream_lscd.models.specs import ModelSpec, ReplacementSpec

DEFAULT_MODEL = Settings().model
CLI_COMMAND = (sys.executable, "-m", "stream_lscd")

# A child's ru_maxrss starts at its parent's RSS, so a small intermediate process takes the measurement.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class ProcessCost(NamedTuple):
    seconds: float
    peak_megabytes: float


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of data sets (docs/benchmarks.md)")
    return parser


def add_wordnet_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    with xopen(path) as lines:
        return [json.loads(line) for line in lines]


def write_jsonl(path: Path, records: Iterable[dict[str, Any]]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def create_usages(records: Iterable[dict[str, Any]]) -> list[Usage]:
    return [Usage(record["text"], record["start"], record["end"]) for record in records]


def load_run_models(**options: Any) -> LoadedModels:
    """Load the models of a run with these `options`, including its sense head."""
    configuration = Configuration(options)
    encoder_spec, (_, settings) = configuration.resolve_encoder_spec(), configuration.standalone_options
    spec = encoder_spec.model
    if settings.sed != "off" and (masked_lm := settings.get_masked_lm()):
        spec = ModelSpec(masked_lm, window=settings.window, precision=settings.precision)
    return load_models(encoder_spec, ReplacementSpec(spec, settings.sed == "exact"))


def embed_usages(models: LoadedModels, usages: Sequence[Usage]) -> np.ndarray:
    """Embed `usages` as a close does: in chunks, on the scheduler's threads."""
    with open_local_scheduler(models) as scheduler:
        return scheduler.embed_usages(usages)


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the median duration of `repeats` calls of `function`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations))


def run_command(*arguments: object) -> ProcessCost:
    """Run stream-lscd with `arguments`, and measure it from process start to exit."""
    command = [sys.executable, "-c", _MEASUREMENT_SCRIPT, *CLI_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return ProcessCost(*map(float, process.stdout.split()))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_result(metric: str, value: str, target: str = "") -> None:
    print_row(metric, value, target)
