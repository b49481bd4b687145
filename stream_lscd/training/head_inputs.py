"""Computing a head's inputs for training usages. A sentence with several usages is run once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.usage import Usage
from stream_lscd.models.loading import Transformer
from stream_lscd.models.windows import Window


def compute_head_inputs(
    transformer: Transformer,
    usages: Sequence[Usage],
    target_layers: Sequence[int],
    context_layers: Sequence[int],
    listener: ProgressListener | None = None,
) -> Tensor:
    """Return `Network.compute_states` of `usages` in float16, with the sentence as the window if it is shared."""
    text_counts = Counter(usage.text for usage in usages)
    spans_by_ids = defaultdict(list)
    for index, usage in enumerate(usages):
        [window] = transformer.tokenizer.create_windows([usage], use_sentence=text_counts[usage.text] > 1)
        spans_by_ids[tuple(window.ids)].append((index, window.start, window.end))
    windows = [Window(list(ids), 0, len(ids)) for ids in spans_by_ids]
    inputs: dict[int, Tensor] = {}
    progress, target_count = ProgressReporter(len(windows), listener), len(target_layers)
    for batch, _ in transformer.split_batches(windows):
        with torch.no_grad():
            states = transformer.network.compute_token_states(batch, [*target_layers, *context_layers])
        for window, rows in zip(batch, states.split([window.end for window in batch]), strict=True):
            context = rows[:, target_count:].mean(0)
            for index, start, end in spans_by_ids[tuple(window.ids)]:
                inputs[index] = torch.cat([rows[start:end, :target_count].mean(0), context]).half()
        progress.report_work(f"Embedding {len(usages):,} usages", len(batch))
    return torch.stack([inputs[index] for index in range(len(usages))])
