"""Plans the maintenance of the clusters between batches, from their samples.

Only clusters that have grown since their last review are examined, and larger ones less often, so maintenance
is cheap once the clusters are stable.
"""

import math

import numpy as np

from shoal.clusters.assignment.time_decay import compute_decay_multipliers
from shoal.clusters.labelling.labels import UNNAMED_LABEL, has_fixed_label, relabel_clusters
from shoal.clusters.maintenance.lifecycle import (
    absorb_stalled_clusters,
    archive_idle_clusters,
    enforce_cluster_limits,
)
from shoal.clusters.maintenance.merging import merge_similar_clusters
from shoal.clusters.maintenance.splitting import MemberReader, split_mixed_clusters
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model
from shoal.clusters.model.noise import is_noise_burst
from shoal.clusters.parameters import ScheduleParameters
from shoal.settings.clustering import StreamSettings


def is_maintenance_due(model: Model) -> bool:
    """Return whether `model` has received enough documents since its last maintenance run."""
    schedule = model.parameters.schedule
    provisional_count = int(np.count_nonzero(model.get_state_mask("provisional")))
    interval = max(
        schedule.interval_per_provisional_cluster * provisional_count
        + schedule.interval_per_cluster * (len(model.clusters) - provisional_count),
        schedule.min_interval,
    )
    return model.document_count - model.maintained_at_count >= min(interval, schedule.max_interval)


def plan_maintenance(
    model: Model, settings: StreamSettings, read_members: MemberReader | None = None
) -> Change:
    """Return the change of one maintenance run on `model`.

    If `settings.upkeep` is "off", clusters are still promoted, and their number is still limited. The members
    that `read_members` yields decide which half of a split keeps the id.
    """
    change = Change(is_maintenance=True)
    calibration = model.calibration
    schedule = model.parameters.schedule
    noise = model.parameters.noise
    unpinned = [cluster for cluster in model.clusters.values() if not cluster.pinned]
    grown = [
        cluster
        for cluster in unpinned
        if cluster.size > cluster.reviewed_size and _is_review_due(cluster, schedule)
    ]
    change.edits = {cluster.id: ClusterEdit(reviewed_size=cluster.size) for cluster in grown}
    is_promotable = calibration.compute_promotable_mask(
        model.sums, is_noise_burst(model.inlier_rate, noise), noise
    )
    if settings.upkeep == "on":
        _plan_structural_changes(model, change, settings, unpinned, grown, is_promotable, read_members)
    promotable = [
        cluster for cluster in _filter_intact(change, grown) if is_promotable[model.slots[cluster.id]]
    ]
    relabel_clusters(
        model, change, [cluster for cluster in promotable if _needs_label(cluster, settings, schedule)]
    )
    remaining_count = len(model.clusters) + len(change.created) - len(change.successors)
    enforce_cluster_limits(model, change, _filter_untouched(change, unpinned), remaining_count)
    return change


def _plan_structural_changes(
    model: Model,
    change: Change,
    settings: StreamSettings,
    unpinned: list[Cluster],
    grown: list[Cluster],
    is_promotable: np.ndarray,
    read_members: MemberReader | None,
) -> None:
    """Add merges, splits, absorptions and archiving to `change`, in that order."""
    calibration = model.calibration
    threshold = calibration.linkage_threshold
    if settings.spawn_threshold is not None:
        threshold = max(threshold, settings.spawn_threshold / np.sqrt(calibration.median_cohesion))
    score_multipliers = compute_decay_multipliers(model, model.latest_time, settings.half_life)
    pinned_slots = model.get_slots(cluster.id for cluster in model.clusters.values() if cluster.pinned)
    score_multipliers[pinned_slots] = 0
    if model.has_stories:  # a story is neither mixed nor stalled, however broad or small it is
        story_threshold = max(model.parameters.stories.min_similarity, settings.spawn_threshold or 0)
        merge_similar_clusters(model, change, grown, score_multipliers, story_threshold)
        archive_idle_clusters(model, change, _filter_untouched(change, unpinned), score_multipliers)
        return
    # A noise cluster is slightly similar to every cluster, so it would merge with one after another.
    in_noise_burst = is_noise_burst(model.inlier_rate, model.parameters.noise)
    is_large = model.sums.counts >= calibration.min_cluster_size
    is_noise = model.get_state_mask("provisional") & ~is_promotable & (is_large | in_noise_burst)
    merge_similar_clusters(model, change, grown, score_multipliers * ~is_noise, threshold)
    schedule = model.parameters.schedule
    split_candidates = [
        cluster
        for cluster in _filter_intact(change, grown)
        if cluster.state == "active"
        and _has_crossed_boundary(
            cluster.reviewed_size, cluster.size, schedule.split_growth_factor, schedule.split_interval
        )
    ]
    split_mixed_clusters(model, change, split_candidates, calibration.linkage_threshold, read_members)
    # A user-supplied threshold applies to stalled clusters too, without the reduction.
    absorb_ratio = model.parameters.maintenance.absorb_threshold_ratio
    absorb_threshold = absorb_ratio * threshold if settings.spawn_threshold is None else threshold
    absorb_stalled_clusters(
        model,
        change,
        _filter_untouched(change, unpinned),
        score_multipliers,
        np.inf if in_noise_burst else absorb_threshold,
    )
    archive_idle_clusters(model, change, _filter_untouched(change, unpinned), score_multipliers)


def _is_review_due(cluster: Cluster, schedule: ScheduleParameters) -> bool:
    if cluster.state == "provisional":
        growth_limits = schedule.promotion_growth_factor, schedule.promotion_interval
    else:
        growth_limits = schedule.merge_growth_factor, schedule.merge_interval
    return _has_grown(cluster.reviewed_size, cluster.size, *growth_limits)


def _has_grown(previous_count: int, current_count: int, factor: float, interval: float) -> bool:
    return current_count >= factor * previous_count or current_count >= previous_count + interval


def _has_crossed_boundary(previous_count: int, current_count: int, factor: float, interval: float) -> bool:
    """Return whether a count crossed a power of `factor` or a multiple of `interval`."""
    if current_count <= previous_count:
        return False
    return (
        not previous_count
        or math.log(current_count, factor) // 1 > math.log(previous_count, factor) // 1
        or current_count // interval > previous_count // interval
    )


def _filter_intact(change: Change, clusters: list[Cluster]) -> list[Cluster]:
    """Return the `clusters` that `change` neither retires nor splits."""
    return [
        cluster
        for cluster in clusters
        if cluster.id not in change.successors and cluster.id not in change.splits
    ]


def _filter_untouched(change: Change, clusters: list[Cluster]) -> list[Cluster]:
    """Return the `clusters` that `change` does not retire, split or merge another cluster into."""
    touched_ids = {*change.successors, *change.successors.values(), *change.splits}
    return [cluster for cluster in clusters if cluster.id not in touched_ids]


def _needs_label(cluster: Cluster, settings: StreamSettings, schedule: ScheduleParameters) -> bool:
    if cluster.state == "provisional" or cluster.label.startswith(UNNAMED_LABEL):
        return True
    is_due = _has_grown(
        cluster.labelled_size, cluster.size, schedule.label_growth_factor, schedule.label_interval
    )
    return is_due and settings.upkeep == "on" and not has_fixed_label(cluster)
