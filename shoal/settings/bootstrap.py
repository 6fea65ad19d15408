"""Settings of the bootstrap job."""

from dataclasses import dataclass
from datetime import timedelta

from shoal.settings import Settings, setting


@dataclass(frozen=True)
class BootstrapSettings(Settings):
    """How a generation is built and whether it is published."""

    sample_size: int = setting(
        100_000,
        "Maximum number of documents to cluster; the rest are assigned to their nearest cluster.",
        minimum=10,
    )
    fresh: bool = setting(False, "Retire every cluster id, and carry over no label or setting.")
    force: bool = setting(
        False, "Publish a generation even if it is worse, or built from very few documents."
    )
    dry_run: bool = setting(False, "Show what would change, and publish nothing.")


@dataclass(frozen=True)
class SourceSettings(Settings):
    """The source of a bootstrap's documents if no files are given, and how often it runs."""

    from_store: bool = setting(False, "Build from the retained documents. The default with --every.")
    from_topic: bool = setting(False, "Build from the Kafka input topic.")
    window: timedelta | None = setting(
        None, "With --from-topic, how far back to read, such as 7d. The whole topic if unset."
    )
    every: timedelta | None = setting(None, "Rebuild at this interval, such as 6h, until stopped.")
