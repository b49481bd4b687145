"""Two plots: the replacement score's Spearman correlation for k = 1..100, and the layer analysis."""

import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import add_wordnet_option, create_parser, load_run_models, print_row, read_jsonl
from benchmarks.datasets import read_gold_scores, read_semeval_usages
from stream_lscd.analysis.layers import BASELINE_CLASS, ReplacementPair, compute_layer_distances
from stream_lscd.analysis.thesaurus import Thesaurus
from stream_lscd.domain.settings import ENGLISH_MASKED_LM, MULTILINGUAL_MASKED_LM, Settings
from stream_lscd.domain.usage import Usage, get_headword
from stream_lscd.inference.requests import DistanceRequest
from stream_lscd.inference.scheduler import InferenceScheduler, RequestGroup
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.output.formats import write_table
from stream_lscd.output.layers import create_figure, plot_layers, summarize_layers
from stream_lscd.scoring.replacements import estimate_distances
from stream_lscd.sources.lexicons.word_lists import read_word_lists
from stream_lscd.sources.lexicons.wordnet import WordNet

K_VALUES = range(1, 101)
_PRINTED_K_VALUES = (1, 22, 100)
_PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}


def compute_shifts(
    scheduler: InferenceScheduler,
    usages: Mapping[str, Sequence[Sequence[Usage]]],
    vectors: Mapping[str, Sequence[np.ndarray]],
    replacements: Mapping[str, Sequence[str]],
) -> Iterator[np.ndarray]:
    """Yield for each word the absolute change in each replacement's mean SED, in ascending order."""
    is_exact = scheduler.capabilities.is_sed_exact
    groups = (
        RequestGroup(word, [DistanceRequest(sample[: Settings.sed_usages], words, is_exact) for sample in usages[word]])
        for word, words in replacements.items()
    )
    for word, tables in scheduler.run_groups(groups):
        earlier, later = (table.mean(0) for table in estimate_distances(list(tables), vectors[word]))
        yield np.sort(abs(earlier - later))


def plot_correlation_curves(data: Path, wordnet: WordNet, path: Path) -> None:
    gold, usages = read_gold_scores(data / "semeval-en"), read_semeval_usages(data / "semeval-en")
    thesaurus, curated = Thesaurus(wordnet), read_word_lists(data / "replacements/en_replacements.txt", "")
    replacements_by_source = {
        "WordNet's synonyms and hypernyms": thesaurus.list_replacements(gold, ["synonym", "hypernym"], 0),
        "the paper's curated lists": {word: curated[get_headword(word)] for word in gold},
        "random words": thesaurus.list_replacements(gold, ["random"], K_VALUES[-1]),
    }
    with open_local_scheduler(load_run_models()) as scheduler:
        vectors = {word: list(map(scheduler.embed_usages, usages[word])) for word in gold}
        shifts_by_source = {
            source: list(compute_shifts(scheduler, usages, vectors, replacements))
            for source, replacements in replacements_by_source.items()
        }

    figure = create_figure(path)
    axes = figure.subplots()
    print_row("Replacements", *(f"k = {k}" for k in _PRINTED_K_VALUES), "Best")
    for color_index, (source, shifts_by_word) in enumerate(shifts_by_source.items()):
        for order, step, line_style in (("largest", -1, "-"), ("smallest", 1, ":")):
            curve = [
                spearmanr([shifts[::step][:k].mean() for shifts in shifts_by_word], list(gold.values()))[0]
                for k in K_VALUES
            ]
            label = f"{source}, {order} first"
            axes.plot(K_VALUES, curve, line_style, color=f"C{color_index}", label=label)
            cells = [f"{curve[k - 1]:.2f}" for k in _PRINTED_K_VALUES]
            print_row(label, *cells, f"{max(curve):.2f} at {np.argmax(curve) + 1}")
    axes.set(xlabel="k: how many replacements are averaged", ylabel="Spearman against gold", ylim=(-0.1, 0.7))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    figure.set_size_inches(7.5, 4.2)
    figure.savefig(path)


def sample_swaps(data: Path, pair_count: int) -> list[ReplacementPair]:
    """Sample `pair_count` of the paper's SemCor pairs per class and part of speech, and add the baseline."""
    rng, swaps = random.Random(0), []
    for path in sorted((data / "replacements/semcor").glob("*.txt.gz")):
        kind, tag = path.name.removesuffix(".txt.gz").split("_")
        usages = [Usage(record["sentence"], record["start"], record["end"]) for record in read_jsonl(path)]
        # In each pair of lines, the original is the second.
        pairs = rng.sample(list(zip(usages[1::2], usages[::2], strict=True)), pair_count)
        swaps += [ReplacementPair(_PARTS_OF_SPEECH[tag], kind.removesuffix("s"), *pair) for pair in pairs]
    # The baseline shuffles the random replacements across parts of speech.
    random_swaps = [swap for swap in swaps if swap.replacement_class == "random"]
    shuffled = rng.sample([swap.replaced for swap in random_swaps], len(random_swaps))
    for swap, (text, start, end) in zip(random_swaps, shuffled, strict=True):
        replaced = swap.original.replace_target(text[start:end])
        swaps.append(ReplacementPair(swap.part_of_speech, BASELINE_CLASS, swap.original, replaced))
    return swaps


def plot_layer_distances(swaps: list[ReplacementPair], path: Path) -> None:
    rows_by_model = {}
    for model in (ENGLISH_MASKED_LM, MULTILINGUAL_MASKED_LM, "FacebookAI/xlm-roberta-base"):
        rows_by_model[model] = compute_layer_distances(load_run_models(model=model), swaps)
        print(model)
        write_table(summarize_layers(rows_by_model[model]))
    plot_layers(create_figure(path), rows_by_model, path)


def main() -> None:
    parser = create_parser(__doc__)
    add_wordnet_option(parser)
    parser.add_argument("--pairs", type=int, default=150, help="sentence pairs per part of speech and class")
    parser.add_argument("--output", type=Path, default=Path("docs"), help="the directory for the plots")
    arguments = parser.parse_args()
    plot_correlation_curves(arguments.data, WordNet(arguments.wordnet), arguments.output / "replacements.png")
    plot_layer_distances(sample_swaps(arguments.data, arguments.pairs), arguments.output / "layers.png")


if __name__ == "__main__":
    main()
