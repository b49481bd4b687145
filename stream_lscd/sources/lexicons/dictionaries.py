"""Dictionaries: a WordNet 3.0 directory, or a table of definitions."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from stream_lscd.domain.errors import SourceError
from stream_lscd.sources.lexicons.wordnet import DictionaryEntry, WordNet
from stream_lscd.sources.opening import read_plain_records

# A trailing full stop or grammatical label, as in "bank (n.)".
_HEADWORD_SUFFIX = re.compile(r"\s*\([^()]*\)$|\.$")


def read_dictionary(path: Path, words: Collection[str]) -> list[DictionaryEntry]:
    """Return the entries for `words`, which must be lower-case."""
    entries = WordNet(path).list_entries() if path.is_dir() else _read_table_entries(path)
    return [entry for entry in entries if entry.word in words]


def _read_table_entries(path: Path) -> Iterator[DictionaryEntry]:
    for line, record in read_plain_records(path, text_field="definition"):
        fields = {str(name).strip().lower(): value for name, value in record.items() if value}
        strings = {name: str(value).strip() for name, value in fields.items()}
        if not strings.get("word") or not strings.get("definition"):
            raise SourceError(f"{path}, line {line}: an entry needs a word and a definition.")
        examples = [
            re.sub(r"[][]", "", str(text))
            for name, value in fields.items()
            if name.startswith("example")
            for text in (value if isinstance(value, list) else [value])
        ]
        word = _HEADWORD_SUFFIX.sub("", strings["word"]).lower()
        yield DictionaryEntry(word, strings.get("id", str(line)), strings["definition"], examples)
