"""Run the command line and the HTTP server in child processes."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

MARKUP_WORD = '=<img src=x onerror="document.title=1">/&#'
MARKUP_TEXT = "<img src=x onerror=alert(1)></svg> \x1b\x00\u202e &amp;"

# The command line in a new interpreter, for tests of start-up, imports and signals.
CLI_COMMAND = [sys.executable, "-m", "stream_lscd"]

FORK_CONTEXT = multiprocessing.get_context("forkserver")
# These imports take seconds, so the fork server runs them once per test process.
PRELOADED_MODULES = [
    "__main__",
    "lemminflect",
    "pytest",
    "serving",
    "stream_lscd.api.tracker",
    "stream_lscd.cli",
    "stream_lscd.engine.period_processor",
    "stream_lscd.models.model_set",
    "scipy.stats",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
]


def run_cli(*arguments, stdin=None):
    """Run the command line in a forked process with the caller's working directory and environment.

    `stdin` is text to send through a pipe. Returns a `subprocess.CompletedProcess` with text output.
    """
    FORK_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
    argv = ["stream-lscd", *map(str, arguments)]
    stdin_reader, stdin_writer = FORK_CONTEXT.Pipe(duplex=False)
    with TemporaryDirectory() as output_directory:
        output_paths = [Path(output_directory, name) for name in ("stdout", "stderr")]
        process = FORK_CONTEXT.Process(target=_run_main, args=(argv, dict(os.environ), stdin_reader, *output_paths))
        with stdin_reader:
            process.start()
        try:
            with (
                suppress(BrokenPipeError),
                stdin_writer,
                open(stdin_writer.fileno(), "w", encoding="utf-8", closefd=False) as pipe,
            ):
                pipe.write(stdin or "")
            process.join()
        finally:
            process.kill()
        stdout, stderr = (path.read_text("utf-8") for path in output_paths)
    return subprocess.CompletedProcess(argv, process.exitcode, stdout, stderr)


def _run_main(argv, environment, stdin_reader, stdout_path, stderr_path):
    from stream_lscd.cli import main

    sys.argv = argv
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(stdin_reader.fileno(), 0)
    os.dup2(os.open(stdout_path, os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_CREAT), 2)
    # multiprocessing has replaced sys.stdin with the null device.
    with open(0, encoding="utf-8", closefd=False) as sys.stdin:
        main()


class ServerClient:
    """Sends GET requests to the server that runs in `process`."""

    def __init__(self, url, session, process):
        self.url, self.session, self.process = url, session, process

    def __call__(self, path, headers=None, **parameters):
        return self.session.get(self.url + path, params=parameters, headers=headers, timeout=30)


@contextmanager
def start_server(*arguments):
    """Run a command that serves on a free port, in a new interpreter, and yield a `ServerClient`."""
    command = [*CLI_COMMAND, *map(str, arguments), "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process,
        requests.Session() as session,
    ):
        session.trust_env = False
        try:
            first_line = process.stderr.readline()
            assert first_line.startswith("The dashboard is at http://127.0.0.1:"), first_line
            yield ServerClient(first_line.split()[-1], session, process)
        finally:
            process.terminate()


def serve_store(state_directory, *options):
    return start_server("serve", "--state", state_directory, *options)
