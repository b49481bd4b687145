"""A vector for a whole sentence, from one tuned model or from two."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from stream_lscd.domain.arrays import FloatArray

POOLINGS = ("mean", "cls", "max")
_MAX_TOKENS, _BATCH_SIZE = 128, 128
_MANIFEST_NAME = "sentences.json"


class PooledModel(torch.nn.Module):
    """A masked LM whose last layer is pooled."""

    def __init__(self, directory: Path, pooling: str, device: torch.device) -> None:
        super().__init__()
        model: Any = transformers.AutoModelForMaskedLM.from_pretrained(directory, trust_remote_code=False)
        # A checkpoint loads in its stored dtype, and training needs float32.
        self.model, self.pooling = model.to(device, torch.float32), pooling
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False)

    def forward(self, sentences: Sequence[str]) -> Tensor:
        options = {"padding": True, "truncation": True, "max_length": _MAX_TOKENS, "return_tensors": "pt"}
        batch = self.tokenizer(list(sentences), **options).to(self.model.device)
        states: Tensor = self.model.base_model(**batch).last_hidden_state
        mask = batch["attention_mask"].bool()[..., None]
        if self.pooling == "max":
            return states.masked_fill(~mask, -torch.inf).amax(1)
        return states[:, 0] if self.pooling == "cls" else states.masked_fill(~mask, 0).sum(1).div(mask.sum(1))


class SentenceEncoder:
    def __init__(self, members: Sequence[PooledModel], concatenates: bool = False) -> None:
        self.members, self._concatenates = [member.eval() for member in members], concatenates

    @classmethod
    def from_directory(cls, directory: Path, device: str = "cpu") -> "SentenceEncoder":
        manifest = json.loads((directory / _MANIFEST_NAME).read_text("utf-8"))
        members = [
            PooledModel(directory / name, manifest["pooling"], torch.device(device)) for name in manifest["members"]
        ]
        return cls(members, manifest["concatenates"])

    def save_directory(self, directory: Path) -> None:
        """The first member is saved in `directory` itself, which makes that an ordinary model directory."""
        names = [".", "second"][: len(self.members)]
        for name, member in zip(names, self.members, strict=True):
            member.model.save_pretrained(directory / name)
            member.tokenizer.save_pretrained(directory / name)
        manifest = {"members": names, "pooling": self.members[0].pooling, "concatenates": self._concatenates}
        (directory / _MANIFEST_NAME).write_text(json.dumps(manifest), "utf-8")

    @torch.inference_mode()
    def encode_sentences(self, sentences: Sequence[str]) -> FloatArray:
        order = np.argsort([len(sentence) for sentence in sentences], kind="stable")
        batches = list(batched((sentences[index] for index in order.tolist()), _BATCH_SIZE))
        parts = [torch.cat([member(batch) for batch in batches]) for member in self.members]
        vectors = torch.cat(parts, 1) if self._concatenates else torch.stack(parts).mean(0)
        return vectors.cpu().numpy()[order.argsort()]
