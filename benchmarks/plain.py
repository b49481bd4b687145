"""The baseline script: transformers on whole sentences, sorted by length, in batches of 32."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
import transformers

from stream_lscd.domain.usage import Usage
from stream_lscd.models.model_files import locate_model

_BATCH_SIZE = 32


class PlainScript:
    """Runs in fp16 on CUDA if there is a device, and otherwise in fp32 on the CPU."""

    def __init__(self, model: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        directory = locate_model(model).directory
        device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        self._model = transformers.AutoModel.from_pretrained(directory, dtype=dtype).eval().to(device)

    @torch.inference_mode()
    def embed_usages(self, usages: Sequence[Usage]) -> np.ndarray:
        lengths = [len(ids) for ids in self._tokenizer([usage.text for usage in usages]).input_ids]
        vectors = np.zeros((len(usages), self._model.config.hidden_size), np.float32)
        for indices in batched(np.argsort(lengths).tolist(), _BATCH_SIZE):
            batch = [usages[index] for index in indices]
            inputs = self._tokenizer(
                [usage.text for usage in batch],
                padding=True,
                truncation=True,
                return_offsets_mapping=True,
                return_tensors="pt",
            ).to(self._model.device)
            starts, ends = inputs.pop("offset_mapping").unbind(2)
            spans = torch.tensor([(usage.start, usage.end) for usage in batch], device=self._model.device)
            is_target = ((ends > spans[:, :1]) & (starts < spans[:, 1:]))[..., None]
            states = self._model(**inputs).last_hidden_state
            vectors[list(indices)] = ((states * is_target).sum(1) / is_target.sum(1).clamp_min(1)).cpu()
        return vectors
