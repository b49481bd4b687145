"""Packed batches: windows are concatenated, so that dense layers process no padding."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from stream_lscd.models.windows import TokenIds, Window


class RaggedLayout(NamedTuple):
    """Converts between consecutive sequences in a flat tensor and a padded tensor."""

    row_indices: Tensor  # (sequences, max length); padding repeats the sequence's first row
    mask: Tensor  # (sequences, max length); false for padding
    flat_indices: Tensor  # (rows,); the indices at which the flattened mask is true

    @classmethod
    def from_lengths(cls, lengths: Sequence[int], device: torch.device) -> Self:
        counts = np.asarray(lengths)
        offsets = np.arange(counts.max())
        mask = offsets < counts[:, None]
        row_indices = (counts.cumsum() - counts)[:, None] + offsets * mask
        return cls(*(torch.from_numpy(array).to(device) for array in (row_indices, mask, np.flatnonzero(mask))))

    def pad_rows(self, rows: Tensor) -> Tensor:
        """(rows, width) -> (sequences, max length, width)."""
        if len(self.flat_indices) < self.mask.numel():
            rows = rows.index_select(0, self.row_indices.flatten())
        return torch.unflatten(rows, 0, self.mask.shape)

    def unpad_rows(self, padded: Tensor) -> Tensor:
        """(sequences, max length, width) -> (rows, width)."""
        rows = padded.flatten(0, 1)
        return rows.index_select(0, self.flat_indices) if len(self.flat_indices) < len(rows) else rows

    def average_rows(self, rows: Tensor) -> Tensor:
        """(rows, ...) -> the float32 mean of each sequence, (sequences, ...)."""
        weights = self.mask / self.mask.sum(1, keepdim=True)
        return torch.einsum("rl,rl...->r...", weights, self.pad_rows(rows).float())


class PackedBatch:
    """The concatenated tokens of `windows`, and the rows of their targets."""

    def __init__(self, windows: Sequence[Window], device: torch.device) -> None:
        ids = np.fromiter(chain.from_iterable(window.ids for window in windows), np.int64)
        self.ids = torch.from_numpy(ids).to(device)
        self.tokens = RaggedLayout.from_lengths([len(window.ids) for window in windows], device)
        self.targets = RaggedLayout.from_lengths([window.end - window.start for window in windows], device)
        self.target_starts = torch.tensor([window.start for window in windows], device=device)
        self.positions = self.tokens.flat_indices % self.tokens.mask.shape[1]
        max_length = self.targets.mask.shape[1]
        sequences, offsets = self.targets.flat_indices // max_length, self.targets.flat_indices % max_length
        self.target_rows = self.tokens.row_indices[sequences, self.target_starts[sequences] + offsets]


def pack_replacements(word_lists: Sequence[Sequence[TokenIds]], device: torch.device) -> Tensor:
    """Return (lists, max tokens, 3): each token's id, word index and offset in its word.

    Padding has the word index -1.
    """
    rows = [
        [(token_id, index, offset) for index, word in enumerate(words) for offset, token_id in enumerate(word)]
        for words in word_lists
    ]
    max_length = max(map(len, rows))
    padded = np.array([row + [(0, -1, 0)] * (max_length - len(row)) for row in rows])
    return torch.from_numpy(padded).to(device)
