"""Rescores a batch for the clusters that it enlarges most: one step of k-means.

A new cluster is seeded by the documents that match no existing cluster, which are not typical of it. Its
typical documents were first assigned to a neighbour, and move once the cluster is scored by all its members.
"""

import numpy as np

from shoal.clusters.model.model import Model
from shoal.clusters.scoring.top_k import TopKMatches
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors


def count_arrivals(model: Model, slots: np.ndarray) -> np.ndarray:
    """Return int [slots]: how many rows `slots` assigns to each slot of `model` and to each new one."""
    return np.bincount(slots[slots >= 0], minlength=model.sums.slot_count)


def compute_sizes_after(model: Model, arrivals: np.ndarray) -> np.ndarray:
    """Return int [slots]: each cluster's size in `model`, or 0 for a new one, plus its `arrivals`."""
    sizes = arrivals.copy()
    sizes[: model.sums.slot_count] += model.sizes
    return sizes


def refine_assignments(
    model: Model,
    vectors: Vectors,
    matches: TopKMatches,
    slots: np.ndarray,
    scores: np.ndarray,
    arrivals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slots, scores and arrival counts after refinement. No new cluster is left empty.

    Args:
        model: The clusters before the batch.
        vectors: One row per document of the batch.
        matches: Each row's top-k clusters in `model`.
        slots: int [rows]: the assigned slot or -1. Slots from `model.sums.slot_count` are new clusters.
        scores: float [rows]: the score for that slot.
        arrivals: The result of `count_arrivals` for `slots`.
    """
    sizes = compute_sizes_after(model, arrivals)
    is_growing = _find_growing_clusters(model, arrivals, sizes)
    if not is_growing.any():
        return slots, scores, arrivals

    # Each array has a last entry for slot -1.
    is_growing = np.append(is_growing, False)
    is_eligible = np.append(sizes >= model.parameters.calibration.min_cluster_size, False)
    priors = np.append(sizes**model.parameters.refinement.size_prior, 1)

    is_uncertain = (scores < model.parameters.assignment.confident_score) | (slots >= model.sums.slot_count)
    rows = np.flatnonzero(is_eligible[slots] & is_uncertain)
    sources = slots[rows]
    rescored = _rescore_growing_clusters(model, vectors, slots, rows, is_growing, priors)
    targets, target_scores = _select_best_alternatives(
        rescored, matches, rows, is_eligible & ~is_growing, priors
    )
    # The original score is a floor, or a burst of duplicates would expel a cluster's other documents.
    source_scores = np.maximum(rescored.own_scores, scores[rows]) * priors[sources]
    should_move = (targets >= 0) & (target_scores > source_scores + 1e-6)
    departures = np.bincount(sources[should_move], minlength=len(sizes))
    should_move &= (departures < sizes)[sources]

    slots = slots.copy()
    slots[rows[should_move]] = targets[should_move]
    scores = scores.copy()
    scores[rows[should_move]] = (target_scores / priors[targets])[should_move]
    arrivals = arrivals.copy()
    np.subtract.at(arrivals, sources[should_move], 1)
    np.add.at(arrivals, targets[should_move], 1)
    return slots, scores, arrivals


def _find_growing_clusters(model: Model, arrivals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return bool [slots]: the clusters with enough `arrivals` to be rescored. `sizes` includes those."""
    parameters = model.parameters.refinement
    is_growing = arrivals >= parameters.min_arrival_count
    is_growing &= arrivals >= parameters.min_arrival_ratio * (sizes - arrivals)
    is_growing[model.get_slots(model.user_merged_ids)] = False  # scored by their subclusters
    return is_growing


def _rescore_growing_clusters(
    model: Model,
    vectors: Vectors,
    slots: np.ndarray,
    rows: np.ndarray,
    is_growing: np.ndarray,
    priors: np.ndarray,
) -> TopKMatches:
    """Return the best growing clusters of `rows`, each cluster scored by its samples and its arrivals."""
    growing_slots = np.flatnonzero(is_growing)
    index_by_slot = np.where(is_growing, np.cumsum(is_growing) - 1, -1)
    sums = VectorSums.from_groups(vectors, index_by_slot[slots], len(growing_slots))
    sample_rows = np.flatnonzero(is_growing[model.samples.slots])
    sums.add_rows(model.samples.vectors, sample_rows, index_by_slot[model.samples.slots[sample_rows]])
    own_indices = index_by_slot[slots[rows]]
    matches = sums.find_nearest(
        vectors.take_rows(rows), model.parameters.scoring, priors[growing_slots], own_indices
    )
    return matches._replace(slots=np.append(growing_slots, -1)[matches.slots])


def _select_best_alternatives(
    rescored: TopKMatches, original: TopKMatches, rows: np.ndarray, is_stable: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best other slot for each of `rows`, and its score times its prior.

    The candidates are the best `rescored` match and the `original` matches whose slot `is_stable`.
    """
    original_slots = original.slots[rows]
    original_scores = np.where(is_stable[original_slots], original.scores[rows] * priors[original_slots], -1)
    candidate_slots = np.column_stack([rescored.slots[:, 0], original_slots])
    candidate_scores = np.column_stack([rescored.scores[:, 0], original_scores])
    best = np.arange(len(rows)), candidate_scores.argmax(axis=1)
    return candidate_slots[best], candidate_scores[best]
