"""Finds the new clusters in a batch.

The spawn candidates, which score low for every cluster, are agglomerated together with their nearest
clusters. The groups that contain no existing cluster become new clusters. Deciding for the whole batch at
once makes the result almost independent of the order of its documents.

A provisional cluster takes no part in that: it may be noise, or one outlier that resembles a new subject. It
gets its candidates afterwards, unless they score clearly higher for a new group of the minimum cluster size.
An outlier joins no existing cluster, however low the linkage threshold is.
"""

import numpy as np

from shoal.clusters.assignment.subclusters import get_subclusters
from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.linkage import AVERAGE_LINKAGE, agglomerate_groups
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.vectors.matrix import Vectors


def spawn_clusters(
    model: Model,
    vectors: Vectors,
    slots: np.ndarray,
    scores: np.ndarray,
    score_multipliers: np.ndarray,
    spawn_threshold: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's slot and score after spawning. New slots start at `model.sums.slot_count`.

    Args:
        model: The clusters before the batch.
        vectors: One row per document of the batch.
        slots: int [rows]: each row's best existing slot, or -1.
        scores: float [rows]: the score for that slot.
        score_multipliers: float [slots]: each cluster's time decay.
        spawn_threshold: The user's threshold, below which a row always spawns. None uses the calibration.
    """
    calibration = model.calibration
    slots, scores = get_subclusters(model).update_best_matches(vectors, slots, scores, score_multipliers)
    candidate_threshold = max(calibration.spawn_candidate_threshold, calibration.spawn_threshold)
    rows = np.flatnonzero(
        (scores < (candidate_threshold if spawn_threshold is None else spawn_threshold)) & ~vectors.empty_mask
    )
    if not len(rows):
        return slots, scores
    similarities = compute_similarities(vectors.take_rows(rows))
    unique_rows, unique_indices = _find_unique_rows(similarities, model.parameters.sampling.duplicate_cosine)
    similarities = similarities.take(unique_rows, 0).take(unique_rows, 1)
    if spawn_threshold is None:
        candidates = rows[unique_rows]
        roots = _group_candidates(
            model,
            vectors.take_rows(candidates),
            similarities,
            slots[candidates],
            scores[candidates],
            score_multipliers,
        )
    else:
        ones = np.ones(len(unique_rows))
        roots = agglomerate_groups(similarities, ones, ones, AVERAGE_LINKAGE, spawn_threshold)
    if roots.max() < 0:
        return slots, scores
    groups = np.full(len(vectors), -1)
    groups[rows] = renumber_groups(roots)[unique_indices]
    return _assign_to_new_clusters(model, vectors, groups, slots, scores)


def _group_candidates(
    model: Model,
    candidates: Vectors,
    similarities: np.ndarray,
    slots: np.ndarray,
    scores: np.ndarray,
    score_multipliers: np.ndarray,
) -> np.ndarray:
    """Return int [candidates]: each one's new group, or -1 if it stays in its best cluster.

    Args:
        model: The clusters before the batch.
        candidates: The distinct spawn candidates.
        similarities: float [candidates, candidates], their cosines.
        slots: int [candidates]: each one's best existing slot, or -1.
        scores: float [candidates]: the score for that slot.
        score_multipliers: float [slots]: each cluster's time decay.
    """
    calibration, sums, subclusters = model.calibration, model.sums, get_subclusters(model)
    is_provisional = np.append(model.get_state_mask("provisional"), False)[slots]
    nearest_slots = np.setdiff1d(slots[~is_provisional], -1)
    ones = np.ones(len(candidates))
    dots = [
        similarities,
        sums.compute_dots(candidates, nearest_slots) * score_multipliers[nearest_slots].astype(np.float32),
    ]
    counts, squared_norms = [ones, sums.counts[nearest_slots]], [ones, sums.squared_norms[nearest_slots]]
    if len(subclusters.parent_slots):
        dots.append(subclusters.sums.compute_dots(candidates) * score_multipliers[subclusters.parent_slots])
        counts.append(subclusters.sums.counts)
        squared_norms.append(subclusters.sums.squared_norms)
    roots = agglomerate_groups(
        np.hstack(dots),
        np.hstack(counts),
        np.hstack(squared_norms),
        model.linkage,
        calibration.linkage_threshold,
    )[: len(candidates)]
    roots[roots >= len(candidates)] = -1
    is_outlier = scores < calibration.min_member_score
    if len(rows := np.flatnonzero(is_provisional & ~is_outlier & (roots >= 0))):
        group_sums = VectorSums.from_groups(candidates, roots, len(candidates))
        group_scores = group_sums.compute_member_scores(candidates, roots, model.parameters.scoring)[rows]
        prefers_group = (group_sums.counts[roots[rows]] >= calibration.min_cluster_size) & (
            group_scores > model.parameters.assignment.new_group_margin * scores[rows]
        )
        provisional = sums.counts[slots[rows]], sums.squared_norms[slots[rows]]
        linkages = model.linkage.compute_score(scores[rows] * np.sqrt(provisional[1]), 1, 1, *provisional)
        roots[rows[(linkages >= calibration.linkage_threshold) & ~prefers_group]] = -1
    lone_outliers = np.flatnonzero(is_outlier & (roots < 0))
    roots[lone_outliers] = lone_outliers
    return roots


def _find_unique_rows(similarities: np.ndarray, duplicate_cosine: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that duplicate no earlier row, and each row's index among those."""
    first_duplicates = (similarities >= duplicate_cosine).argmax(axis=1)
    while (first_duplicates[first_duplicates] != first_duplicates).any():
        first_duplicates = first_duplicates[first_duplicates]
    unique_rows, unique_indices = np.unique(first_duplicates, return_inverse=True)
    return unique_rows, unique_indices


def _assign_to_new_clusters(
    model: Model, vectors: Vectors, groups: np.ndarray, slots: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots and scores with one new cluster for each group in `groups` (-1 for no group).

    A group of at least the minimum cluster size also takes the rows that score higher for it than for their
    existing cluster.
    """
    sums = VectorSums.from_groups(vectors, groups, groups.max() + 1)
    seed_rows = np.flatnonzero(groups >= 0)
    scoring = model.parameters.scoring
    own_scores = sums.compute_member_scores(vectors.take_rows(seed_rows), groups[seed_rows], scoring)
    is_large = sums.counts >= model.calibration.min_cluster_size
    slots, scores = slots.copy(), scores.copy()
    if is_large.any():
        confident_score = model.parameters.assignment.confident_score
        rows = np.flatnonzero((scores >= 0) & (groups < 0) & (scores < confident_score))
        matches = sums.find_nearest(vectors.take_rows(rows), scoring, is_large)
        should_move = matches.scores[:, 0] > scores[rows]
        slots[rows[should_move]] = model.sums.slot_count + matches.slots[should_move, 0]
        scores[rows[should_move]] = matches.scores[should_move, 0]
    slots[seed_rows] = model.sums.slot_count + groups[seed_rows]
    scores[seed_rows] = np.where(sums.counts[groups[seed_rows]] > 1, own_scores, 1)
    return slots, scores
