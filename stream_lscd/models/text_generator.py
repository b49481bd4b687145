"""A generative language model, causal or sequence-to-sequence."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stream_lscd.models.devices import select_half_dtype
from stream_lscd.models.loading import load_config, report_load_errors
from stream_lscd.models.model_files import ModelFiles

_IGNORED_LABEL = -100


class TextGenerator:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._is_causal = not model.config.is_encoder_decoder
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    @classmethod
    def from_files(cls, files: ModelFiles, device: torch.device) -> Self:
        is_seq2seq = load_config(files).is_encoder_decoder
        model_class: Any = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
        with report_load_errors(files):
            model = model_class.from_pretrained(files.directory, dtype=torch.float32, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(files.directory, trust_remote_code=False)
            return cls(model.to(device), tokenizer)

    def freeze_weights(self) -> Self:
        """Switch to inference, in half precision where the device supports it."""
        self.model.eval().requires_grad_(False).to(select_half_dtype(self.model.device) or torch.float32)
        return self

    def compute_loss(self, examples: Sequence[tuple[str, str]]) -> Tensor:
        """Return the loss on the answer tokens of (prompt, answer) `examples`."""
        inputs = self._tokenize_texts([prompt for prompt, _ in examples])
        labels = self._tokenize_texts([" " + answer for _, answer in examples], add_special_tokens=False)
        labels = [[*ids, self.tokenizer.eos_token_id] for ids in labels]
        if self._is_causal:
            pairs = list(zip(inputs, labels, strict=True))
            inputs = [prompt + answer for prompt, answer in pairs]
            labels = [[_IGNORED_LABEL] * len(prompt) + answer for prompt, answer in pairs]
        padded_labels = pad_sequence(list(map(torch.tensor, labels)), True, _IGNORED_LABEL).to(self.model.device)
        loss: Tensor = self.model(**self._pad_inputs(inputs, "right"), labels=padded_labels).loss
        return loss

    @torch.inference_mode()
    def generate_lists(self, prompts: Sequence[str], banned_words: Sequence[str], max_tokens: int) -> list[str]:
        """Return a comma-separated list for each prompt. Repeated tokens are banned, or small models loop."""
        batch = self._pad_inputs(self._tokenize_texts(prompts), "left" if self._is_causal else "right")
        answer_start = batch["input_ids"].shape[1] if self._is_causal else 0
        comma_id = self._tokenize_texts(["a,"], add_special_tokens=False)[0][-1]
        word_ids = self._tokenize_texts([" " + word for word in banned_words], add_special_tokens=False)
        banned_ids = torch.tensor([ids[:1] or [comma_id] for ids in word_ids], device=self.model.device)

        def ban_repeats(generated: Tensor, scores: Tensor) -> Tensor:
            allowed = scores.scatter(1, torch.cat([banned_ids, generated[:, answer_start:]], 1), -torch.inf)
            allowed[:, comma_id] = scores[:, comma_id]
            return allowed

        generated = self.model.generate(
            **batch,
            logits_processor=[ban_repeats],
            do_sample=False,
            min_new_tokens=max_tokens // 2,
            max_new_tokens=max_tokens,
            pad_token_id=self.tokenizer.pad_token_id,
        )
        return list(self.tokenizer.decode(generated[:, answer_start:], skip_special_tokens=True))

    def _tokenize_texts(self, texts: Sequence[str], **options: bool) -> list[list[int]]:
        # An "</s>" in a user's text is tokenized as text.
        return list(self.tokenizer(list(texts), split_special_tokens=True, **options)["input_ids"])

    def _pad_inputs(self, ids: list[list[int]], side: str) -> Any:
        return self.tokenizer.pad({"input_ids": ids}, padding_side=side, return_tensors="pt").to(self.model.device)
