"""Matching SemCor senses to WordNet definitions, for words held out from the sense head's training."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.common import add_wordnet_option, create_parser, load_run_models, print_result, read_jsonl
from benchmarks.datasets import SEMCOR_FILE, read_tsv
from stream_lscd.clustering.definitions import match_definitions
from stream_lscd.commands.dictionary import embed_dictionary_entries
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.targets import expand_forms
from stream_lscd.domain.thresholds import HEAD_THRESHOLDS
from stream_lscd.domain.usage import Usage
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.sentences import PooledModel, SentenceEncoder
from stream_lscd.sources.lexicons.dictionaries import read_dictionary
from stream_lscd.sources.lexicons.wordnet import DictionaryEntry

type EntriesByWord = dict[str, list[DictionaryEntry]]

_MIN_USAGES, _MAX_USAGES = 3, 20


class GoldSense(NamedTuple):
    word: str
    entry_index: int
    usages: list[Usage]


def read_gold_senses(path: Path, entries_by_word: EntriesByWord) -> list[GoldSense]:
    """Return the senses of polysemous words that have at least `_MIN_USAGES` in the SemCor file `path`."""
    usages = defaultdict(list)
    for sentence in read_jsonl(path):
        for start, end, sense_key in sentence["tags"]:
            usages[sense_key].append(Usage(sentence["text"], start, end))
    return [
        GoldSense(word, index, usages[entry.id][:_MAX_USAGES])
        for word, entries in entries_by_word.items()
        for index, entry in enumerate(entries)
        if len(usages[entry.id]) >= _MIN_USAGES and len(entries) > 1
    ]


def evaluate_matches(
    senses: list[GoldSense],
    centroids: list[np.ndarray],
    entry_vectors: dict[str, np.ndarray],
    entries_by_word: EntriesByWord | None = None,
) -> tuple[str, str]:
    """Return the formatted accuracy and AUC, and the flag rates with the correct entry hidden and present.

    The tag counts of `entries_by_word` are used if it is given.
    """
    is_correct, similarities, hidden_similarities, flags, hidden_flags = [], [], [], [], []
    for sense in senses:
        siblings = [index for index, other in enumerate(senses) if other.word == sense.word]
        position = [senses[index] for index in siblings].index(sense)
        sense_arguments = np.array(centroids)[siblings], [len(senses[index].usages) for index in siblings]
        vectors = entry_vectors[sense.word]
        counts = [entry.tag_count for entry in entries_by_word[sense.word]] if entries_by_word else [0] * len(vectors)
        match = match_definitions(*sense_arguments, vectors, counts, HEAD_THRESHOLDS)[position]
        is_correct.append(match.entry_index == sense.entry_index)
        similarities.append(match.similarity)
        flags.append(match.is_missing)
        del counts[sense.entry_index]
        vectors = np.delete(vectors, sense.entry_index, 0)
        match = match_definitions(*sense_arguments, vectors, counts, HEAD_THRESHOLDS)[position]
        hidden_similarities.append(match.similarity)
        hidden_flags.append(match.is_missing)
    auc = roc_auc_score([1] * len(senses) + [0] * len(senses), similarities + hidden_similarities)
    return (
        f"{np.mean(is_correct):.0%} matched; hidden definition AUC {auc:.2f}",
        f"flagged {np.mean(hidden_flags):.0%} if hidden, {np.mean(flags):.0%} if not",
    )


def evaluate_first_sense(senses: list[GoldSense], entries_by_word: EntriesByWord, wordnet: Path) -> None:
    """Unlike the encoders, this baseline is given each sense's part of speech."""
    index_rows = map(str.split, (wordnet / "index.sense").read_text().splitlines())
    first_sense_keys = {key for key, _, sense_number, *_ in index_rows if sense_number == "1"}
    is_first = [entries_by_word[sense.word][sense.entry_index].id in first_sense_keys for sense in senses]
    word_count = len({sense.word for sense in senses})
    print_result(f"first sense, {len(senses)} senses of {word_count} words", f"{np.mean(is_first):.0%}")


def evaluate_sense_encoder(senses: list[GoldSense], entries_by_word: EntriesByWord) -> None:
    forms = expand_forms({word: [] for word in entries_by_word}, "en")
    without_examples = {
        word: [entry._replace(examples=entry.examples[:0]) for entry in entries]
        for word, entries in entries_by_word.items()
    }
    dictionaries = {"the store's encoder": entries_by_word, "the same, without examples": without_examples}
    with open_local_scheduler(load_run_models()) as scheduler:
        centroids = [normalize_vectors(scheduler.embed_usages(sense.usages)).mean(0) for sense in senses]
        for name, dictionary in dictionaries.items():
            entry_vectors = {
                word: embed_dictionary_entries(word, forms[word], entries, "en", scheduler.embed_usages)
                for word, entries in dictionary.items()
            }
            print_result(name, "; ".join(evaluate_matches(senses, centroids, entry_vectors)))
            # WordNet's tag counts are from SemCor, which favors this row.
            print_result("  with tag counts", "; ".join(evaluate_matches(senses, centroids, entry_vectors, dictionary)))


def evaluate_sentence_encoder(
    name: str, encoder: SentenceEncoder, senses: list[GoldSense], entries_by_word: EntriesByWord
) -> None:
    def embed_texts(texts: list[str]) -> np.ndarray:
        return normalize_vectors(encoder.encode_sentences(texts))

    entry_vectors = {
        word: embed_texts([f"{word}: {entry.definition}. {'. '.join(entry.examples)}" for entry in entries])
        for word, entries in entries_by_word.items()
    }
    centroids = [embed_texts([usage.text for usage in sense.usages]).mean(0) for sense in senses]
    # The flag's threshold is calibrated for the sense head only.
    accuracy, _ = evaluate_matches(senses, centroids, entry_vectors)
    print_result(name, accuracy)


def main() -> None:
    parser = create_parser(__doc__)
    add_wordnet_option(parser)
    parser.add_argument("--sentences", type=Path, nargs="*", default=[], help="outputs of `train sentences`")
    arguments = parser.parse_args()
    words = {row["word"].partition("_")[0] for row in read_tsv(arguments.data / "semeval-en/gold_dwug3.tsv")}
    entries_by_word: EntriesByWord = defaultdict(list)
    for entry in read_dictionary(arguments.wordnet, words):
        entries_by_word[entry.word].append(entry)
    senses = read_gold_senses(arguments.data / SEMCOR_FILE, entries_by_word)

    evaluate_first_sense(senses, entries_by_word, arguments.wordnet)
    evaluate_sense_encoder(senses, entries_by_word)
    files = locate_model("sentence-transformers/all-MiniLM-L6-v2")
    encoders = {"all-MiniLM-L6-v2": SentenceEncoder([PooledModel(files.directory, "mean", torch.device("cpu"))])}
    encoders |= {path.name: SentenceEncoder.from_directory(path) for path in arguments.sentences}
    for name, encoder in encoders.items():
        evaluate_sentence_encoder(name, encoder, senses, entries_by_word)


if __name__ == "__main__":
    main()
