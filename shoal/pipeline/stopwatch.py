"""Measures the time spent in each stage of processing."""

import time
from collections import defaultdict


class Stopwatch:
    """Accumulates elapsed time in `seconds`, by stage label."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.start()

    def start(self) -> None:
        """Start a new lap, and discard the time since the previous one."""
        self._lap_start_time = time.perf_counter()

    def record_lap(self, stage: str) -> None:
        """Add the time since the last start or lap to `stage`, and start a new lap."""
        now = time.perf_counter()
        self.seconds[stage] += now - self._lap_start_time
        self._lap_start_time = now
