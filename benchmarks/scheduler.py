"""The scheduler's targets that need no GPU: batch fill, short periods, and the scaling of previews."""

import random
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers

from benchmarks.common import create_parser, measure_seconds, print_result, read_jsonl, run_command
from stream_lscd import Results, Tracker
from stream_lscd.domain.settings import ENGLISH_MASKED_LM
from stream_lscd.engine.period_processor import open_period_processor
from stream_lscd.engine.previews import PreviewScheduler
from stream_lscd.models import batch
from stream_lscd.models.devices import DEVICE_PROFILES
from stream_lscd.models.model_files import locate_model
from stream_lscd.storage.store import open_writer

_USAGES_PER_PERIOD = 40


def save_small_model(directory: Path) -> Path:
    """Save the default tokenizer with a small random model, so that the engine's own costs dominate."""
    transformers.logging.disable_progress_bar()
    transformers.AutoTokenizer.from_pretrained(locate_model(ENGLISH_MASKED_LM).directory).save_pretrained(directory)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    torch.manual_seed(0)
    transformers.BertForMaskedLM(transformers.BertConfig(**sizes)).save_pretrained(directory)
    return directory


def sample_records(usages: list[dict[str, Any]], word_count: int) -> list[dict[str, Any]]:
    """Return located usages of `word_count` words in two months."""
    rng = random.Random(0)
    return [
        {field: usage[field] for field in ("text", "start", "end")} | {"word": f"word{index}", "time": date}
        for date in ("2020-01-15", "2020-02-01")
        for index in range(word_count)
        for usage in rng.sample(usages, _USAGES_PER_PERIOD)
    ]


def measure_batch_fill(state: Path, model: Path, usages: list[dict[str, Any]]) -> None:
    profile, token_counts = DEVICE_PROFILES["cuda"]._replace(uses_processes=False), []
    pack_windows = batch.PackedBatch.__init__

    def count_tokens(packed: batch.PackedBatch, *arguments: Any) -> None:
        pack_windows(packed, *arguments)
        token_counts.append(len(packed.ids))

    with patch.dict(DEVICE_PROFILES, cpu=profile), patch.object(batch.PackedBatch, "__init__", count_tokens):
        Tracker(state, model=model, device="cpu").run(sample_records(usages, 1000), close=True)
    fill = np.minimum(token_counts, profile.batch_tokens).mean() / profile.batch_tokens
    print_result(f"Share of the CUDA token budget filled, in {len(token_counts)} batches", f"{fill:.0%}", "80%")


def measure_preview_seconds(state: Path, model: Path, usages: list[dict[str, Any]], word_count: int) -> float:
    tracker = Tracker(state, model=model)
    tracker.run(sample_records(usages, word_count), trust_dates=True)
    with open_writer(state) as store, open_period_processor(store, "auto", None) as processor:
        previews = PreviewScheduler(store, lambda: processor)

        def run_pass() -> None:
            while previews.run_step():
                store.commit_transaction()
            store.commit_transaction()

        seconds = measure_seconds(run_pass)
    assert len(tracker.preview()) == word_count
    return seconds


def compare_period_lengths(directory: Path, source: Path, targets: str, options: list[str]) -> None:
    seconds = {}
    for period in ("month", "day"):
        arguments = ["--targets", targets, "--period", period, "--close", "--state", directory / period]
        seconds[period] = run_command("run", source, *arguments, *options).seconds
    usage_count = sum(row["n_sampled"] for row in Results(directory / "day").scores())
    print_result(
        f"{usage_count:,} usages by day against by month",
        f"{seconds['day'] / seconds['month']:.2f}x ({seconds['day']:.0f} s, {seconds['month']:.0f} s)",
        "1.5x",
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=["fill", "previews", "periods"])
    parser.add_argument("--targets", default="money,power,music,history", help="the words to run by day")
    arguments, run_options = parser.parse_known_args()
    usages = read_jsonl(arguments.data / "semeval-en/usages.jsonl.gz")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        model = save_small_model(directory / "model")
        if arguments.only in (None, "fill"):
            measure_batch_fill(directory / "fill", model, usages)
        if arguments.only in (None, "previews"):
            # The first pass pays for imports.
            _, small, large = (
                measure_preview_seconds(directory / str(count), model, usages, count) for count in (10, 100, 1000)
            )
            print_result("A preview pass, 1,000 words against 100", f"{large / small:.1f}x ({large:.1f} s)", "11x")
        if arguments.only in (None, "periods"):
            compare_period_lengths(
                directory, arguments.data / "nyt-2019-2020/news.jsonl.gz", arguments.targets, run_options
            )


if __name__ == "__main__":
    main()
