"""Filters, sorts and paginates the live clusters."""

from collections.abc import Collection
from typing import Any, Literal

from shoal.clusters.model.cluster import Cluster
from shoal.documents.records import State
from shoal.query.counts import Activity
from shoal.web.live import LiveModel
from shoal.web.records import ClusterPage, ClusterSummary, ListedCluster

Order = Literal["size", "trend", "newest", "label"]


def get_summary_fields(cluster: Cluster) -> dict[str, Any]:
    """Return the ClusterSummary fields of `cluster` by name."""
    return {field: getattr(cluster, field) for field in ClusterSummary.__struct_fields__}


def build_summary(cluster: Cluster) -> ClusterSummary:
    """Return the ClusterSummary of `cluster`."""
    return ClusterSummary(**get_summary_fields(cluster))


def get_listing_fields(cluster: Cluster, activity: Activity) -> dict[str, Any]:
    """Return the ListedCluster fields of `cluster` by name, with its counts and trend from `activity`."""
    return get_summary_fields(cluster) | {
        "activity": activity.get_counts(cluster),
        "trend": activity.classify_trend(cluster),
    }


def list_clusters(
    live: LiveModel, states: Collection[State], match: str, order: Order, offset: int, limit: int
) -> ClusterPage:
    """Return one page of the matching clusters, with totals over all pages.

    Args:
        live: The model, acquired by the caller.
        states: The cluster states to include.
        match: A case-insensitive substring of the label, or a cluster id. An empty string matches all.
        order: The sort key. Ties are ordered by descending size, and then by id.
        offset: The number of matching clusters to skip.
        limit: The maximum number of clusters on the page.
    """
    activity = live.get_activity()
    match = match.strip().casefold()
    clusters = [
        cluster
        for cluster in live.replica.model.clusters.values()
        if cluster.state in states and (match in cluster.label.casefold() or match == cluster.id)
    ]
    clusters.sort(key=lambda cluster: (-cluster.size, cluster.id))
    if order == "trend":
        clusters.sort(
            key=lambda cluster: (not activity.classify_trend(cluster), -activity.compute_z_score(cluster))
        )
    elif order == "newest":
        clusters.sort(key=lambda cluster: -cluster.created_at_count)
    elif order == "label":
        clusters.sort(key=lambda cluster: cluster.label.casefold())
    page = [
        ListedCluster(**get_listing_fields(cluster, activity))
        for cluster in clusters[offset : offset + limit]
    ]
    return ClusterPage(len(clusters), sum(cluster.size for cluster in clusters), activity.window, page)
