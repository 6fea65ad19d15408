"""Absorbs stalled clusters, archives idle ones, and enforces the limits on the number of clusters."""

import numpy as np

from shoal.clusters.labelling.labels import add_edit_with_event
from shoal.clusters.maintenance.merging import retire_cluster
from shoal.clusters.model.calibration import find_nearest_by_linkage
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model


def absorb_stalled_clusters(
    model: Model, change: Change, unpinned: list[Cluster], score_multipliers: np.ndarray, threshold: float
) -> None:
    """Merge each stalled cluster into its nearest active cluster, if their linkage reaches `threshold`.

    A stalled provisional cluster with no such neighbour is retired once it has been idle for long enough.

    Args:
        model: The current clusters.
        change: Receives the retirements and the dropped samples.
        unpinned: The clusters that may be absorbed or retired.
        score_multipliers: float [slots]: each cluster's time decay; 0 prevents it from absorbing another.
        threshold: The minimum linkage, after multiplication by the stalled cluster's time decay.
    """
    parameters = model.parameters.maintenance
    is_absorber = model.get_state_mask("active")
    stall_interval = max(parameters.stall_factor * int(is_absorber.sum()), parameters.min_stall_interval)
    max_idle_documents = parameters.retirement_factor * stall_interval
    stalled_clusters = [cluster for cluster in unpinned if _is_stalled(model, cluster, stall_interval)]
    if not stalled_clusters:
        return
    slots = model.get_slots(cluster.id for cluster in stalled_clusters)
    is_absorber[slots] = False
    neighbours, linkage_scores = find_nearest_by_linkage(
        model.sums,
        slots,
        model.linkage,
        model.parameters.scoring,
        score_multipliers * is_absorber,
        model.calibration.min_member_score,
    )
    sample_rows = model.get_sample_rows_by_slot(slots)
    for cluster, slot, linkage_score, rows in zip(
        stalled_clusters, neighbours.tolist(), linkage_scores.tolist(), sample_rows, strict=True
    ):
        if slot >= 0 and linkage_score * score_multipliers[model.slots[cluster.id]] >= threshold:
            neighbour_id = model.get_cluster_at_slot(slot).id
            retire_cluster(change, cluster, change.successors.get(neighbour_id, neighbour_id))
            # These samples did not match the neighbour, so they must not represent it.
            change.dropped_samples += [model.samples.ids[row] for row in rows.tolist()]
        elif (
            cluster.state == "provisional"
            and model.document_count - cluster.last_arrival_count > max_idle_documents
        ):
            retire_cluster(change, cluster, None)


def _is_stalled(model: Model, cluster: Cluster, stall_interval: int) -> bool:
    """Return whether `cluster` grows too slowly to keep. `stall_interval` is a document count."""
    if cluster.state == "provisional":
        is_slow = model.document_count - cluster.created_at_count > stall_interval * cluster.size
    else:
        # Only a young cluster can stall. Its growth rate is measured up to its last arrival, so that a
        # cluster whose documents have stopped arriving does not count as stalled.
        max_samples = model.parameters.sampling.max_samples
        is_young = cluster.min_merge_linkage is None and cluster.size < max_samples and not cluster.origin
        is_slow = is_young and cluster.size < model.calibration.min_stream_share * (
            cluster.last_arrival_count - cluster.created_at_count
        )
    return is_slow and not cluster.is_corrected


def archive_idle_clusters(
    model: Model, change: Change, unpinned: list[Cluster], score_multipliers: np.ndarray
) -> None:
    """Archive the idle active clusters, and reactivate the archived ones that are no longer idle.

    An archived cluster still receives the documents that match it, which ends its idleness.

    Args:
        model: The current clusters.
        change: Receives the edits and events.
        unpinned: The clusters whose state may change.
        score_multipliers: float [slots]: each cluster's time decay.
    """
    parameters = model.parameters.maintenance
    for cluster in unpinned:
        is_idle = model.document_count - cluster.last_arrival_count > parameters.archive_idle_documents
        should_archive = (
            is_idle or score_multipliers[model.slots[cluster.id]] < parameters.archive_score_multiplier
        )
        if cluster.state == "active" and should_archive:
            add_edit_with_event(change, cluster, "archived", ClusterEdit(state="archived"))
        elif cluster.state == "archived" and not should_archive:
            add_edit_with_event(change, cluster, "promoted", ClusterEdit(state="active"))


def enforce_cluster_limits(model: Model, change: Change, unpinned: list[Cluster], cluster_count: int) -> None:
    """Retire as many clusters as exceed a limit: unnamed first, then provisional, then longest idle.

    Args:
        model: Provides the limits. Stories have none on provisional clusters, which most of them are.
        change: Receives the retirements.
        unpinned: The clusters that may be retired.
        cluster_count: The number of all live clusters after `change`.
    """
    parameters = model.parameters.maintenance
    provisional_count = (
        0 if model.has_stories else sum(cluster.state == "provisional" for cluster in unpinned)
    )
    excess_count = max(
        provisional_count - parameters.max_provisional_clusters, cluster_count - parameters.max_clusters
    )
    if excess_count > 0:
        retirement_order = sorted(
            unpinned,
            key=lambda cluster: (cluster.named, cluster.state != "provisional", cluster.last_arrival_count),
        )
        for cluster in retirement_order[:excess_count]:
            retire_cluster(change, cluster, None)
