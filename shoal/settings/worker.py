"""Settings of the worker."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from shoal.settings import Settings, setting


@dataclass(frozen=True)
class WorkerSettings(Settings):
    """How a worker consumes the input topic, and where it serves metrics."""

    cold_start: bool = setting(
        False, "With no model in the store, start from no clusters instead of waiting."
    )
    delivery: Literal["exactly-once", "at-least-once"] = setting(
        "exactly-once", "at-least-once suits brokers without transactions; a crash may then repeat records."
    )
    batch_size: int = setting(2000, "Maximum number of records in one commit.", minimum=1, maximum=2000)
    session_timeout: timedelta = setting(
        timedelta(seconds=10),
        "Time without a heartbeat after which other workers take over a worker's partitions and maintenance.",
    )
    dead_letter_share: float = setting(
        0.9,
        "A partition is held if more than this fraction of 100 consecutive records is bad. 1 disables it.",
        minimum=0,
        maximum=1,
    )
    metrics_host: str = setting("127.0.0.1", "Address of /metrics, /healthz and /readyz; 0.0.0.0 for all.")
    metrics_port: int = setting(
        9464,
        "Port of these endpoints; 0 selects a free port. Workers on one host need different ports.",
        minimum=0,
        maximum=65_535,
    )
