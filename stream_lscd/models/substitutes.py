"""Lexical substitutes for each usage, from a masked or a generative LM."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import batched

from stream_lscd.domain.errors import ModelError
from stream_lscd.domain.usage import Usage
from stream_lscd.models.devices import resolve_device
from stream_lscd.models.loading import is_masked_lm, load_config, load_transformer
from stream_lscd.models.model_files import ModelFiles
from stream_lscd.models.replacement import MAX_VISIBLE_TOKENS, TransformerReplacementModel
from stream_lscd.models.specs import ModelCapabilities, ModelSpec
from stream_lscd.models.text_generator import TextGenerator

# A key in config.json of a masked LM that was tuned on visible targets of any length.
SEES_TARGET_KEY = "sees_target"
_SUBSTITUTE_COUNT, _MAX_ANSWER_TOKENS = 20, 28
_PROMPT_CONTEXT_CHARACTERS, _GENERATION_BATCH_SIZE = 100, 64


class SubstituteGenerator:
    """An untuned masked LM gets a mask in place of a target with more than `max_visible_tokens` tokens."""

    def __init__(self, files: ModelFiles, device: str = "auto", max_visible_tokens: int = MAX_VISIBLE_TOKENS) -> None:
        config = load_config(files)
        if is_masked_lm(config):
            transformer = load_transformer(ModelSpec(files.name, files.revision), device)
            model = TransformerReplacementModel(transformer)
            if not model.has_masked_lm:
                raise ModelError(f"{files.name} has no masked-LM weights. Set another model with --model.")
            if getattr(config, SEES_TARGET_KEY, False):
                max_visible_tokens = sys.maxsize
            self._predict = partial(
                model.predict_substitutes, count=_SUBSTITUTE_COUNT, max_visible_tokens=max_visible_tokens
            )
            self.capabilities = ModelCapabilities(transformer.precision)
        else:
            generator = TextGenerator.from_files(files, resolve_device(device)).freeze_weights()
            self._predict = partial(_generate_word_lists, generator)
            self.capabilities = ModelCapabilities(f"{generator.model.device.type}-{generator.model.dtype}")

    def generate_substitutes(self, usages: Sequence[Usage], words: Sequence[str]) -> list[list[str]]:
        """Return each usage's substitutes, best first. `words` holds the headword of each usage."""
        return [
            _filter_substitutes(predictions, (word.casefold(), text[start:end].casefold()))
            for predictions, (text, start, end), word in zip(self._predict(usages), usages, words, strict=True)
        ]


def build_prompt(usage: Usage) -> str:
    text, start, end = usage.clip_context(_PROMPT_CONTEXT_CHARACTERS)
    word = text[start:end]
    return f"{text[:start]}**{word}**{text[end:]}\nWords that could replace **{word}** here:"


def _generate_word_lists(generator: TextGenerator, usages: Sequence[Usage]) -> list[list[str]]:
    answers = []
    for batch in batched(usages, _GENERATION_BATCH_SIZE):
        targets = [text[start:end] for text, start, end in batch]
        answers += generator.generate_lists(list(map(build_prompt, batch)), targets, _MAX_ANSWER_TOKENS)
    return [re.split(r"[,;.\n]", answer) for answer in answers]


def _filter_substitutes(predictions: Iterable[str], target_forms: Sequence[str]) -> list[str]:
    """Keep distinct words without a target form. Only caseless scripts may have fewer than three letters."""
    return [
        word
        for word in dict.fromkeys(prediction.strip().lower() for prediction in predictions)
        if word.isalpha()
        and (len(word) > 2 or word == word.upper())
        and not any(form in word.casefold() for form in target_forms)
    ]
