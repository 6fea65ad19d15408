"""Settings of the clustering algorithms."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from shoal.errors import ShoalError
from shoal.settings import Settings, setting

Granularity = Literal["broad", "auto", "fine", "story"]


@dataclass(frozen=True)
class ClusteringSettings(Settings):
    """How a corpus is clustered when a generation is built."""

    clusters: int | None = setting(
        None,
        "Number of clusters to create; the stream keeps that granularity. Automatic if unset.",
        minimum=1,
    )
    algorithm: Literal["bisecting", "cfowp"] = setting("bisecting", "How the corpus is clustered.")
    seed: int = setting(0, "Random seed. It does not affect cluster ids.", minimum=0, maximum=2**32 - 1)
    granularity: Granularity = setting(
        "auto", "Breadth of the clusters. auto follows the data's structure; story is one event per cluster."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clusters and self.granularity != "auto":
            raise ShoalError(
                f"--clusters {self.clusters} and --granularity {self.granularity} both set the breadth "
                "of the clusters: give only one."
            )


@dataclass(frozen=True)
class StreamSettings(Settings):
    """How arriving documents change the clusters."""

    spawn_threshold: float | None = setting(
        None, "Score below which a document spawns a new cluster. Calibrated if unset.", minimum=0, maximum=1
    )
    upkeep: Literal["on", "off"] = setting(
        "on", "Whether maintenance merges, splits, absorbs and archives clusters."
    )
    half_life: timedelta | None = setting(
        None,
        "Event time after which an idle cluster's scores are halved, such as 7d. No time decay if unset.",
    )
