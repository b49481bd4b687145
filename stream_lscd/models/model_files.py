"""Locating a model's files and revision, without loading torch."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from stream_lscd.domain.errors import ModelError
from stream_lscd.domain.settings import Settings

TARGET_MARKS = ("<t>", "</t>")
_CONFIG_PATTERNS = ["*.json", "*.txt", "*.model"]
# In order of preference. transformers reads the second format with torch's weights-only loader.
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


class ModelFiles(NamedTuple):
    name: str
    directory: Path
    revision: str  # the hub commit, or the digest of a local directory's weights

    def has_target_marks(self) -> bool:
        """Return whether the tokenizer has `TARGET_MARKS`, as sequence-pooled models such as XL-LEXEME do."""
        names = ("added_tokens.json", "tokenizer_config.json", "tokenizer.json")
        paths = [self.directory / name for name in names]
        return any(f'"{TARGET_MARKS[1]}"'.encode() in path.read_bytes() for path in paths if path.is_file())


def resolve_model_settings(options: Mapping[str, Any]) -> tuple[Settings, ModelFiles]:
    """Return the settings for `options` with their model's defaults applied, and that model's files."""
    settings = Settings.from_options(options)
    files = locate_model(settings.model)
    if files.has_target_marks():
        # Such a model was trained on whole sentences, pooled at the last layer.
        settings = Settings.from_options({"window": "sentence", "layers": -1, **options})
    return settings, files


def get_default_layer(layer_count: int) -> int:
    """At two thirds of the depth, hidden states separate senses about as well as at the last layer."""
    return max(1, round(layer_count * 2 / 3))


def locate_model(name: str, revision: str | None = None) -> ModelFiles:
    """Return the files of an absolute directory or of a hub model, which is downloaded unless cached."""
    directory = Path(name)
    if not directory.is_absolute():
        directory = _find_cached_snapshot(name, revision) or _download_snapshot(name, revision)
        return ModelFiles(name, directory, directory.name)
    if not directory.is_dir():
        raise ModelError(f"The model directory {name} is missing. Restore it, or set another --model.")
    if not _list_weight_files(directory):
        raise ModelError(f"The directory {name} holds no model weights ({' or '.join(_WEIGHT_PATTERNS)}).")
    digest = compute_weights_digest(directory)
    if revision not in (None, digest):
        raise ModelError(
            f"The model in {name} has changed since this store was built. Restore it, or use a new --state."
        )
    return ModelFiles(name, directory, digest)


def compute_weights_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in _list_weight_files(directory):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _list_weight_files(directory: Path) -> list[Path]:
    return next(filter(None, (sorted(directory.glob(pattern)) for pattern in _WEIGHT_PATTERNS)), [])


def _find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config_path = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return None
    directory = Path(config_path).parent if isinstance(config_path, str) else None
    return directory if directory and _list_weight_files(directory) else None


def _download_snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        # Weights are downloaded last, so their presence marks a complete snapshot.
        directory = Path(snapshot_download(name, revision=revision, allow_patterns=_CONFIG_PATTERNS))
        for pattern in _WEIGHT_PATTERNS:
            snapshot_download(name, revision=revision, allow_patterns=[pattern])
            if _list_weight_files(directory):
                return directory
    except Exception as error:  # The hub client's errors have no narrower common base.
        cause = str(error).strip().splitlines()[0]
        raise ModelError(
            f"The model {name} is not a directory, and could not be fetched from Hugging Face: {cause}"
        ) from error
    raise ModelError(f"The model {name} has no PyTorch weights on Hugging Face.")
