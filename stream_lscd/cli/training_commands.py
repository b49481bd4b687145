"""Commands that train models: the `train` group."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stream_lscd.cli.options import DeviceOption, LayersOption, ModelOption
from stream_lscd.cli.progress import display_progress

app = Typer(description="Build a part of the engine from labelled data.", no_args_is_help=True)

WordNetOption = Annotated[Path | None, Option("--wordnet", metavar="DIR", description="WordNet 3.0's database files.")]
BatchSizeOption = Annotated[int, Option(ge=1)]
LearningRateOption = Annotated[float, Option(ge=0)]


@app.command("head")
def train_sense_head(
    output_path: Annotated[Path, Option("--output", "-o", metavar="FILE", description="Where to write the head.")],
    usage_paths: Annotated[
        list[Path] | None,
        Option("--usages", metavar="FILE", description="Located usages with a sense. May be repeated."),
    ] = None,
    wordnet_directory: WordNetOption = None,
    semcor_path: Annotated[Path | None, Option("--semcor", metavar="FILE", description="SemCor as JSON lines.")] = None,
    exclusion_lists: Annotated[
        list[str] | None, Option("--exclude", metavar="a,b,c|FILE", description="Words to exclude. May be repeated.")
    ] = None,
    model: ModelOption = None,
    layers: LayersOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Train a sense head for a model, to use with `run --head FILE`."""
    from stream_lscd.sources.lexicons.word_lists import read_targets
    from stream_lscd.training.sense_head import train_head

    options = {name: value for name, value in (("model", model), ("layers", layers)) if value}
    excluded_words = [word for word_list in exclusion_lists or [] for word in read_targets(word_list)]
    with display_progress() as on_progress:
        examples = train_head(
            output_path, options, usage_paths or [], wordnet_directory, semcor_path, excluded_words, device, on_progress
        )
    word_count = len({example.word for example in examples})
    print(f"Wrote {output_path}, from {len(examples):,} usages of {word_count:,} words.")


@app.command("sentences")
def train_sentence_encoder(
    output_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", description="A new directory to write to.")
    ],
    method: Annotated[str, Option(description="sbert, defsent, s+d, d+s, multi, average or concat.")] = "s+d",
    nli_paths: Annotated[
        list[Path] | None,
        Option("--nli", metavar="FILE", description="Premise, hypothesis and label. May be repeated."),
    ] = None,
    wordnet_directory: WordNetOption = None,
    model: Annotated[str, Option(metavar="NAME", description="A hub name or a directory.")] = "bert-base-uncased",
    pooling: Annotated[str, Option(description="mean, cls or max.")] = "mean",
    batch_size: BatchSizeOption = 16,
    learning_rate: LearningRateOption = 1e-5,
    max_examples: Annotated[int | None, Option(ge=1, description="Per task.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Tune a sentence encoder on inference pairs, on definitions, or on both."""
    from stream_lscd.training import sentences
    from stream_lscd.training.fine_tuning import create_output_directory

    recipe = sentences.Recipe(method, model, pooling, batch_size, learning_rate, max_examples, device)
    with create_output_directory(output_directory) as directory, display_progress() as on_progress:
        sentences.train_sentences(recipe, nli_paths or [], wordnet_directory, on_progress).save_directory(directory)
    print(f"Wrote {output_directory}.")


@app.command("substitutes")
def train_substitute_model(
    example_paths: Annotated[
        list[Path], Argument(metavar="FILE...", description="Records with a marked `text` and its `substitutes`.")
    ],
    output_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", description="A new directory for the model.")
    ],
    model: Annotated[str, Option(metavar="NAME", description="A masked or a generative LM.")] = "bert-base-uncased",
    rank: Annotated[int, Option(ge=1, description="LoRA's rank.")] = 8,
    batch_size: BatchSizeOption = 16,
    learning_rate: LearningRateOption = 1e-3,
    max_examples: Annotated[int | None, Option(ge=1)] = None,
    device: DeviceOption = "auto",
) -> None:
    """Tune a language model with LoRA, to use with `substitutes --model DIR`."""
    from stream_lscd.training import substitutes

    recipe = substitutes.Recipe(model, rank, batch_size, learning_rate, max_examples, device)
    with display_progress() as on_progress:
        example_count = substitutes.train_substitutes(output_directory, example_paths, recipe, on_progress)
    print(f"Wrote {output_directory}, from {example_count:,} examples.")
