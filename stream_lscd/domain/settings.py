"""Settings, which affect results and are fixed per store, and options, which may change between runs."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from stream_lscd.domain.calendar import Calendar, PeriodRange
from stream_lscd.domain.errors import SettingsError
from stream_lscd.domain.periods import parse_duration
from stream_lscd.domain.usage import get_headword

STORE_FILE_NAME = "store.db"
ENGLISH_MODEL = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
ENGLISH_MASKED_LM, MULTILINGUAL_MASKED_LM = "bert-base-uncased", "google-bert/bert-base-multilingual-cased"
# The default encoders have no masked-LM weights, so SED and substitutes use these models.
MASKED_LM_BY_MODEL = {ENGLISH_MODEL: ENGLISH_MASKED_LM, MULTILINGUAL_MODEL: MULTILINGUAL_MASKED_LM}
DEFAULT_SED_USAGES = 24
PRESETS: dict[str, dict[str, Any]] = {
    # Periti, Ferrara, Montanelli and Ruskov (2022).
    "widid": {
        "layers": (-4, -3, -2, -1),
        "window": None,
        "precision": "fp32",
        "head": "none",
        "max_usages": None,
        "preference": "median",
        "max_idle": None,
    }
}
_CHOICES = {
    "preset": (None, *PRESETS),
    "precision": ("auto", "int8", "fp16", "fp32"),
    "sed": ("fast", "exact", "off"),
    "preference": ("fixed", "median"),
}
_INTEGER_SETTINGS = ("window", "max_usages", "min_usages", "max_idle", "sed_usages", "sed_top")
_CONFLICT_HINTS = {
    "targets": "change the words with `stream-lscd word`",
    "language": "use a new --state",
    "old_spellings": "use a new --state",
}
# The option value that stands for None.
_NONE_KEYWORDS = {"window": "sentence", "max_usages": "all", "max_idle": "never", "sed_usages": "auto"}


@dataclass(frozen=True)
class Settings:
    """docs/commands.md describes each setting under its option's name."""

    # Do not rename or reorder: the fields are stored as JSON.
    targets: dict[str, list[str]] = field(default_factory=dict)
    language: str = "en"
    old_spellings: bool = False
    period: str = "month"
    preset: str | None = None
    model: str = ENGLISH_MODEL
    head: str = "auto"
    layers: tuple[int, ...] = ()
    window: int | None = 16
    precision: str = "auto"
    max_usages: int | None = 500
    min_usages: int = 10
    baseline: str | None = None
    alpha: float = 0.05
    min_change: float = 0.04
    preference: str = "fixed"
    damping: float = 0.7
    max_idle: int | None = 3
    trim: float = 0.0
    sed: str = "fast"
    sed_usages: int | None = DEFAULT_SED_USAGES
    sed_top: int = 5
    replacements: dict[str, list[str]] = field(default_factory=dict)
    sed_model: str | None = None

    def __post_init__(self) -> None:
        is_labelled = Calendar(self.period).is_labelled
        if self.baseline is not None:
            PeriodRange(self.baseline, is_labelled)
        for name, choices in _CHOICES.items():
            self._validate_field(name, getattr(self, name) in choices, "one of " + ", ".join(filter(None, choices)))
        for name in _INTEGER_SETTINGS:
            value = getattr(self, name)
            is_valid = name in _NONE_KEYWORDS if value is None else isinstance(value, int) and value >= 1
            alternative = f", or {_NONE_KEYWORDS[name]}" if name in _NONE_KEYWORDS else ""
            self._validate_field(name, is_valid, "a positive integer" + alternative)
        if self.max_usages:
            allowed = f"at least --min-usages, {self.min_usages}"
            self._validate_field("max_usages", self.max_usages >= self.min_usages, allowed)
        if self.targets and self.replacements and not any(map(self.get_replacements, self.targets)):
            raise SettingsError("--replacements has no list for any word in --targets. Check the spelling.")
        self._validate_field("alpha", 0 < self.alpha < 1, "above 0 and below 1")
        self._validate_field("min_change", 0 <= self.min_change < 1, "at least 0 and below 1")
        self._validate_field("damping", 0.5 <= self.damping < 1, "at least 0.5 and below 1")
        self._validate_field("trim", 0 <= self.trim < 1, "a fraction, at least 0 and below 1")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        """Create settings from `options`, which override the preset, which overrides the defaults."""
        preset = PRESETS.get(options.get("preset", ""), {})
        model = ENGLISH_MODEL if options.get("language", "en") == "en" else MULTILINGUAL_MODEL
        # The WiDiD paper uses BERT.
        defaults: dict[str, Any] = {"model": MASKED_LM_BY_MODEL[model] if options.get("preset") == "widid" else model}
        if options.get("period") in ("day", "week"):
            # Short periods have small samples, all of whose usages a fixed count would measure.
            defaults["sed_usages"] = None
        return cls(**defaults | preset | _normalize_options(options))

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise `SettingsError` if any of `options` differs from these settings."""
        for name, requested in _normalize_options(options).items():
            stored = getattr(self, name)
            if requested != stored:
                hint = _CONFLICT_HINTS.get(name, "create a new store from this one with `stream-lscd rebuild`")
                raise SettingsError(
                    f"This store was built with {format_option_name(name)} {_format_value(name, stored)}, "
                    f"not {_format_value(name, requested)}. Omit the option, or {hint}."
                )

    def get_masked_lm(self) -> str | None:
        """Return the model for SED and substitutes, or None if that is the encoder."""
        return self.sed_model or MASKED_LM_BY_MODEL.get(self.model)

    def get_replacements(self, word: str) -> list[str]:
        return self.replacements.get(word) or self.replacements.get(get_headword(word), [])

    def get_sample_size(self, usage_count: int) -> int:
        return min(usage_count, self.max_usages or usage_count)

    def to_options(self) -> dict[str, Any]:
        """Return the settings in the form that `from_options` accepts."""
        values = asdict(self)
        if self.sed_model is None:
            # A store that does not use this setting remains readable by releases that lack it.
            del values["sed_model"]
        return values | {name: keyword for name, keyword in _NONE_KEYWORDS.items() if values[name] is None}

    def _validate_field(self, name: str, is_valid: bool, allowed: str) -> None:
        if not is_valid:
            raise SettingsError(f"{format_option_name(name)} is {getattr(self, name)!r}; it must be {allowed}.")


@dataclass(frozen=True)
class RunOptions:
    """Per-run options. The store persists `lateness`, `keep_documents` and `keep_vectors`."""

    close: bool = False
    follow: bool = False
    lateness: str | None = None
    keep_documents: str | None = None
    keep_vectors: int | str | None = None
    feed_interval: str = "5m"
    allow_late: bool = False
    trust_dates: bool = False
    skip_unfinished: bool = False
    skip_expired: bool = False

    def __post_init__(self) -> None:
        for name in ("lateness", "keep_documents"):
            parse_duration(getattr(self, name) or "0", format_option_name(name))
        if not re.fullmatch(r"all|None|\d{1,9}", str(self.keep_vectors)):
            raise SettingsError(f"--keep-vectors is {self.keep_vectors!r}; it must be a number of periods, or all.")
        if not parse_duration(self.feed_interval, "--feed-interval"):
            raise SettingsError(f"--feed-interval is {self.feed_interval!r}; it must be above 0.")


def format_option_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _normalize_options(options: Mapping[str, Any]) -> dict[str, Any]:
    setting_names = [setting.name for setting in fields(Settings)]
    values = dict(options)
    for name, value in options.items():
        if name not in setting_names:
            raise SettingsError(f"There is no setting {name!r}. The settings are: {', '.join(setting_names)}.")
        if name in _NONE_KEYWORDS and value == _NONE_KEYWORDS[name]:
            values[name] = None
        elif name in _INTEGER_SETTINGS and isinstance(value, str) and value.isdecimal():
            values[name] = int(value)
        elif name == "layers":
            values[name] = _parse_layers(value)
        elif name == "head" and value not in ("auto", "none"):
            values[name] = os.path.abspath(value)
        elif name in ("model", "sed_model") and value is not None:
            values[name] = os.path.abspath(value) if os.path.isdir(value) else str(value)
    return values


def _parse_layers(value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(int, str(value).split(",") if isinstance(value, str | int) else value))
    except ValueError:
        raise SettingsError(f"--layers is {value!r}; it must be integers, such as 8 or 9,10,11,12.") from None


def _format_value(name: str, value: Any) -> str:
    if value is None:
        return _NONE_KEYWORDS.get(name, "unset")
    if isinstance(value, dict | tuple):
        items = [str(item) for item in value]
        return ",".join([*items[:12], "..."] if len(items) > 12 else items) or "unset"
    return str(value)
