"""The gain from LoRA tuning on lexical substitution (LS07) and on SemEval change ranking."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from xopen import xopen

from benchmarks.common import create_parser, measure_seconds, print_row, read_jsonl, write_jsonl
from benchmarks.datasets import Record, read_gold_scores, read_semeval_usages
from benchmarks.intervals import format_spearman
from stream_lscd.domain.morphology import lemmatize_form
from stream_lscd.domain.usage import Usage, get_headword
from stream_lscd.inference.requests import SubstituteRequest
from stream_lscd.inference.scheduler import InferenceScheduler, RequestGroup
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.loading import is_masked_lm, load_config
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.substitutes import SubstituteGenerator
from stream_lscd.scoring.substitution import MIN_SUBSTITUTES, compute_substitution_score
from stream_lscd.training.substitutes import Recipe, train_substitutes


class LexsubInstance(NamedTuple):
    word: str
    usage: Usage
    votes: dict[str, int]  # annotator count by substitute


def read_lexsub(path_prefix: Path) -> Iterator[LexsubInstance]:
    votes_by_id = {}
    with xopen(f"{path_prefix}.gold.gz", encoding="latin-1") as lines:
        for header, _, body in (line.partition(" :: ") for line in lines if "::" in line):
            entries = (entry.strip().rpartition(" ") for entry in body.split(";"))
            votes_by_id[header.split()[-1]] = {word: int(count) for word, _, count in entries if word}
    with xopen(f"{path_prefix}.preprocessed.gz", encoding="latin-1") as lines:
        for tagged_word, instance_id, token_index, text in (line.strip().split("\t") for line in lines):
            if votes := votes_by_id.get(instance_id):
                tokens = text.split(" ")
                start = sum(len(token) + 1 for token in tokens[: int(token_index)])
                usage = Usage(text, start, start + len(tokens[int(token_index)]))
                yield LexsubInstance(tagged_word.split(".")[0], usage, votes)


def read_training_examples(data: Path) -> Iterator[Record]:
    for instance in read_lexsub(data / "lexsub/coinco_all.no_problematic"):
        if substitutes := list(filter(str.isalpha, instance.votes)):
            yield instance.usage._asdict() | {"substitutes": substitutes}
    for record in read_jsonl(data / "lexsub/alasca-dev.jsonl.gz"):
        prefix, word, suffix = record["input"].split("**", 2)
        usage = Usage(prefix + word + suffix, len(prefix), len(prefix + word))
        yield usage._asdict() | {"substitutes": record["output"]}


def score_substitutes(instance: LexsubInstance, substitutes: list[str]) -> tuple[float, ...]:
    """Return LS07's best and out-of-ten scores, and the precision at 1 and 3."""
    lemmas = dict.fromkeys(lemmatize_form(substitute, "en") for substitute in substitutes)
    vote_count = sum(instance.votes.values())
    credits = [instance.votes.get(lemma, 0) / vote_count for lemma in lemmas if lemma != instance.word] or [0]
    return credits[0], sum(credits[:10]), credits[0] > 0, sum(credit > 0 for credit in credits[:3]) / 3


def evaluate_ls07(scheduler: InferenceScheduler, data: Path) -> list[str]:
    instances_by_word, scores = defaultdict(list), list[tuple[float, ...]]()
    for instance in read_lexsub(data / "lexsub/lst_all"):
        instances_by_word[instance.word].append(instance)
    requests = (
        (instances, SubstituteRequest([instance.usage for instance in instances], word))
        for word, instances in instances_by_word.items()
    )
    for instances, substitute_lists in scheduler.run_requests(requests):
        scores += map(score_substitutes, instances, substitute_lists)
    return [f"{100 * mean:.1f}" for mean in np.mean(scores, 0)]


def evaluate_semeval(scheduler: InferenceScheduler, data: Path, max_usages: int) -> list[str]:
    gold, usages = read_gold_scores(data / "semeval-en"), read_semeval_usages(data / "semeval-en")
    groups = (
        RequestGroup(word, [SubstituteRequest(sample[:max_usages], get_headword(word)) for sample in usages[word]])
        for word in gold
    )
    rows = {}
    for word, results in scheduler.run_groups(groups):
        earlier, later = ([words for words in lists if len(words) >= MIN_SUBSTITUTES] for lists in results)
        if min(len(earlier), len(later)) > 1:
            rows[word] = compute_substitution_score(earlier, later)
    if len(rows) < len(gold) / 2:
        return [f"only {len(rows)} words have enough substitutes", ""]
    substitution, excess = (
        format_spearman([(row[score], gold[word]) for word, row in rows.items()], 300)
        for score in ("substitution", "excess")
    )
    return [substitution, f"{excess}, {len(rows)} words"]


def load_generators(model: str, tuned_directory: Path) -> Iterator[tuple[str, SubstituteGenerator]]:
    files = locate_model(model)
    yield model, SubstituteGenerator(files)
    yield "tuned", SubstituteGenerator(locate_model(str(tuned_directory)))
    if is_masked_lm(load_config(files)):
        yield "untuned, the word always masked", SubstituteGenerator(files, max_visible_tokens=0)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["bert-base-uncased", "google/flan-t5-small"])
    parser.add_argument("--examples", type=int, default=8000)
    parser.add_argument("--usages", type=int, default=50, help="usages per SemEval word and period")
    parser.add_argument("--work", type=Path, help="a directory in which tuned models are saved and reused")
    arguments = parser.parse_args()
    print_row("", "best", "oot", "P@1", "P@3", "`substitution`", "`excess`")
    with TemporaryDirectory() as directory:
        work_directory = Path(arguments.work or directory).absolute()
        examples_path = write_jsonl(Path(directory, "examples.jsonl"), read_training_examples(arguments.data))
        for model in arguments.models:
            tuned_directory = work_directory / f"{Path(model).name}-{arguments.examples}"
            if not tuned_directory.exists():
                recipe = Recipe(model, max_examples=arguments.examples)
                seconds = measure_seconds(partial(train_substitutes, tuned_directory, [examples_path], recipe))
                print(f"Tuned in {seconds:.0f} s")
            for name, generator in load_generators(model, tuned_directory):
                with open_local_scheduler(generator) as scheduler:
                    cells = evaluate_ls07(scheduler, arguments.data)
                    print_row(name, *cells, *evaluate_semeval(scheduler, arguments.data, arguments.usages))


if __name__ == "__main__":
    main()
