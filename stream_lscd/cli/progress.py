"""Report progress and log messages on stderr."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from stream_lscd.domain.periods import format_timestamp, get_current_seconds
from stream_lscd.domain.progress import Progress, ProgressListener
from stream_lscd.output.formats import format_value

_MIN_LOG_INTERVAL_SECONDS, _MAX_LOG_INTERVAL_SECONDS = 10, 600


@contextmanager
def display_progress(redirect_stdout: bool = False) -> Iterator[ProgressListener]:
    """Yield a listener that draws a bar if stderr is a terminal, and otherwise logs lines.

    `redirect_stdout` prints terminal output above the bar, so that the two do not overwrite each other.
    """
    import rich.console
    import rich.progress

    logging.getLogger("stream_lscd").handlers = [_StderrHandler()]
    console = rich.console.Console(stderr=True, soft_wrap=True)
    if not console.is_terminal:
        yield _ProgressLogger().log_progress
        return
    with rich.progress.Progress(
        rich.progress.BarColumn(24),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=redirect_stdout and sys.stdout.isatty(),
    ) as bar:
        task_id = bar.add_task("Starting", total=1)
        yield lambda progress: bar.update(
            task_id, description=_format_progress(progress), completed=progress.fraction or 0
        )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The progress bar replaces sys.stderr, so it is looked up on every call.
        print(format_timestamp(get_current_seconds()), format_value(record.getMessage()), file=sys.stderr)


class _ProgressLogger:
    """Logs changes of progress at an interval that grows by a tenth of the elapsed time."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._next_log_time = self._start_time + _MIN_LOG_INTERVAL_SECONDS / 2
        self._last_progress: Progress | None = None

    def log_progress(self, progress: Progress) -> None:
        if time.monotonic() > self._next_log_time and progress != self._last_progress:
            print(_format_progress(progress), file=sys.stderr)
            interval = _MIN_LOG_INTERVAL_SECONDS + (self._next_log_time - self._start_time) / 10
            self._next_log_time = time.monotonic() + min(interval, _MAX_LOG_INTERVAL_SECONDS)
            self._last_progress = progress


def _format_progress(progress: Progress) -> str:
    parts = [format_value(progress.stage)]
    if progress.fraction is not None:
        parts.append(f"{progress.fraction:.0%}")
    if progress.seconds_left is not None:
        parts.append(f"about {timedelta(seconds=round(progress.seconds_left))} left")
    return ", ".join(parts)
