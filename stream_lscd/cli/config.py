"""Load option defaults from a TOML file. The command line overrides them."""

from pathlib import Path
from typing import Any

import typer

from stream_lscd.domain.errors import SettingsError

_REPEATABLE_OPTIONS = ("sources", "where")
_PATH_OPTIONS = ("sources", "state", "like", "targets", "replacements", "head", "model", "sed_model")


def load_config(context: typer.Context, path: Path | None) -> Path | None:
    """The callback of --config: fill `context.default_map` from the file at `path`."""
    if path is None:
        return None
    import tomllib
    from difflib import get_close_matches

    from stream_lscd.sources.text import read_text

    try:
        config = tomllib.loads(read_text(path).removeprefix("\ufeff"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read --config {path}: {error}") from None
    parameter_names = {
        _normalize_key(parameter.opts[0].removeprefix("--")): parameter.name
        for parameter in context.command.params
        if parameter.name and "--config" not in parameter.opts
    }
    context.default_map = {}
    for key, value in config.items():
        if (option := _normalize_key(key)) not in parameter_names:
            matches = get_close_matches(option, parameter_names, 1)
            advice = f"Is it {matches[0]}?" if matches else "See `stream-lscd run --help`."
            raise SettingsError(f"--config {path} has the unknown option {key!r}. {advice}")
        context.default_map[parameter_names[option]] = _convert_value(option, value, path.parent)
    return path


def _normalize_key(key: str) -> str:
    return key.replace("-", "_").lower()


def _convert_value(option: str, value: Any, config_directory: Path) -> Any:
    """Convert a TOML `value` to command-line form, with paths resolved against `config_directory`."""

    def convert_scalar(scalar: Any) -> str:
        path = config_directory / str(scalar)
        is_path = option == "state" or (option in _PATH_OPTIONS and path.exists())
        return str(path if is_path else scalar)

    if option in _REPEATABLE_OPTIONS:
        return [convert_scalar(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(value, dict):
        return "; ".join(f"{word}: {_convert_value('', items, config_directory)}" for word, items in value.items())
    if isinstance(value, list):
        return (";" if option == "targets" else ",").join(map(str, value))
    return value if isinstance(value, bool) else convert_scalar(value)
