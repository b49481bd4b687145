"""Tokenizing usages into windows: the target, located by offset, and its context."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from stream_lscd.domain.errors import ModelError
from stream_lscd.domain.usage import Usage

_MAX_SENTENCE_TOKENS = 256
# An overestimate, so that clipping the text before tokenization almost never shortens a window.
_CHARACTERS_PER_TOKEN = 12
_MAX_TARGET_TOKENS = 32

type TokenIds = list[int]


class Window(NamedTuple):
    """Token ids, special tokens included. The states of `ids[start:end]` are pooled."""

    ids: TokenIds
    start: int
    end: int

    def replace_target(self, target_ids: TokenIds) -> "Window":
        ids = self.ids[: self.start] + target_ids + self.ids[self.end :]
        return Window(ids, self.start, self.start + len(target_ids))


class WindowTokenizer:
    """Creates windows with `context_size` tokens on each side, or whole sentences if that is None."""

    def __init__(
        self, tokenizer: Any, context_size: int | None, position_count: int, target_marks: Sequence[str] = ()
    ) -> None:
        self._mark_ids: TokenIds = tokenizer.convert_tokens_to_ids(list(target_marks))
        self._cls_id, self._sep_id = tokenizer.cls_token_id, tokenizer.sep_token_id
        if not tokenizer.is_fast or self._cls_id is None or self._sep_id is None:
            raise ModelError("it needs a fast tokenizer with CLS and SEP tokens")
        self._unknown_id = tokenizer.unk_token_id
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # A "[MASK]" in a user's text is tokenized as text.
        self._tokenizer.encode_special_tokens = True
        self._context_size = context_size
        # Reserves positions for special tokens, RoBERTa's position offset and a longer replacement.
        self._max_tokens = min(_MAX_SENTENCE_TOKENS - 2, position_count - 4 - _MAX_TARGET_TOKENS)

    def create_windows(self, usages: Sequence[Usage], use_sentence: bool = False) -> list[Window]:
        context_size = None if use_sentence else self._context_size
        if context_size is not None:
            usages = [usage.clip_context(context_size * _CHARACTERS_PER_TOKEN) for usage in usages]
        encodings = self._tokenizer.encode_batch([usage.text for usage in usages], add_special_tokens=False)
        return [self._create_window(*pair, context_size) for pair in zip(usages, encodings, strict=True)]

    def create_sentence_window(self, text: str) -> Window:
        """Return a window whose target is all of `text`."""
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids[: self._max_tokens]
        ids = ids or [self._unknown_id]
        return Window([self._cls_id, *ids, self._sep_id], 1, len(ids) + 1)

    def encode_word(self, word: str) -> TokenIds:
        """Return the tokens that `word` has in the middle of a sentence."""
        ids: TokenIds = self._tokenizer.encode(" " + word, add_special_tokens=False).ids
        return ids[:_MAX_TARGET_TOKENS] or [self._unknown_id]

    def decode_word(self, token_id: int) -> str | None:
        """Return the word that `token_id` spells, or None for a subword, a number or a special token."""
        word: str = self._tokenizer.decode([token_id]).strip()
        return word if word.isalpha() and self.encode_word(word) == [token_id] else None

    def _create_window(self, usage: Usage, encoding: Any, context_size: int | None) -> Window:
        ids, offsets = encoding.ids, encoding.offsets
        start = bisect_right(offsets, usage.start, key=itemgetter(1))
        end = max(start, bisect_left(offsets, usage.end, key=itemgetter(0)))
        target = ids[start:end][:_MAX_TARGET_TOKENS] or [self._unknown_id]
        left_count, right_count = start, len(ids) - end
        if context_size is not None:
            left_count, right_count = min(left_count, context_size), min(right_count, context_size)
        capacity = self._max_tokens - len(target) - len(self._mark_ids)
        left_count = min(left_count, max(capacity // 2, capacity - right_count))
        right_count = min(right_count, capacity - left_count)
        prefix = [self._cls_id, *ids[start - left_count : start], *self._mark_ids[:1]]
        suffix = [*self._mark_ids[1:], *ids[end : end + right_count], self._sep_id]
        return Window(prefix + target + suffix, len(prefix), len(prefix) + len(target))


def batch_by_length(windows: Sequence[Window], token_budget: int) -> Iterator[list[int]]:
    """Yield indices of `windows`, shortest first, in equal batches of about `token_budget` tokens."""
    lengths = [len(window.ids) for window in windows]
    total_tokens = sum(lengths)
    batch_count = max(1, round(total_tokens / token_budget))
    batch: list[int] = []
    token_count, batch_number = 0, 1
    for index in sorted(range(len(windows)), key=lengths.__getitem__):
        batch.append(index)
        token_count += lengths[index]
        if token_count * batch_count >= total_tokens * batch_number:
            yield batch
            batch, batch_number = [], batch_number + 1
