"""`stream-lscd train head`: select and embed labelled usages, fit a sense head, and write its file."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import torch

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.progress import ProgressListener
from stream_lscd.models.head import ContextHead
from stream_lscd.models.head_files import build_head_metadata
from stream_lscd.models.loading import Transformer, load_transformer
from stream_lscd.models.model_files import compute_weights_digest, resolve_model_settings
from stream_lscd.models.specs import ModelSpec
from stream_lscd.sources.lexicons.wordnet import WordNet
from stream_lscd.training import corpora
from stream_lscd.training.corpora import LabelledUsage
from stream_lscd.training.head_fitting import fit_head
from stream_lscd.training.head_inputs import compute_head_inputs
from stream_lscd.training.selection import select_examples

# As fractions of the model's depth. Middle layers encode the word's sense in long prose, and upper ones in short text.
_TARGET_DEPTHS = (5 / 12, 8 / 12, 11 / 12)


def train_head(
    output_path: Path,
    model_options: dict[str, str],
    usage_paths: Sequence[Path] = (),
    wordnet_directory: Path | None = None,
    semcor_path: Path | None = None,
    excluded_words: Collection[str] = (),
    device: str = "auto",
    listener: ProgressListener | None = None,
) -> list[LabelledUsage]:
    """Train on all given sources except `excluded_words`, and return the training examples."""
    if semcor_path and not wordnet_directory:
        raise SettingsError("--semcor needs --wordnet, which defines its sense keys.")
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise SettingsError(f"--output {output_path} must be a file in an existing directory.")
    sources: list[Iterable[LabelledUsage]] = []
    if wordnet_directory:
        wordnet = WordNet(wordnet_directory)
        sources.append(corpora.read_wordnet_usages(wordnet))
        if semcor_path:
            sources.append(corpora.read_semcor_usages(semcor_path, wordnet))
    examples = select_examples([*sources, *map(corpora.read_labelled_usages, usage_paths)], excluded_words)

    settings, files = resolve_model_settings(model_options)
    transformer = load_transformer(ModelSpec.from_settings(files, settings), device)
    layers = _select_layers(transformer)
    states = compute_head_inputs(transformer, [example.usage for example in examples], *layers, listener)
    torch.manual_seed(0)
    head = ContextHead(states[0].numel(), *layers).to(states.device)
    fit_head(head, states, examples, listener)
    metadata = build_head_metadata(files, settings.layers)
    metadata["weights"] = compute_weights_digest(files.directory)
    if wordnet_directory:
        metadata["credit"] = corpora.WORDNET_CREDIT
    output_path.write_bytes(head.to_bytes(metadata))
    return examples


def _select_layers(transformer: Transformer) -> tuple[list[int], list[int]]:
    """Return the layers of the target's states, which --layers may set, and the layer of the window's mean."""
    default_layers = {max(1, round(depth * transformer.layer_count)) for depth in _TARGET_DEPTHS}
    target_layers = sorted(transformer.layers if transformer.spec.layers else default_layers)
    # The last layer is computed for the target alone, unless the mean needs it.
    return target_layers, [max(1, target_layers[-1] - 1)]
