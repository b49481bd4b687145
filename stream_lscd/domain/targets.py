"""The forms of target words."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from stream_lscd.domain.morphology import is_known_word, list_inflections

_ENTRY = re.compile(r"([+-]?) ?(=?)(.*?)(\*?)")
# Early Modern English conventions as (pattern, replacement), applied cumulatively in this order.
_OLD_SPELLING_RULES = (
    (r"(?<=\w)v", "u"),
    (r"\bu", "v"),
    ("j", "i"),
    (r"(?<=\w)i", "y"),
    (r"(?<=[^aeou])y$", "ie"),
    ("w", "vv"),
    (r"(?<=\w)c$", "ck"),
    (r"(?<=[^aeiouy])$", "e"),
    (r"(?<=[^aeiouys])s$", "es"),
    (r"(?<=[^aeiou][aeiou])([dglmnprt])(e|es)$", r"\1\1\2"),
)


class Form(NamedTuple):
    """An entry in a target's list, such as banks, +banke, =Bank, bank* or -West Bank."""

    text: str
    is_added: bool  # extends the inflections; a plain entry replaces them
    is_excluded: bool
    is_case_sensitive: bool
    is_prefix: bool

    @classmethod
    def from_entry(cls, entry: str) -> Self:
        sign, equals, text, wildcard = _ENTRY.fullmatch(entry).groups()  # type: ignore[union-attr]
        return cls(text, sign == "+", sign == "-", bool(equals), bool(wildcard))


def expand_forms(targets: Mapping[str, list[str]], language: str, old_spellings: bool = False) -> dict[str, list[str]]:
    """Return each target's included and excluded forms, in the entry syntax of --targets."""
    return {word: _expand_entries(word, entries, language, old_spellings) for word, entries in targets.items()}


def _expand_entries(word: str, entries: list[str], language: str, old_spellings: bool) -> list[str]:
    expanded = {entry.removeprefix("+") for entry in entries}
    if all(form.is_added or form.is_excluded for form in map(Form.from_entry, entries)):
        forms = list_inflections(word.lower(), language)
        if old_spellings:
            spellings = {spelling for form in forms for spelling in _generate_old_spellings(form)}
            forms |= {spelling for spelling in spellings if not is_known_word(spelling, language)}
        # The inflections of a case-sensitive target, such as "=Apple", have its capitalization.
        expanded |= {"=" + _copy_case(form, word) for form in forms} if f"+={word}" in entries else forms
    return sorted(expanded, key=lambda entry: (entry.startswith("-"), entry))


def _copy_case(form: str, template: str) -> str:
    return "".join(
        character.upper() if template[index : index + 1].isupper() else character
        for index, character in enumerate(form)
    )


def _generate_old_spellings(form: str) -> set[str]:
    spellings = {form}
    for pattern, replacement in _OLD_SPELLING_RULES:
        spellings |= {re.sub(pattern, replacement, spelling) for spelling in spellings}
    return spellings
