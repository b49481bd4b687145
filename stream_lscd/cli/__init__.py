"""The command line. A command's docstring is its --help text.

Commands import slow modules inside their functions, so that --help and the queries start quickly.
"""

import gc
import os
import signal
import sys
from importlib.abc import MetaPathFinder
from typing import Annotated

import typer

from stream_lscd.cli import (
    analysis_commands,
    edit_commands,
    query_commands,
    run_commands,
    training_commands,
    web_commands,
)
from stream_lscd.domain.errors import LscdError
from stream_lscd.ingestion import GC_THRESHOLD
from stream_lscd.output.formats import format_value

app = typer.Typer(
    description="Watch a stream of dated text, and see how the meanings of words change.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(run_commands.app)
app.add_typer(query_commands.app)
app.add_typer(analysis_commands.app)
app.add_typer(web_commands.app)
app.add_typer(edit_commands.word_app, name="word")
app.add_typer(edit_commands.sense_app, name="sense")
app.add_typer(training_commands.app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("stream-lscd"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[bool, typer.Option("--version", description="Show the version.", callback=_print_version)] = False,
) -> None: ...


class _SignalInterrupt(BaseException):
    """Raised in the main thread on SIGINT or SIGTERM, so that open transactions roll back."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class _SpacyImportBlocker(MetaPathFinder):
    """lemminflect imports spaCy if it is installed, which takes seconds, for hooks that no command uses."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "spacy":
            raise ModuleNotFoundError(name)


def _raise_interrupt(signal_number: int, _frame: object) -> None:
    raise _SignalInterrupt(signal_number)


def main() -> None:
    # The output formats are UTF-8 in every locale.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[union-attr]
    gc.set_threshold(GC_THRESHOLD)
    sys.meta_path.insert(0, _SpacyImportBlocker())
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _raise_interrupt)
    try:
        app()
    except LscdError as error:
        sys.exit("Error: " + "\n".join(map(format_value, str(error).split("\n"))))
    except _SignalInterrupt as interrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr, flush=True)
        # The store is already closed, and `sys.exit` would wait for the workers' running tasks.
        os._exit(128 + interrupt.signal_number)
