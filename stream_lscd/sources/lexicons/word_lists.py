"""Parsing of word lists, such as --targets, from strings, files, iterables and mappings."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.targets import Form
from stream_lscd.sources.text import read_text

WordLists = str | os.PathLike[str] | Iterable[str] | Mapping[str, Iterable[str]]
# A string that matches is a path even if the file does not exist. "9/11" does not match.
_PATH_PATTERN = re.compile(r"(?<!\d)[/\\]|\.(txt|[ct]sv)$")


def read_targets(source: WordLists) -> dict[str, list[str]]:
    """Return the form entries by target, from "a,b", "a: x, y; b", a file, an iterable or a mapping."""
    targets: dict[str, list[str]] = {}
    for word, entries in read_word_lists(source, "--targets").items():
        if word.endswith("*"):
            word, entries = word[:-1].removeprefix("="), [word, *entries]
        elif word.startswith("="):
            word, entries = word[1:], ["+" + word, *entries]
        for text in (word, *(Form.from_entry(entry).text for entry in entries)):
            if not text or not all(unicodedata.category(text[index])[0] in "LMN" for index in (0, -1)):
                raise SettingsError(f"The target {text!r} must begin and end with a letter or a digit.")
        targets[word] = sorted({*targets.get(word, []), *entries})
    return dict(sorted(targets.items()))


def read_word_lists(source: WordLists, option: str) -> dict[str, list[str]]:
    """Return sorted items by word. A line is `word` or `word: item, item`. Errors name `option`."""
    if isinstance(source, Mapping):
        pairs = [(word, [items] if isinstance(items, str) else list(items)) for word, items in source.items()]
    else:
        pairs = [pair for line in _read_lines(source, option) for pair in _parse_line(line)]
    items_by_word: dict[str, set[str]] = {}
    for word, items in pairs:
        if word := _normalize_word(word):
            items_by_word.setdefault(word, set()).update(filter(None, map(_normalize_word, items)))
    if not items_by_word:
        raise SettingsError(f"{option} contains no words.")
    return {word: sorted(items_by_word[word]) for word in sorted(items_by_word)}


def _read_lines(source: str | os.PathLike[str] | Iterable[str], option: str) -> Iterable[str]:
    if not isinstance(source, str | os.PathLike):
        return source
    if isinstance(source, str) and not os.path.isfile(source) and not _PATH_PATTERN.search(source):
        return [source]
    try:
        lines = read_text(Path(source)).splitlines()
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"{option}: cannot read {source}: {error}") from error
    return [line for line in lines if not line.lstrip().startswith("#")]


def _parse_line(line: str) -> Iterator[tuple[str, list[str]]]:
    for group in line.split(";"):
        words, *item_lists = re.split("[:\t]", group.strip(), maxsplit=1)
        *leading_words, last_word = words.split(",")
        yield from ((word, []) for word in leading_words)
        yield last_word, re.split("[,\t]", item_lists[0]) if item_lists else []


def _normalize_word(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).split()).strip('"')
