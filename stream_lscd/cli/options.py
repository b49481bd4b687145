"""Options and arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_lscd.output.formats import OutputFormat
from stream_lscd.storage import DEFAULT_STATE

DEFAULT_STATE_DIRECTORY = Path(DEFAULT_STATE)

# typer does not resolve `type` statements, so these are plain aliases.
WordArgument = Annotated[str, Argument(metavar="WORD")]
StateOption = Annotated[Path, Option("--state", metavar="DIR", description="The store's directory.")]
WordOption = Annotated[str | None, Option(description="Only this word.")]
FormatOption = Annotated[
    OutputFormat, Option("--format", description="A table shows the main fields; the others give all.")
]
ModelOption = Annotated[
    str | None, Option(metavar="NAME", description="A hub name or a directory. The default depends on --language.")
]
LayersOption = Annotated[str | None, Option(metavar="N,N", description="The layers to sum. Default: two thirds up.")]
DeviceOption = Annotated[str, Option(metavar="D", description="auto (default), cpu or cuda.", show_default=False)]
