"""Runs the HTTP server until SIGINT or SIGTERM."""

import contextlib
import logging
import signal
import socket
import threading

import uvicorn

from shoal.errors import ShoalError
from shoal.settings.web import WebSettings
from shoal.web.app import create_app
from shoal.web.live import ModelProvider

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 5


def create_listener(settings: WebSettings) -> socket.socket:
    """Return a TCP socket that listens on the host and port of `settings`, or raise ShoalError."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except (OSError, TypeError) as error:  # TypeError if the host name cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise ShoalError(
            f"Cannot listen on {settings.host}:{settings.port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit TCP_NODELAY. Without it, each response body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(provider: ModelProvider, listener: socket.socket, token: str | None) -> None:
    """Serve the model of `provider` on `listener` until SIGINT or SIGTERM, and then close `provider`.

    `token` is the bearer token that API requests must send, or None to accept only loopback host names.
    """
    config = uvicorn.Config(
        create_app(provider, token),
        log_level="warning",
        access_log=False,  # URLs contain queries and document ids
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    # After shutdown, uvicorn raises the signal again. SIGTERM, like SIGINT, must then raise
    # KeyboardInterrupt, so that the store is closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(provider), contextlib.suppress(KeyboardInterrupt):
        threading.Thread(target=provider.warm_up, daemon=True).start()
        host, port = listener.getsockname()[:2]
        log.info("The page is at http://%s:%d until Ctrl-C.", f"[{host}]" if ":" in host else host, port)
        uvicorn.Server(config).run([listener])
