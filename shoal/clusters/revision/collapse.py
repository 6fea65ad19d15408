"""Detects a collapsed model: one in which a single cluster has taken most documents since it was fitted."""

from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model


def find_collapsed_cluster(model: Model) -> Cluster | None:
    """Return the cluster into which `model` has collapsed, or None.

    A cluster that was fitted must also have halved the share that the others had then. One that a user pinned
    or merged, or that consists of copies, is never collapsed.
    """
    parameters, calibration = model.parameters.revision, model.calibration
    if (document_count := model.sizes.sum()) < parameters.min_collapsed_documents:
        return None
    slot = int(model.sizes.argmax())
    cluster = model.get_cluster_at_slot(slot)
    min_share = parameters.min_collapsed_share
    if cluster.min_merge_linkage is not None:
        min_share = max(min_share, (1 + calibration.fitted_largest_share) / 2)
    is_exempt = (
        cluster.pinned or cluster.user_merged or model.sums.counts[slot] < calibration.min_cluster_size
    )
    return cluster if cluster.size > min_share * document_count and not is_exempt else None


def describe_collapse(model: Model) -> str | None:
    """Return a message that names the collapsed cluster of `model` and the remedy, or None if it has none."""
    if not (cluster := find_collapsed_cluster(model)):
        return None
    return (
        f"The model has collapsed: cluster {cluster.id} has {cluster.size / model.sizes.sum():.0%} of the "
        "documents. Run `shoal bootstrap --from-store` to cluster them again or, if they are one subject, "
        f"`shoal correct pin {cluster.id}`."
    )
