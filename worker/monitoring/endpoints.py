"""The HTTP server for /metrics, /healthz and /readyz."""

import contextlib
import logging
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import override

from prometheus_client import CollectorRegistry, MetricsHandler

from shoal.errors import ShoalError
from shoal.worker.monitoring.health import Health

logger = logging.getLogger(__name__)


class MonitoringServer(ThreadingHTTPServer):
    """Listens on `host` and `port`, and serves the metrics in `registry` and the state of `health`."""

    def __init__(self, host: str, port: int, registry: CollectorRegistry, health: Health) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.health = health
        super().__init__((host, port), MonitoringHandler.factory(registry))

    @override
    def handle_error(self, request: object, client_address: object) -> None:
        logger.debug("A request from %s failed.", client_address, exc_info=True)


class MonitoringHandler(MetricsHandler):
    server: MonitoringServer
    timeout = 10  # seconds, so that an idle client cannot occupy a thread indefinitely

    @override
    def do_GET(self) -> None:
        health = self.server.health
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthz":
                self._send_status(
                    [] if health.is_alive else ["The worker's main loop is not making progress."]
                )
            case "/readyz":
                self._send_status(health.problems)
            case _:
                self._send_status(
                    ["Not found. The paths are /metrics, /healthz and /readyz."], HTTPStatus.NOT_FOUND
                )

    def _send_status(
        self, problems: list[str], failure_status: HTTPStatus = HTTPStatus.SERVICE_UNAVAILABLE
    ) -> None:
        body = "".join(f"{line}\n" for line in problems or ["ok"]).encode(errors="replace")
        self.send_response(failure_status if problems else HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serve_endpoints(host: str, port: int, registry: CollectorRegistry, health: Health) -> Iterator[None]:
    """Serve `registry` and `health` on `host` and `port` in a background thread, until the context exits.

    Raise `ShoalError` if the address cannot be bound.
    """
    try:
        server = MonitoringServer(host, port, registry, health)
    except OSError as error:
        raise ShoalError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
            "Give each worker its own --metrics-port, and check --metrics-host."
        ) from error
    logger.info("Serving /metrics, /healthz and /readyz on %s:%d.", host, server.server_port)
    with server:
        threading.Thread(target=server.serve_forever, name="endpoints", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
