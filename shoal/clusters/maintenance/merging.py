"""Merges similar clusters, including the duplicates that two workers spawn concurrently."""

import numpy as np

from shoal.clusters.assignment.sample_selection import get_stream_capacity
from shoal.clusters.grouping.stories import compute_time_factors
from shoal.clusters.labelling.labels import add_edit_with_event
from shoal.clusters.model.calibration import find_nearest_by_linkage
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster, build_retirement_event
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.linkage import CANNOT_LINK, agglomerate_groups
from shoal.clusters.scoring.vector_sums import compute_similarities


def retire_cluster(change: Change, cluster: Cluster, successor_id: str | None) -> None:
    """Add to `change` the retirement of `cluster`, which merges into `successor_id` unless that is None."""
    change.successors[cluster.id] = successor_id
    change.events.append(build_retirement_event(cluster.id, cluster.label, successor_id))


def merge_similar_clusters(
    model: Model, change: Change, grown: list[Cluster], score_multipliers: np.ndarray, threshold: float
) -> None:
    """Agglomerate the `grown` clusters with their nearest neighbours, and retire the merged ones.

    Args:
        model: The current clusters.
        change: Receives the retirements, edits and events.
        grown: The clusters that are due for review.
        score_multipliers: float [slots]: each cluster's time decay; 0 excludes it from merging.
        threshold: The minimum linkage of a merge.
    """
    sums, linkage = model.sums, model.linkage
    slots = model.get_slots(cluster.id for cluster in grown)
    slots = slots[score_multipliers[slots] > 0]
    neighbours, linkage_scores = find_nearest_by_linkage(
        sums, slots, linkage, model.parameters.scoring, score_multipliers, model.calibration.min_member_score
    )
    max_candidates = model.parameters.maintenance.max_merge_candidates
    candidates = np.argsort(-linkage_scores, kind="stable")[
        : min(np.count_nonzero(linkage_scores >= threshold), max_candidates)
    ]
    slots = np.union1d(slots[candidates], neighbours[candidates])
    if not len(slots):
        return
    clusters = [model.get_cluster_at_slot(slot) for slot in slots.tolist()]
    dots = compute_similarities(sums.take_sums(slots)) * np.outer(
        score_multipliers[slots], score_multipliers[slots]
    )
    if model.has_stories:
        last_times = model.get_last_times()[slots]
        dots *= compute_time_factors(last_times, last_times, model.parameters.stories)
    index_by_id = {cluster.id: index for index, cluster in enumerate(clusters)}
    for index, cluster in enumerate(clusters):
        cannot_link_indices = [
            index_by_id[other_id] for other_id in cluster.cannot_link_ids if other_id in index_by_id
        ]
        dots[index, cannot_link_indices] = dots[cannot_link_indices, index] = CANNOT_LINK
    named_indices = np.flatnonzero([cluster.named for cluster in clusters])
    dots[np.ix_(named_indices, named_indices)] = CANNOT_LINK  # one of the user's names would be lost
    min_linkages = np.array(
        [-np.inf if cluster.min_merge_linkage is None else cluster.min_merge_linkage for cluster in clusters]
    )
    roots = agglomerate_groups(
        dots,
        sums.counts[slots],
        sums.squared_norms[slots],
        linkage,
        threshold,
        min_merge_linkages=min_linkages,
    )
    change.dropped_samples += _select_surplus_samples(model, slots, roots)
    successor_by_root: dict[int, Cluster] = {}
    for index in sorted(
        range(len(clusters)), key=lambda index: _get_merge_priority(clusters[index]), reverse=True
    ):
        successor = successor_by_root.setdefault(int(roots[index]), clusters[index])
        if successor is not clusters[index]:
            retire_cluster(change, clusters[index], successor.id)
            if (
                clusters[index].state != "provisional" == successor.state
            ):  # a named one outranks an active one
                add_edit_with_event(change, successor, "promoted", ClusterEdit(state="active"))


def _select_surplus_samples(model: Model, slots: np.ndarray, roots: np.ndarray) -> list[str]:
    """Return the ids of the oldest samples beyond the capacity once `slots` with equal `roots` merge."""
    capacity, surplus_ids = get_stream_capacity(model), []
    sample_rows = model.get_sample_rows_by_slot(slots)
    for root in np.flatnonzero(np.bincount(roots) > 1):
        indices = np.flatnonzero(roots == root)
        if not any(model.get_cluster_at_slot(slots[index]).user_merged for index in indices):
            rows = np.sort(np.concatenate([sample_rows[index] for index in indices]))
            surplus_ids += [model.samples.ids[row] for row in rows[:-capacity].tolist()]
    return surplus_ids


def _get_merge_priority(cluster: Cluster) -> tuple[bool, bool, int]:
    """Return the sort key by which the highest of the merging clusters keeps its id."""
    return cluster.named, cluster.state != "provisional", cluster.size
