"""The worker's main loop. It retries through broker, store and decoder outages until it is stopped."""

import contextlib
import gc
import logging
import math
import secrets
import signal
import sys
import time
from collections.abc import Iterator

from shoal.documents.messages import DecoderUnavailable, MessageDecoder
from shoal.errors import ShoalError
from shoal.kafka.errors import BrokerUnavailable
from shoal.pipeline.pipeline import Pipeline
from shoal.store.base import Store, StoreUnavailable
from shoal.store.factory import open_store
from shoal.worker.configuration import Configuration
from shoal.worker.kafka_clients import TopicRecreated, open_kafka_clients
from shoal.worker.monitoring.endpoints import serve_endpoints
from shoal.worker.monitoring.health import Health
from shoal.worker.monitoring.metrics import Metrics
from shoal.worker.session import ConsumerSession

logger = logging.getLogger(__name__)

SERVICE_BY_ERROR = {BrokerUnavailable: "broker", StoreUnavailable: "store", DecoderUnavailable: "decoder"}
RETRIABLE_ERRORS = tuple(SERVICE_BY_ERROR)
RETRY_BACKOFF_SECONDS = 0.5
# A service is recovered after this long without a failure, so that an intermittent outage is logged once.
RECOVERY_PERIOD_SECONDS = 2
# Recreating the clients rebalances the group, so their own retries get this long to succeed first.
RECONNECT_TIMEOUT_SECONDS = 20
# Each round trip of a transaction waits this long for the GIL while the next batch is being assigned.
GIL_SWITCH_INTERVAL_SECONDS = 0.001


class Worker:
    """Runs consecutive consumer sessions with `configuration`, and serves the metrics and probes."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._decoder = MessageDecoder(configuration.reading)
        self._health = Health()
        self._metrics = Metrics(self._health)
        self._process_id = secrets.token_hex(6)
        self._is_stopping = False
        self._first_failure_times: dict[str, float] = {}
        self._last_failure_times: dict[str, float] = {}
        self._has_seen_input = False

    def stop(self) -> None:
        """Make `run` return after the current batch is committed."""
        self._is_stopping = True

    def run(self) -> None:
        """Consume the input topic until `stop` is called or a non-retriable error is raised."""
        settings = self._configuration.worker
        with serve_endpoints(
            settings.metrics_host, settings.metrics_port, self._metrics.registry, self._health
        ):
            while not self._is_stopping:
                with self._suppress_retriable_errors(), open_store(self._configuration.store) as store:
                    self._run_sessions(store)
        logger.info("Stopped.")

    def _run_sessions(self, store: Store) -> None:
        configuration = self._configuration
        pipeline = Pipeline(
            store,
            configuration.stream,
            configuration.updates,
            configuration.retention,
            configuration.worker.session_timeout.total_seconds(),
        )
        try:
            while not self._is_stopping:
                with self._suppress_retriable_errors(), contextlib.suppress(TopicRecreated):
                    self._run_session(pipeline)
        finally:
            pipeline.lease.release()

    def _run_session(self, pipeline: Pipeline) -> None:
        """Open the Kafka clients and consume, until the worker stops or the clients must be recreated."""
        # Create the input topic only at startup. If it is deleted later, its owner may be recreating it.
        with open_kafka_clients(self._configuration, self._process_id, not self._has_seen_input) as clients:
            self._has_seen_input = True
            opened_at = time.monotonic()
            session = ConsumerSession(
                self._configuration, clients, pipeline, self._decoder, self._metrics, self._health
            )
            while not self._is_stopping:
                with self._suppress_retriable_errors():
                    session.run_iteration()
                    self._record_success()
                outage_start = max(opened_at, self._first_failure_times.get("broker", math.inf))
                if self._last_failure_times.get("broker", 0) - outage_start > RECONNECT_TIMEOUT_SECONDS:
                    return
            session.finish_pending_work()

    @contextlib.contextmanager
    def _suppress_retriable_errors(self) -> Iterator[None]:
        """Record a retriable error and back off, so that the enclosing loop retries."""
        self._health.record_heartbeat()
        try:
            yield
        except RETRIABLE_ERRORS as error:
            self._record_failure(error)
            time.sleep(RETRY_BACKOFF_SECONDS)

    def _record_failure(self, error: ShoalError) -> None:
        service = next(name for error_type, name in SERVICE_BY_ERROR.items() if isinstance(error, error_type))
        self._last_failure_times[service] = time.monotonic()
        self._first_failure_times.setdefault(service, time.monotonic())
        self._metrics.failures.labels(service).inc()
        next_action = "The next worker resumes from the last commit." if self._is_stopping else "Retrying."
        self._health.report_problem(service, f"{error} {next_action}")

    def _record_success(self) -> None:
        for service in list(self._first_failure_times):
            if time.monotonic() - self._last_failure_times[service] > RECOVERY_PERIOD_SECONDS:
                del self._first_failure_times[service]
                self._health.clear_problem(service, f"The {service} is available again.")


def run_until_signalled(configuration: Configuration) -> None:
    """Run a worker with `configuration` until the process receives SIGTERM or SIGINT.

    The first signal stops the worker gracefully. A second terminates it immediately, also without data loss.
    """
    worker = Worker(configuration)
    gc.freeze()  # otherwise each full collection stalls the stream to traverse numba's many objects
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    signals = (signal.SIGTERM, signal.SIGINT)

    def handle_signal(*_: object) -> None:
        for signal_number in signals:
            signal.signal(signal_number, signal.SIG_DFL)
        worker.stop()

    for signal_number in signals:
        signal.signal(signal_number, handle_signal)
    worker.run()
