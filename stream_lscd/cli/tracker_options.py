"""Options that commands forward to `Tracker` as keyword arguments of the same name."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_lscd.cli.options import DEFAULT_STATE_DIRECTORY, DeviceOption, LayersOption, ModelOption

if TYPE_CHECKING:
    from stream_lscd.api.tracker import Tracker

type CommandFunction = Callable[..., None]


def create_tracker(state_directory: Path = DEFAULT_STATE_DIRECTORY, **options: Any) -> "Tracker":
    """Create a `Tracker` from command options, deferring the slow import of the engine until now."""
    from stream_lscd.api.tracker import Tracker

    return Tracker(state_directory, **options)


def add_options(*options: Parameter) -> Callable[[CommandFunction], CommandFunction]:
    """Append `options` to a command's signature. It receives their values in `**options`."""

    def extend_signature(command: CommandFunction) -> CommandFunction:
        parameters = [value for name, value in signature(command).parameters.items() if name != "options"]
        command.__signature__ = Signature([*parameters, *options])  # type: ignore[attr-defined]
        return command

    return extend_signature


def _declare_parameter(name: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _declare_option(name: str, metavar: str, description: str, value_type: Any = str, default: Any = None) -> Parameter:
    """`description` must state the default, which typer does not append."""
    option = Option(metavar=metavar, description=description, show_default=False)
    return _declare_parameter(name, Annotated[value_type | None, option], default)


def _declare_flag(name: str, description: str, default: bool | None = False) -> Parameter:
    # Without an explicit name, typer would add a --no- form.
    return _declare_parameter(
        name, Annotated[bool | None, Option("--" + name.replace("_", "-"), description=description)], default
    )


LANGUAGE = _declare_option("language", "CODE", "For inflections and sentences. Default en.")
COARSE_DATES = _declare_option("coarse_dates", "reject|middle", "For a date that spans periods. Default reject.")
STORE_OPTIONS = (
    LANGUAGE,
    _declare_flag("old_spellings", "Also find spellings such as loue and banke.", default=None),
    COARSE_DATES,
    _declare_option("keep_fields", "F,F", "Fields to keep with each usage."),
    _declare_option("like", "DIR", "Take the settings from another store.", Path),
)
# The keyword arguments of `Tracker.run`. All the other options belong to the constructor.
RUN_OPTIONS = (
    _declare_option("lateness", "SPAN", "Keep a period open this long after its end. Default 0, or 1d if live."),
    _declare_option("keep_documents", "SPAN", "Keep live records this long. Default 90d."),
    _declare_option("feed_interval", "SPAN", "Poll a feed this often. Default 5m.", default="5m"),
    _declare_option("keep_vectors", "N|all", "Keep the vectors of N periods. Default all."),
    _declare_flag("allow_late", "Continue even if over 1% of records are late."),
    _declare_flag("trust_dates", "Hold no past date as an outlier."),
    _declare_flag("skip_unfinished", "Drop what a stopped run left unread."),
    _declare_flag("skip_expired", "Continue past records that a queue dropped unread."),
)
READ_OPTIONS = (
    _declare_option("time_field", "F", "The field with the date, if not a usual one."),
    _declare_option("text_field", "F,F", "The fields with the text, such as headline.main,body."),
    _declare_option("date_order", "dmy|mdy|ymd", "For dates such as 04/03/2020, if the file is ambiguous."),
    _declare_option("encoding", "NAME", "The files' encoding, if detection fails."),
    _declare_option("markup", "strip|keep", "For HTML in the text. Default strip."),
    _declare_option("where", "F=a|b", "Only records with this value, or without (F!=a). May be repeated.", list[str]),
)
WORKER_OPTIONS = (
    _declare_parameter("device", DeviceOption, "auto"),
    _declare_option("ray", "ADDRESS", "Work on this running Ray cluster: HOST:PORT, or auto."),
    _declare_option("ray_workers", "N", "Default: one for each of the cluster's GPUs, or cores.", int),
)
SCORING_OPTIONS = (
    _declare_parameter("model", ModelOption),
    _declare_option("head", "FILE|none", "A sense head. Default: the bundled one, if the model has one."),
    _declare_option("preset", "widid", "The 2022 WiDiD paper's settings."),
    _declare_option("max_usages", "N|all", "Sampled per word and period. Default 500."),
    _declare_option("min_usages", "N", "Fewer are pooled with later periods. Default 10.", int),
    _declare_option("baseline", "FROM..TO", "Periods to measure drift from. Default: the first."),
    _declare_option("alpha", "P", "The probability of a false alert in a period. Default 0.05.", float),
    _declare_option("min_change", "X", "The minimum change for an alert. Default 0.04.", float),
    _declare_parameter("layers", LayersOption),
    _declare_option("window", "N|sentence", "Tokens each side of the target. Default 16."),
    _declare_option("precision", "P", "auto (default), int8, fp16 or fp32."),
    *WORKER_OPTIONS,
    _declare_option("preference", "fixed|median", "APP's preference. Default fixed."),
    _declare_option("damping", "X", "APP's damping. Default 0.7.", float),
    _declare_option("max_idle", "N|never", "Idle periods before pruning. Default 3."),
    _declare_option("trim", "SHARE", "Drop new clusters up to this share. Default 0.", float),
    _declare_option("sed", "MODE", "fast (default), exact or off."),
    _declare_option("sed_model", "NAME", "The masked LM for SED. Default BERT with a default --model, else --model."),
    _declare_option("sed_usages", "N|auto", "Usages per period for SED. Default 24; auto by day or week."),
    _declare_option("sed_top", "K", "SED averages the K largest shifts. Default 5.", int),
    _declare_option("replacements", "FILE", "Lines of `word: other, other`, for SED."),
)
