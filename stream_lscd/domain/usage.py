"""Usages and the keys that identify them."""

import re
import string
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from stream_lscd.domain.errors import SettingsError

# Stored context on each side of the target. It exceeds every model window.
CONTEXT_CHARACTERS = 1000
# Hashed context on each side: about sixteen words, the default --window.
_KEY_BYTES = 80
_ASCII_SEPARATORS = (string.punctuation + string.whitespace).encode()
_UNICODE_SEPARATORS = re.compile("[\u00a0-\u00bf\u2000-\u206f\u3000-\u3002]")
_PART_OF_SPEECH_BY_TAG = {
    tag: tags[0] for tags in map(str.split, ("noun n nn", "verb v vb", "adj a j jj", "adv r rb")) for tag in tags
}


class Usage(NamedTuple):
    """One occurrence of a word: `text[start:end]`."""

    text: str
    start: int
    end: int

    def clip_context(self, max_characters: int) -> "Usage":
        """Limit the context to `max_characters` on each side, cutting at a space if there is one."""
        text, start, end = self
        left, right = 0, len(text)
        if start > max_characters:
            left = max(text.find(" ", start - max_characters, start) + 1, start - max_characters)
        if right - end > max_characters:
            space_index = text.rfind(" ", end, end + max_characters)
            right = space_index if space_index >= 0 else end + max_characters
        return Usage(text[left:right], start - left, end - left)

    def replace_target(self, word: str) -> "Usage":
        text, start, end = self
        return Usage(text[:start] + word + text[end:], start, start + len(word))

    def compute_key(self, word: str) -> int:
        """Hash `word` and the nearby context, ignoring case, whitespace and punctuation."""
        text, start, end = self
        prefix = _normalize_context(text[:start])[-_KEY_BYTES:]
        suffix = _normalize_context(text[start:])[: _KEY_BYTES + end - start]
        return compute_hash(b"\0".join((word.encode(), prefix, suffix)))


def parse_bracketed_usage(sentence: str) -> Usage:
    """Parse a `sentence` whose target is in square brackets: "She sat on the [bank]."."""
    targets = re.findall(r"\[[^\s\[\]][^\[\]]{0,200}\]", sentence)
    if len(targets) != 1:
        raise SettingsError(f"Mark one word in square brackets, as in 'on the [bank]', not {sentence[:80]!r}.")
    # Command-line arguments may contain undecodable bytes.
    before, target, after = (part.encode(errors="replace").decode() for part in sentence.partition(targets[0]))
    usage = Usage(before + target[1:-1] + after, len(before), len(before) + len(target) - 2)
    return usage.clip_context(CONTEXT_CHARACTERS)


def compute_hash(data: bytes) -> int:
    """Return a stable hash in the range of SQLite's signed 64-bit integers."""
    return xxh3_64_intdigest(data) - (1 << 63)


def _normalize_context(text: str) -> bytes:
    if not text.isascii():
        text = _UNICODE_SEPARATORS.sub("", text)
    return text.casefold().encode().translate(None, _ASCII_SEPARATORS)


def get_headword(word: str) -> str:
    """Return `word` without the part-of-speech tag that data sets often append, as in crane_nn."""
    return word.rpartition("_")[0] if get_part_of_speech(word) else word


def get_part_of_speech(word: str) -> str | None:
    headword, _, tag = word.rpartition("_")
    return _PART_OF_SPEECH_BY_TAG.get(tag.lower()) if headword else None
