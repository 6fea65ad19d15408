"""The worker's liveness and readiness state."""

import logging
import time

logger = logging.getLogger(__name__)

# The main loop iterates several times per second, and each of its waits has a much shorter timeout.
LIVENESS_TIMEOUT_SECONDS = 300
LOG_REPEAT_INTERVAL_SECONDS = 300


class Health:
    """Tracks heartbeats and problems. A problem is logged when it starts, periodically, and when it ends."""

    def __init__(self) -> None:
        self._problems = {"start": "The worker has not yet joined its group and taken over its partitions."}
        self._last_log_times: dict[str, float] = {}
        self._last_heartbeat_time = time.monotonic()

    @property
    def problems(self) -> list[str]:
        """The reasons why the worker is not ready; empty if it is ready."""
        return list(self._problems.copy().values())  # copied, because HTTP threads call this

    @property
    def is_alive(self) -> bool:
        """Whether there was a heartbeat within `LIVENESS_TIMEOUT_SECONDS`."""
        return time.monotonic() - self._last_heartbeat_time < LIVENESS_TIMEOUT_SECONDS

    def record_heartbeat(self) -> None:
        """Record that the main loop made progress."""
        self._last_heartbeat_time = time.monotonic()

    def report_problem(self, key: str, message: str) -> None:
        """Set the problem `key` to `message`, and log it unless that key was logged recently."""
        self._problems[key] = message
        if (
            key not in self._last_log_times
            or time.monotonic() - self._last_log_times[key] > LOG_REPEAT_INTERVAL_SECONDS
        ):
            self._last_log_times[key] = time.monotonic()
            logger.warning("%s", message)

    def clear_problem(self, key: str, message: str | None = None) -> None:
        """Remove the problem `key`. If it had been logged, log `message`, if given."""
        self._problems.pop(key, None)
        if self._last_log_times.pop(key, None) is not None and message:
            logger.info("%s", message)
