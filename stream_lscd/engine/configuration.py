"""Resolving the options of a run: recording them in a new store, or checking them against an existing one."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.settings import MASKED_LM_BY_MODEL, PRESETS, Settings, format_option_name
from stream_lscd.domain.targets import expand_forms
from stream_lscd.models.head_files import find_head, get_head_model
from stream_lscd.models.model_files import ModelFiles, locate_model, resolve_model_settings
from stream_lscd.models.specs import EncoderSpec, ModelSpec
from stream_lscd.sources.lexicons.word_lists import read_targets, read_word_lists
from stream_lscd.storage.store import Store

_MODEL_SETTINGS = ("model", "head", "layers", "precision")


class Configuration:
    """The settings and read options that the user has specified. None means unspecified."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        values = {name: value for name, value in options.items() if value is not None}
        read_values = {field.name: values.pop(field.name) for field in fields(ReadOptions) if field.name in values}
        if "targets" in values:
            values["targets"] = read_targets(values["targets"]) if values["targets"] != {} else {}
        if "replacements" in values:
            values["replacements"] = _read_replacements(values["replacements"]) if values["replacements"] else {}
        # Constructing these validates the options before any store is created.
        read_options = ReadOptions(**read_values)
        self.standalone_options = read_options, Settings.from_options(values)  # for commands that use no store
        self._read_values = {name: getattr(read_options, name) for name in read_values}
        self._setting_values = values

    def inherit_options(self, store: Store) -> "Configuration":
        """Return a configuration that takes the unspecified options from `store`."""
        metadata, preset = store.metadata, PRESETS.get(self._setting_values.get("preset", ""), {})
        inherited = {name: value for name, value in metadata.settings_values.items() if name not in preset}
        if preset and metadata.settings_values.get("preset") is None and inherited.get("model") in MASKED_LM_BY_MODEL:
            # A preset has its own default model.
            del inherited["model"]
        return Configuration(inherited | metadata.read_option_values | self._read_values | self._setting_values)

    def resolve_encoder_spec(self) -> EncoderSpec:
        """Return the encoder that a new store with these options would use."""
        settings, model_files, head_path = _resolve_encoder(self._setting_values)
        return EncoderSpec(
            ModelSpec.from_settings(model_files, settings), head_path.read_bytes() if head_path else None
        )

    def resolve_read_options(self, store: Store) -> ReadOptions:
        """Return the read options of `store`, overridden by the specified ones."""
        stored_options = store.metadata.get_read_options()
        read_options = replace(stored_options, **self._read_values)
        if store.metadata.read_option_values:
            for name in ReadOptions.IMMUTABLE_FIELDS:
                if getattr(read_options, name) != getattr(stored_options, name):
                    raise SettingsError(
                        f"This store was built with another {format_option_name(name)}, or none. "
                        "Omit the option, or use a new --state."
                    )
        return read_options

    def resolve_settings(self, store: Store, origin: Store | None = None) -> Settings:
        """Return the settings of `store`, recording them if it is new. It may reuse the model of `origin`."""
        metadata, specified = store.metadata, dict(self._setting_values)
        if not metadata.has_settings():
            settings = _record_settings(store, specified, origin)
            metadata.store_id = secrets.token_hex(8)
            metadata.forms = expand_forms(settings.targets, settings.language, settings.old_spellings)
            metadata.read_option_values = asdict(self.resolve_read_options(store))
            store.words.add_words(metadata.forms)
            return settings
        stored_values = metadata.settings_values
        if metadata.model.get("has_failed"):
            # The model has produced no vectors, so it can still be replaced.
            stored_values |= {name: specified[name] for name in (*_MODEL_SETTINGS, "sed_model") if name in specified}
            _record_settings(store, stored_values)
        if specified.get("targets") in metadata.former_targets:
            # The command that created the store remains valid after `stream-lscd word`.
            del specified["targets"]
        settings = Settings.from_options(stored_values)
        settings.check_options(specified)
        return settings


def can_reuse_vectors(settings: Settings, origin: Store) -> bool:
    """Return whether `settings` produce the same vectors as those of `origin`."""
    origin_settings = origin.metadata.get_settings()
    return all(getattr(settings, name) == getattr(origin_settings, name) for name in (*_MODEL_SETTINGS, "window"))


def _resolve_encoder(values: Mapping[str, Any]) -> tuple[Settings, ModelFiles, Path | None]:
    """Return the settings for the option `values`, their model's files and their head's file."""
    if "model" not in values and values.get("head", "auto") not in ("auto", "none"):
        values = {**values, "model": get_head_model(values["head"])}
    settings, model_files = resolve_model_settings(values)
    return settings, model_files, find_head(model_files, settings)


def _record_settings(store: Store, values: Mapping[str, Any], origin: Store | None = None) -> Settings:
    metadata = store.metadata
    if origin and can_reuse_vectors(settings := Settings.from_options(values), origin):
        metadata.model, metadata.grid_values = origin.metadata.model, origin.metadata.grid_values
        metadata.put_head(origin.metadata.get_head())
    else:
        settings, model_files, head_path = _resolve_encoder(values)
        head_name = head_path.name if head_path else None
        metadata.model = {"name": model_files.name, "revision": model_files.revision, "head": head_name}
        # The store has its own copy, so that its vectors remain comparable if the file changes.
        metadata.put_head(head_path.read_bytes() if head_path else None)
    model = metadata.model
    model.pop("sed_name", None)
    model.pop("sed_revision", None)
    if settings.sed != "off" and (sed_name := settings.get_masked_lm()):
        model["sed_name"], model["sed_revision"] = sed_name, locate_model(sed_name).revision
    metadata.model = model
    metadata.settings_values = settings.to_options()
    return settings


def _read_replacements(value: Any) -> dict[str, list[str]]:
    replacements = read_word_lists(value, "--replacements")
    for word, entries in replacements.items():
        if not entries:
            raise SettingsError(f"--replacements lists nothing for {word!r}. Write `word: other, other` on each line.")
    return replacements
