"""Run the HTTP server, in this process or in a child of the writer."""

import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from stream_lscd.domain.errors import SettingsError

_MIN_TOKEN_LENGTH = 16
_logger = logging.getLogger(__name__)


def bind_socket(host: str, port: int, token: str | None) -> socket.socket:
    """Return a listening socket. A `host` other than loopback requires a `token`."""
    advice = f"Set STREAM_LSCD_TOKEN or --token to at least {_MIN_TOKEN_LENGTH} characters."
    if token and len(token) < _MIN_TOKEN_LENGTH:
        raise SettingsError(f"The token is too short ({len(token)} characters). {advice}")
    try:
        # `min` prefers IPv4, which more clients try for localhost.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise SettingsError(f"--host {host} is not a loopback address, so it requires a token. {advice}")
        server_socket = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"Cannot listen on {host}, port {port}: {error}. Set --host or --port.") from None
    # Headers and body are separate writes, so Nagle's algorithm would delay each response by 40 ms.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket


def format_socket_url(server_socket: socket.socket) -> str:
    host, port = server_socket.getsockname()[:2]
    return f"http://[{host}]:{port}/" if server_socket.family == socket.AF_INET6 else f"http://{host}:{port}/"


def run_server(state_directory: Path, server_socket: socket.socket, token: str | None) -> None:
    import uvicorn

    from stream_lscd.web.app import create_app

    app = create_app(state_directory, token)
    config = uvicorn.Config(app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([server_socket])


@contextmanager
def serve_in_subprocess(state_directory: Path, server_socket: socket.socket, token: str | None) -> Iterator[Thread]:
    """Serve from a child process, which the writer cannot block. Yields the thread that restarts it."""
    stop_event = Event()

    def supervise_server() -> None:
        while not stop_event.is_set():
            process = multiprocessing.get_context("spawn").Process(
                target=_run_child_server, args=(state_directory, server_socket, token)
            )
            process.start()
            while not stop_event.wait(1) and process.is_alive():
                pass
            if not stop_event.is_set():
                _logger.warning("The server process exited with status %s. Restarting it.", process.exitcode)
            process.kill()
            process.join()

    supervisor = Thread(target=supervise_server, daemon=True)
    supervisor.start()
    try:
        yield supervisor
    finally:
        stop_event.set()
        supervisor.join()
        server_socket.close()


def _run_child_server(state_directory: Path, server_socket: socket.socket, token: str | None) -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    # Ctrl-C signals the whole process group, and only the writer handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()
    run_server(state_directory, server_socket, token)
