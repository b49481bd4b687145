"""Commands: the changes that a user can request of an existing store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class NameSense(NamedTuple):
    word: str
    sense: str  # an id or a name, in every command
    name: str


class MergeSenses(NamedTuple):
    word: str
    sense: str
    source_sense: str  # merged into `sense`


class IgnoreSense(NamedTuple):
    word: str
    sense: str
    is_ignored: bool


class SeedSense(NamedTuple):
    word: str
    name: str
    examples: Sequence[str]  # with the word in [brackets]


class AddWords(NamedTuple):
    targets: Mapping[str, list[str]]
    sources: Sequence[Any]  # paths or streams to scan in addition to the recorded sources


class RedoWords(NamedTuple):
    targets: Mapping[str, list[str]]
    sources: Sequence[Any]
    allow_gaps: bool


class RetireWords(NamedTuple):
    words: Sequence[str]


class AddDictionary(NamedTuple):
    path: Path


class TrainProbes(NamedTuple):
    path: Path


class GenerateSubstitutes(NamedTuple):
    word: str | None  # None for all words
    model: str | None  # a hub name or an absolute path
    usage_count: int | None


SenseEdit = NameSense | MergeSenses | IgnoreSense
Backfill = AddWords | RedoWords
Command = SenseEdit | SeedSense | Backfill | RetireWords | AddDictionary | TrainProbes | GenerateSubstitutes
