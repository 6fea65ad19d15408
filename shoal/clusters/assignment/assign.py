"""Assigns each document of a batch to a cluster, or spawns one (Sinari and Dhanaraj, section 4.3).

A document's score for a cluster is its mean similarity to the samples divided by the norm of their mean,
which equals the cosine with their sum. `assign_batch` also plans the update of the model; `predict_clusters`
and `compute_scores` only score.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.clusters.assignment import sample_selection
from shoal.clusters.assignment.refinement import compute_sizes_after, count_arrivals, refine_assignments
from shoal.clusters.assignment.spawning import spawn_clusters
from shoal.clusters.assignment.stories import assign_stories
from shoal.clusters.assignment.subclusters import get_subclusters
from shoal.clusters.assignment.time_decay import (
    compute_decay_multipliers,
    compute_last_times,
    estimate_batch_time,
    get_event_times,
)
from shoal.clusters.labelling.labels import UNNAMED_LABEL, generate_labels
from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Cluster, build_event, generate_cluster_id
from shoal.clusters.model.model import Model
from shoal.clusters.model.noise import is_noise_burst, update_inlier_rate
from shoal.clusters.parameters import AssignmentParameters
from shoal.clusters.scoring.top_k import TopKMatches
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.documents.records import Document, Fit, State
from shoal.settings.clustering import StreamSettings
from shoal.vectors.matrix import Vectors


@dataclass(frozen=True)
class AssignmentColumns:
    """One list entry per document. Every entry is None or empty for a document with no cluster."""

    clusters: list[str | None]
    labels: list[str | None]
    states: list[State | None]
    scores: list[float | None]
    secondary_matches: list[tuple[Fit, ...]]  # other clusters that score nearly as well


@dataclass(frozen=True)
class BatchDecision(AssignmentColumns):
    """The assignments of a batch, and the `change` that applies them to the model."""

    spawned: list[bool]  # the document is the first of its cluster
    change: Change


def compute_scores(model: Model, vectors: Vectors, slots: np.ndarray | None = None) -> np.ndarray:
    """Return float32 [documents, slots]: the score of each row of `vectors` for each cluster of `model`.

    `slots` must be ascending; None means all slots. An empty slot scores -1.
    """
    slots = np.arange(model.sums.slot_count) if slots is None else slots
    scores = model.sums.compute_cosines(vectors, slots)
    get_subclusters(model).update_scores(vectors, slots, scores)
    return scores


def predict_clusters(
    model: Model, vectors: Vectors, cluster_ids: Sequence[str] | None = None
) -> AssignmentColumns:
    """Return the best cluster of `model` for each row of `vectors`, however low its score.

    Only the clusters in `cluster_ids` are candidates; None means all clusters.
    """
    slot_mask = (
        None
        if cluster_ids is None
        else np.bincount(model.get_slots(cluster_ids), minlength=model.sums.slot_count) > 0
    )
    matches = _find_ranked_matches(model, vectors, slot_mask)
    slots, scores = get_subclusters(model).update_best_matches(
        vectors, matches.slots[:, 0], matches.scores[:, 0], slot_mask
    )
    return build_assignment_columns(
        model.clusters_by_slot,
        slots,
        scores,
        matches,
        model.calibration.spawn_threshold,
        model.parameters.assignment,
    )


def assign_batch(
    model: Model, documents: Sequence[Document], vectors: Vectors, settings: StreamSettings
) -> BatchDecision:
    """Return each document's cluster and the change that records the batch.

    Args:
        model: The current clusters. It is not modified.
        documents: At most a few thousand, with texts and distinct ids.
        vectors: One row per document.
        settings: The user's spawn threshold and half-life, if any.
    """
    change = Change(latest_time=estimate_batch_time(documents))
    score_multipliers = compute_decay_multipliers(model, change.latest_time, settings.half_life)
    matches = _find_ranked_matches(model, vectors, score_multipliers)
    threshold = settings.spawn_threshold
    if model.has_stories and threshold is None:
        slots, scores = assign_stories(model, vectors, get_event_times(documents))
    else:
        slots, scores = spawn_clusters(
            model, vectors, matches.slots[:, 0], matches.scores[:, 0], score_multipliers, threshold
        )
    arrivals = count_arrivals(model, slots)
    if threshold is None and not model.has_stories:  # refinement would override either's threshold
        slots, scores, arrivals = refine_assignments(model, vectors, matches, slots, scores, arrivals)
    threshold = model.calibration.spawn_threshold if threshold is None else threshold

    change.created = _create_provisional_clusters(model, len(arrivals) - model.sums.slot_count)
    clusters_by_slot = [*model.clusters_by_slot, *change.created]
    change.arrival_counts = _count_arrivals_by_id(clusters_by_slot, arrivals)
    sizes = np.append(compute_sizes_after(model, arrivals), 0)[slots]
    in_noise_burst = False
    if not model.has_stories:  # most stories have one document, which is not noise
        change.inlier_count = _count_inliers(model, scores, sizes)
        in_noise_burst = _is_noise_burst_after(model, change.inlier_count, int(arrivals.sum()))

    rows = sample_selection.select_new_samples(model, vectors, slots, scores, sizes, in_noise_burst)
    if len(rows):
        _add_samples(model, change, documents, vectors, rows, slots[rows], clusters_by_slot)
    if len(rows) and change.created:
        _promote_new_clusters(
            model, change, vectors.take_rows(rows), slots[rows] - model.sums.slot_count, in_noise_burst
        )
    change.events = [build_event("spawned", cluster) for cluster in change.created]

    columns = build_assignment_columns(
        clusters_by_slot, slots, scores, matches, threshold, model.parameters.assignment
    )
    change.last_times = compute_last_times(model, documents, columns.clusters, change.latest_time)
    spawned = find_first_rows(slots) & (slots >= model.sums.slot_count)
    return BatchDecision(**vars(columns), spawned=spawned.tolist(), change=change)


def _create_provisional_clusters(model: Model, count: int) -> list[Cluster]:
    return [
        Cluster(generate_cluster_id(), UNNAMED_LABEL, "provisional", created_at_count=model.document_count)
        for _ in range(count)
    ]


def _count_arrivals_by_id(clusters_by_slot: Sequence[Cluster | None], arrivals: np.ndarray) -> dict[str, int]:
    slots = np.flatnonzero(arrivals)
    return dict(zip(_get_cluster_ids(clusters_by_slot, slots), arrivals[slots].tolist(), strict=True))


def _get_cluster_ids(clusters_by_slot: Sequence[Cluster | None], slots: np.ndarray) -> list[str]:
    return [cluster.id for slot in slots.tolist() if (cluster := clusters_by_slot[slot])]


def _count_inliers(model: Model, scores: np.ndarray, sizes: np.ndarray) -> int:
    """Return how many rows reach the median score in a cluster whose size, in `sizes`, is above 1."""
    return int(np.count_nonzero((scores >= model.calibration.median_score) & (sizes > 1)))


def _is_noise_burst_after(model: Model, inlier_count: int, document_count: int) -> bool:
    inlier_rate = update_inlier_rate(model.inlier_rate, inlier_count, document_count, model.parameters.noise)
    return is_noise_burst(inlier_rate, model.parameters.noise)


def _add_samples(
    model: Model,
    change: Change,
    documents: Sequence[Document],
    vectors: Vectors,
    rows: np.ndarray,
    sample_slots: np.ndarray,
    clusters_by_slot: Sequence[Cluster | None],
) -> None:
    """Add the batch's `rows` to `change` as samples of `sample_slots`, and drop the samples they evict."""
    cluster_ids = _get_cluster_ids(clusters_by_slot, sample_slots)
    change.added_samples = sample_selection.pack_samples(
        documents, vectors, rows, cluster_ids, model.parameters.sampling
    )
    change.dropped_samples = sample_selection.select_displaced_samples(
        model, np.bincount(sample_slots, minlength=model.sums.slot_count)
    )


def find_first_rows(slots: np.ndarray) -> np.ndarray:
    """Return bool [rows]: whether each row is the first with its entry of `slots`."""
    is_first = np.zeros(len(slots), bool)
    is_first[np.unique(slots, return_index=True)[1]] = True
    return is_first


def _find_ranked_matches(model: Model, vectors: Vectors, score_multipliers: np.ndarray | None) -> TopKMatches:
    """Return each row's top-k matches, ordered by score times prior. The scores exclude the prior."""
    parameters = model.parameters.assignment
    matches = model.sums.find_nearest(vectors, model.parameters.scoring, score_multipliers)
    # Both arrays have a last entry for slot -1.
    sizes = np.append(model.sizes, 0)
    is_provisional = np.append(model.get_state_mask("provisional"), False)
    size_priors = (sizes[matches.slots] + 1) ** parameters.size_prior
    priors = np.where(is_provisional[matches.slots], parameters.provisional_prior, size_priors)
    ranks = np.where(matches.slots < 0, np.inf, -matches.scores * priors).argsort(kind="stable")
    order = np.arange(len(ranks))[:, None], ranks
    return matches._replace(slots=matches.slots[order], scores=matches.scores[order])


def _promote_new_clusters(
    model: Model, change: Change, samples: Vectors, created_indices: np.ndarray, in_noise_burst: bool
) -> None:
    """Label and activate the clusters in `change.created` that already qualify for promotion.

    `created_indices` has each sample's index in `change.created`, or a negative value for an existing
    cluster.
    """
    assert change.added_samples
    sums = VectorSums.from_groups(samples, created_indices, len(change.created))
    promotable = np.flatnonzero(
        model.calibration.compute_promotable_mask(sums, in_noise_burst, model.parameters.noise)
    )
    texts = [
        [change.added_samples.texts[row] for row in np.flatnonzero(created_indices == index)]
        for index in promotable
    ]
    for index, label in zip(promotable, generate_labels(model, texts), strict=True):
        if label:
            cluster = change.created[index]
            cluster.label = label
            cluster.state = "active"
            cluster.labelled_size = change.arrival_counts[cluster.id]


def build_assignment_columns(
    clusters_by_slot: Sequence[Cluster | None],
    slots: np.ndarray,
    scores: np.ndarray,
    matches: TopKMatches,
    min_secondary_score: float,
    parameters: AssignmentParameters,
) -> AssignmentColumns:
    """Return the cluster id, label, state, rounded score and secondary matches of each document.

    Args:
        clusters_by_slot: The cluster in each slot, including new ones; None for an empty slot.
        slots: int [documents]: the assigned slot, or -1 for no cluster.
        scores: float [documents]: the score for that slot.
        matches: The candidates for secondary matches.
        min_secondary_score: The absolute minimum score of a secondary match.
        parameters: Provides its minimum relative to the document's best score.
    """
    used_slots, used_indices = np.unique(slots, return_inverse=True)
    used_clusters = [clusters_by_slot[slot] if slot >= 0 else None for slot in used_slots.tolist()]
    columns = np.array(
        [(cluster.id, cluster.label, cluster.state) if cluster else (None,) * 3 for cluster in used_clusters],
        object,
    ).reshape(-1, 3)
    rounded_scores = round_scores(scores).astype(object)
    rounded_scores[slots < 0] = None
    secondary_matches: list[tuple[Fit, ...]] = [()] * len(slots)
    min_scores = np.maximum(parameters.secondary_match_ratio * scores, min_secondary_score)
    is_secondary = (matches.scores >= min_scores[:, None]) & (matches.slots != slots[:, None])
    rows = np.nonzero(is_secondary)[0].tolist()
    for row, slot, score in zip(
        rows,
        matches.slots[is_secondary].tolist(),
        round_scores(matches.scores[is_secondary]).tolist(),
        strict=True,
    ):
        if slot >= 0 and (cluster := clusters_by_slot[slot]):
            secondary_matches[row] += (Fit(cluster.id, score),)
    ids, labels, states = columns[used_indices].T.tolist()
    return AssignmentColumns(ids, labels, states, rounded_scores.tolist(), secondary_matches)


def round_scores(scores: np.ndarray) -> np.ndarray:
    """Return `scores` as they are published: float64, clipped to [0, 1] and rounded to 3 decimals."""
    return scores.astype(np.float64).clip(0, 1).round(3)
