"""Inflection, lemmatization and dictionary lookup."""

from collections.abc import Mapping
from functools import cache, lru_cache

from stream_lscd.domain.errors import SettingsError

_UNINFLECTED_LANGUAGES = ("zh", "ja", "th", "vi", "lo", "km", "my")


def list_inflections(word: str, language: str) -> set[str]:
    """Return the lower-case `word` and its inflections. In a phrase, the last word is inflected."""
    prefix, space, last_word = word.rpartition(" ")
    forms = _list_english_forms(last_word) if language == "en" else _load_forms_by_lemma(language).get(last_word, [])
    return {word} | {prefix + space + form for form in forms if form.isalpha()}


def lemmatize_form(form: str, language: str) -> str:
    import simplemma

    try:
        return simplemma.lemmatize(form, language).lower()
    except ValueError:
        return form


def find_target_lemma(form: str, language: str) -> str:
    """Return the lemma of the lower-case `form`, corrected in English by the lexicon of `list_inflections`."""
    lemma = lemmatize_form(form, language)
    if language != "en" or lemma == form:
        return lemma
    import lemminflect

    known_lemmas = sorted({word for words in lemminflect.getAllLemmas(form).values() for word in words})
    return lemma if lemma in known_lemmas else min(known_lemmas, key=len, default=lemma)


def _list_english_forms(word: str) -> list[str]:
    import lemminflect

    forms_by_tag = lemminflect.getAllInflections(word)
    if not forms_by_tag and not lemminflect.getAllLemmas(word):
        # Most out-of-vocabulary words are nouns.
        forms_by_tag = lemminflect.getAllInflectionsOOV(word, "NOUN")
    return [form for forms in forms_by_tag.values() for form in forms]


def load_dictionary(language: str) -> Mapping[str, str] | None:
    """Return the lemma of each case-sensitive form, or None if `language` has no dictionary."""
    from simplemma.strategies.dictionaries import DefaultDictionaryFactory

    try:
        return DefaultDictionaryFactory().get_dictionary(language)
    except ValueError:
        return None


@cache
def _load_forms_by_lemma(language: str) -> dict[str, list[str]]:
    if (dictionary := load_dictionary(language)) is None:
        if language in _UNINFLECTED_LANGUAGES:
            return {}
        raise SettingsError(
            f"There are no inflections for --language {language}. Use a code such as de or la, "
            "or list each target's forms in a file, as `word: form, form`."
        )
    forms: dict[str, list[str]] = {}
    for form, lemma in dictionary.items():
        forms.setdefault(lemma.lower(), []).append(form.lower())
    return forms


@lru_cache(1 << 16)
def is_known_word(word: str, language: str) -> bool:
    """Return whether `word` is in the dictionary of `language`; False if there is no dictionary."""
    import simplemma

    try:
        return simplemma.is_known(word.lower(), language)
    except ValueError:
        return False
