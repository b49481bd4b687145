"""Selecting a sense head for a model, without loading torch."""

import json
from pathlib import Path

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.settings import Settings
from stream_lscd.models.model_files import ModelFiles, get_default_layer

_BUNDLED_HEADS_DIRECTORY = Path(__file__).with_name("heads")


def build_head_metadata(files: ModelFiles, layers: tuple[int, ...]) -> dict[str, str]:
    """Return the metadata that identifies the hidden states that a head takes as input."""
    if layers:
        layer_count = json.loads((files.directory / "config.json").read_bytes()).get("num_hidden_layers", 0)
        layers = () if layers == (get_default_layer(layer_count),) else layers
    return {"model": files.name, "revision": files.revision, "layers": ",".join(map(str, layers))}


def find_head(files: ModelFiles, settings: Settings) -> Path | None:
    """Return the file that `settings.head` names, or for "auto" the bundled head of this model, if any."""
    if settings.head == "none":
        return None
    required = build_head_metadata(files, settings.layers)
    if settings.head == "auto":
        paths = sorted(_BUNDLED_HEADS_DIRECTORY.glob("*.safetensors"))
        return next((path for path in paths if _is_compatible(_read_metadata(path), required)), None)
    metadata = _read_metadata(Path(settings.head))
    if not _is_compatible(metadata, required):
        layers = metadata.get("layers")
        raise SettingsError(
            f"--head {settings.head} was trained for --model {metadata.get('model')} with "
            f"{'--layers ' + layers if layers else 'its default layer'}. Use those, or train another head."
        )
    return Path(settings.head)


def get_head_model(path: str | Path) -> str:
    """Return the name of the model that the head file `path` was trained for."""
    return _read_metadata(Path(path)).get("model", Settings.model)


def _is_compatible(metadata: dict[str, str], required: dict[str, str]) -> bool:
    # A hub revision also changes when only the model card does, so the name suffices.
    is_same_hub_model = metadata.get("model") == required["model"] and not Path(required["model"]).is_absolute()
    # A local directory may hold a copy of a hub model.
    has_same_weights = required["revision"] in (metadata.get("revision"), metadata.get("weights"))
    return (has_same_weights or is_same_hub_model) and metadata.get("layers") == required["layers"]


def _read_metadata(path: Path) -> dict[str, str]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise SettingsError(f"--head {path} is not auto, none, or a head's file: {error}") from error
