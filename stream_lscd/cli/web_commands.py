"""Commands that present the dashboard: serve and report."""

import sys
from pathlib import Path
from socket import socket
from typing import Annotated

from typer import Option, Typer

from stream_lscd.api.results import Results
from stream_lscd.cli.options import DEFAULT_STATE_DIRECTORY, StateOption

app = Typer()

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8750

HostOption = Annotated[str, Option(metavar="ADDRESS", description="The bind address. Any but loopback needs a token.")]
PortOption = Annotated[int, Option(metavar="N", ge=0, le=65535, description="0 takes any free port.")]
TokenOption = Annotated[
    str | None, Option(envvar="STREAM_LSCD_TOKEN", description="A secret that every request must give.")
]


@app.command("serve")
def serve_dashboard(
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    host: HostOption = DEFAULT_HOST,
    port: PortOption = DEFAULT_PORT,
    token: TokenOption = None,
) -> None:
    """Serve the dashboard and a read-only API, beside a running writer or without one."""
    from stream_lscd.web.server import run_server

    # Raises before the port is bound if there is no readable store.
    Results(state_directory).status()
    run_server(state_directory, open_dashboard_socket(host, port, token), token)


@app.command("report")
def export_report(
    output_path: Annotated[Path, Option("--output", "-o", metavar="FILE", description="The HTML file to write.")],
    state_directory: StateOption = DEFAULT_STATE_DIRECTORY,
    period: Annotated[str | None, Option(description="Rank by this period, not by each word's peak.")] = None,
    word_count: Annotated[int, Option("--top", ge=1, le=100_000, description="How many words to show.")] = 50,
) -> None:
    """Write the dashboard as one HTML file."""
    from stream_lscd.web.pages import write_report

    write_report(state_directory, output_path, period, word_count)
    print(f"Wrote {output_path}.", file=sys.stderr)


def open_dashboard_socket(host: str, port: int, token: str | None) -> socket:
    """Bind the server's socket and print its URL."""
    from stream_lscd.web.server import bind_socket, format_socket_url

    server_socket = bind_socket(host, port, token)
    print(f"The dashboard is at {format_socket_url(server_socket)}", file=sys.stderr, flush=True)
    return server_socket
