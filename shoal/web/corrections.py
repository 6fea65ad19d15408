"""The correction endpoints. Each returns the live clusters that it affects."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Body, HTTPException

from shoal.clusters.model.cluster import Cluster
from shoal.pipeline.corrections import Corrector
from shoal.web.listing import build_summary
from shoal.web.live import ModelProvider
from shoal.web.records import ClusterSummary
from shoal.web.routing import RouteRegistry

BodyField = Annotated[str, Body(embed=True)]


def add_correction_routes(routes: RouteRegistry, provider: ModelProvider) -> None:
    """Register the correction endpoints in `routes`. They write to the store of `provider`."""

    def apply_correction(correction: Callable[..., list[Cluster]], *arguments: str) -> list[ClusterSummary]:
        if provider.read_only:
            raise HTTPException(403, "This server was started with --read-only, so it rejects corrections.")
        with provider.acquire_model() as live:
            return list(map(build_summary, correction(live.corrector, *arguments)))

    @routes.add("POST", "/corrections/rename")
    def rename(cluster: BodyField, name: BodyField) -> list[ClusterSummary]:
        """Set a cluster's label to a name that Shoal will not change."""
        return apply_correction(Corrector.rename_cluster, cluster, name)

    @routes.add("POST", "/corrections/pin")
    def pin(cluster: BodyField) -> list[ClusterSummary]:
        """Prevent a cluster from being merged, split, relabelled or archived."""
        return apply_correction(Corrector.pin_cluster, cluster)

    @routes.add("POST", "/corrections/unpin")
    def unpin(cluster: BodyField) -> list[ClusterSummary]:
        """Allow automatic maintenance of a cluster again."""
        return apply_correction(Corrector.unpin_cluster, cluster)

    @routes.add("POST", "/corrections/merge")
    def merge(cluster: BodyField, into: BodyField) -> list[ClusterSummary]:
        """Merge a cluster into another, which keeps its id. A name or a pin of either carries over."""
        return apply_correction(Corrector.merge_clusters, cluster, into)

    @routes.add("POST", "/corrections/split")
    def split(cluster: BodyField) -> list[ClusterSummary]:
        """Split a cluster in two. The larger part keeps the id, and is listed first."""
        return apply_correction(Corrector.split_cluster, cluster)

    @routes.add("POST", "/corrections/apart")
    def apart(cluster: BodyField, other: BodyField) -> list[ClusterSummary]:
        """Prevent two clusters from being merged."""
        return apply_correction(Corrector.forbid_merge, cluster, other)

    @routes.add("POST", "/corrections/move")
    def move(document: BodyField, cluster: BodyField) -> list[ClusterSummary]:
        """Move a retained document to a cluster."""
        return apply_correction(Corrector.move_document, document, cluster)
