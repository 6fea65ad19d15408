"""Splits a cluster whose samples form two dissimilar groups. The half with more members keeps the id.

A split moves samples only. The new cluster starts with size 0, and the pipeline transfers one unit of size
with each retained document that it reassigns.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from shoal.clusters.labelling.labels import UNNAMED_LABEL, add_edit_with_event, generate_labels
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster, build_event, generate_cluster_id
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.two_means import Bisection, split_two_means
from shoal.clusters.scoring.vector_sums import VectorSums

# Given cluster ids, yields (cluster id, texts of some of its retained members), in any number of batches.
type MemberReader = Callable[[Sequence[str]], Iterable[tuple[str, list[str]]]]


def split_mixed_clusters(
    model: Model, change: Change, clusters: list[Cluster], threshold: float, read_members: MemberReader | None
) -> None:
    """Split those of `clusters` whose 2-means halves are large enough and have a low linkage.

    Args:
        model: The current clusters.
        change: Receives the splits.
        clusters: The candidates. User-merged clusters are skipped.
        threshold: The linkage threshold for merges, from which the lower one for splits is derived.
        read_members: See `split_clusters`.
    """
    parameters = model.parameters.maintenance
    threshold = min(parameters.split_threshold_ratio * threshold, threshold - parameters.min_split_margin)
    calibration = model.calibration
    vectors = model.samples.vectors
    bisections = {}
    sample_rows = model.get_sample_rows_by_slot(model.get_slots(cluster.id for cluster in clusters))
    for cluster, rows in zip(clusters, sample_rows, strict=True):
        if len(rows) >= 2 * calibration.min_cluster_size and not cluster.user_merged:
            bisection = split_two_means(
                vectors, rows, model.seed + model.document_count, model.parameters.two_means
            )
            is_large_enough = len(bisection.smaller) >= calibration.min_cluster_size
            if is_large_enough and bisection.compute_linkage(model.linkage) < threshold:
                bisections[cluster.id] = bisection
    split_clusters(model, change, bisections, read_members)


def split_clusters(
    model: Model, change: Change, bisections: dict[str, Bisection], read_members: MemberReader | None
) -> None:
    """Create one new cluster for each bisection, and relabel both halves.

    Args:
        model: The current clusters.
        change: Receives the new clusters, moved samples, edits and events.
        bisections: The two halves of the samples, by cluster id.
        read_members: Yields the retained members. The new cluster takes the half that attracts fewer of them.
            On a tie, or if this is None, it takes the half with fewer samples.
    """
    pairs = []
    for cluster_id, member_counts in _count_members_by_half(model, bisections, read_members).items():
        bisection, parent = bisections[cluster_id], model.clusters[cluster_id]
        rows = bisection.larger if member_counts[0] < member_counts[1] else bisection.smaller
        weights = member_counts if member_counts.any() else [len(bisection.larger), len(bisection.smaller)]
        pairs.append(
            (parent, _create_child_cluster(model, change, parent, rows, min(weights) / sum(weights)))
        )
    _relabel_split_clusters(model, change, pairs)


def _count_members_by_half(
    model: Model, bisections: dict[str, Bisection], read_members: MemberReader | None
) -> dict[str, np.ndarray]:
    """Return int [2] by cluster id: how many members are nearer to its `larger` and its `smaller` half."""
    counts = {cluster_id: np.zeros(2, np.int64) for cluster_id in bisections}
    if not bisections or read_members is None:
        return counts
    groups = np.full(len(model.samples.ids), -1)
    slots = {}
    for index, (cluster_id, bisection) in enumerate(bisections.items()):
        slots[cluster_id] = np.array([2 * index, 2 * index + 1])
        groups[bisection.larger], groups[bisection.smaller] = slots[cluster_id]
    sums = VectorSums.from_groups(model.samples.vectors, groups, 2 * len(bisections))
    for cluster_id, texts in read_members(list(bisections)):
        cosines = sums.compute_cosines(model.space.vectorise_texts(texts), slots[cluster_id])
        counts[cluster_id] += np.count_nonzero(cosines > cosines[:, ::-1], axis=0)
    return counts


def _create_child_cluster(
    model: Model, change: Change, parent: Cluster, rows: np.ndarray, member_fraction: float
) -> Cluster:
    """Add a cluster with the sample `rows` of `parent`, expected to take `member_fraction` of its size."""
    child = Cluster(
        generate_cluster_id(),
        UNNAMED_LABEL,
        "active",
        origin=parent.id,
        created_at_count=model.document_count,
    )
    child.last_arrival_count, child.last_time = parent.last_arrival_count, parent.last_time
    # Maintenance must not mistake the reassigned members for growth.
    child.reviewed_size = child.labelled_size = int(member_fraction * parent.size)
    edit = change.edits.setdefault(parent.id, ClusterEdit())
    edit.reviewed_size = edit.labelled_size = parent.size - child.reviewed_size
    change.created.append(child)
    change.moved_samples.update((model.samples.ids[row], child.id) for row in rows.tolist())
    change.splits[parent.id] = [child.id]
    return child


def _relabel_split_clusters(model: Model, change: Change, pairs: list[tuple[Cluster, Cluster]]) -> None:
    """Relabel both clusters of each (parent, child) in `pairs`: the old label may describe either."""
    samples = model.samples
    texts = []
    for parent, _ in pairs:
        rows = model.get_sample_rows(parent.id).tolist()
        for is_moved in (False, True):
            texts.append(
                [samples.texts[row] for row in rows if (samples.ids[row] in change.moved_samples) == is_moved]
            )
    labels = generate_labels(model, texts, [parent for parent, _ in pairs if not parent.named])
    for (parent, child), parent_label, child_label in zip(pairs, labels[::2], labels[1::2], strict=True):
        child.label = child_label or UNNAMED_LABEL
        change.events.append(build_event("split", child))
        if parent_label and parent_label != parent.label and not parent.named:
            add_edit_with_event(change, parent, "renamed", ClusterEdit(label=parent_label))
