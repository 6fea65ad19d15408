"""What a bootstrap changed: events for consumers, and a summary that is stored with the generation."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from shoal.bootstrap.configuration import GenerationConfig
from shoal.clusters.model.cluster import Cluster, Event, build_event, build_retirement_event
from shoal.clusters.model.model import Model
from shoal.settings.clustering import Granularity

ClusterOutcome = Literal["kept", "new", "split"]


class BootstrapSummary(msgspec.Struct, frozen=True):
    """The field names are stored, and appear in `shoal generations --json`."""

    source: str = "cold start"
    recipe: GenerationConfig = GenerationConfig()
    documents: int = 0  # read from the source
    kept: int = 0  # this and the next four count clusters; the first three omit provisional ones
    new: int = 0
    split: int = 0
    merged: int = 0
    retired: int = 0
    moved: int = 0  # retained documents that changed cluster

    @property
    def cluster_count(self) -> int:
        """The number of clusters in the generation."""
        return self.kept + self.new + self.split

    @property
    def change_description(self) -> str:
        """The cluster counts by outcome, formatted for display."""
        counts = f"{self.kept:,} kept, {self.new:,} new, {self.merged:,} merged, {self.split:,} split"
        return f"{counts}, {self.retired:,} retired" if self.retired else counts

    def to_bytes(self) -> bytes:
        """Return the summary as MessagePack."""
        return msgspec.msgpack.encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> BootstrapSummary:
        """Return the summary encoded in `data`. Empty `data` is the summary of a cold start."""
        return msgspec.msgpack.decode(data, type=BootstrapSummary) if data else BootstrapSummary()


@dataclass(frozen=True)
class BootstrapReport:
    generation: int | None  # None if nothing was published
    summary: BootstrapSummary
    clusters: list[tuple[Cluster, ClusterOutcome]]  # largest first
    events: list[Event]
    rejection_reason: str | None = None  # the validation check that failed, in a dry run
    # The number of clusters at each granularity, if the granularity was chosen from the data.
    level_counts: Mapping[Granularity, int] = field(default_factory=dict)


def build_report(
    model: Model,
    live_clusters: Mapping[str, Cluster],
    successors: Mapping[str, str],
    summary: BootstrapSummary,
) -> BootstrapReport:
    """Return a report of the differences between two generations. Its `generation` is None.

    Args:
        model: The new model.
        live_clusters: The clusters that it replaces, by id.
        successors: The successor of each merged live id.
        summary: The summary whose cluster counts to fill in.
    """
    clusters: list[tuple[Cluster, ClusterOutcome]] = [
        (cluster, "kept" if cluster.id in live_clusters else "split" if cluster.origin else "new")
        for cluster in sorted(model.clusters.values(), key=lambda cluster: -cluster.size)
    ]
    events = _build_events(live_clusters, model, successors)
    outcome_counts = Counter(outcome for cluster, outcome in clusters if cluster.state != "provisional")
    event_counts = Counter(event.kind for event in events)
    summary = replace(
        summary,
        kept=outcome_counts["kept"],
        new=outcome_counts["new"],
        split=outcome_counts["split"],
        merged=event_counts["merged"],
        retired=event_counts["retired"],
    )
    return BootstrapReport(None, summary, clusters, events)


def _build_events(
    live_clusters: Mapping[str, Cluster], model: Model, successors: Mapping[str, str]
) -> list[Event]:
    """Return the cluster events. Retirements come last, so a consumer already knows each successor."""
    events = []
    for id, cluster in model.clusters.items():
        if id not in live_clusters:
            events.append(build_event("split" if cluster.origin else "spawned", cluster))
        elif cluster.state != live_clusters[id].state:
            events.append(build_event("promoted", cluster))
        elif cluster.label != live_clusters[id].label:
            events.append(build_event("renamed", cluster))
    for id, cluster in live_clusters.items():
        if id not in model.clusters:
            events.append(build_retirement_event(id, cluster.label, successors.get(id)))
    return events
