"""Storing a dictionary. Senses are matched to it when they are read, so later senses are matched too."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from stream_lscd.clustering.definitions import embed_entries
from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.commands import AddDictionary
from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.targets import expand_forms
from stream_lscd.domain.usage import Usage, get_headword
from stream_lscd.inference.stored_models import load_calibrated_models
from stream_lscd.ingestion.matching import TargetMatcher
from stream_lscd.sources.lexicons.dictionaries import read_dictionary
from stream_lscd.sources.lexicons.wordnet import DictionaryEntry
from stream_lscd.storage.explanations import EmbeddedDefinitions
from stream_lscd.storage.store import Store


def add_dictionary(store: Store, command: AddDictionary, device: str) -> list[str]:
    """Replace the store's dictionary, and return the words that have no entry in the new one."""
    lemmas = {word: get_headword(word).lower() for word in store.words.list_words()}
    entries_by_lemma = defaultdict(list)
    for entry in read_dictionary(command.path, set(lemmas.values())):
        entries_by_lemma[entry.word].append(entry)
    if not entries_by_lemma:
        raise SourceError(f"{command.path} defines none of the store's words. Use another dictionary.")
    encoder = load_calibrated_models(store, device).encoder
    language, forms_by_word = store.metadata.get_settings().language, store.metadata.forms
    definitions_by_word = {}
    for word, lemma in lemmas.items():
        if entries := entries_by_lemma.get(lemma):
            forms = forms_by_word.get(word) or expand_forms({lemma: []}, language)[lemma]
            vectors = embed_dictionary_entries(lemma, forms, entries, language, encoder.embed_usages)
            definitions = [(entry.id, entry.definition) for entry in entries]
            definitions_by_word[word] = EmbeddedDefinitions(
                definitions, vectors, [entry.tag_count for entry in entries]
            )
    store.dictionary.replace_definitions(definitions_by_word)
    store.metadata.increment_edit_count()
    return [word for word, lemma in lemmas.items() if lemma not in entries_by_lemma]


def embed_dictionary_entries(
    word: str,
    forms: list[str],
    entries: Sequence[DictionaryEntry],
    language: str,
    embed_usages: Callable[[Sequence[Usage]], FloatArray],
) -> FloatArray:
    """Return a vector per entry, from its definition and those of its examples that match `forms`."""
    matcher = TargetMatcher({word: forms}, language)
    definitions_with_usages = []
    for entry in entries:
        _, matches_by_example = matcher.find_usages(entry.examples)
        first_usages = [usage for (_, usage), *_ in matches_by_example.values()]
        definitions_with_usages.append((entry.definition, first_usages))
    return embed_entries(word, definitions_with_usages, embed_usages)
