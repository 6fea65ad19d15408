"""Operations on a membership: renumbering, deduplication, bisection and k-means.

A membership is an int array [documents] of groups numbered from 0, with -1 for an unassigned document.
"""

import heapq
from collections.abc import Collection, Sequence

import numpy as np

from shoal.clusters.parameters import ModelParameters, ScoringParameters, TwoMeansParameters
from shoal.clusters.scoring.two_means import split_two_means
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def renumber_groups(membership: np.ndarray) -> np.ndarray:
    """Return `membership` with its groups numbered consecutively from 0, in the same order; -1 stays -1."""
    return np.unique(np.append(membership, -1), return_inverse=True)[1][:-1] - 1


def build_membership(clusters: Sequence[str | None], excluded_ids: Collection[str] = ()) -> np.ndarray:
    """Return int [documents]: the ids in `clusters` numbered by first appearance.

    None and the ids in `excluded_ids` become -1.
    """
    distinct_ids = (id for id in dict.fromkeys(clusters) if id and id not in excluded_ids)
    groups: dict[str | None, int] = {id: group for group, id in enumerate(distinct_ids)}
    return np.array([groups.get(id, -1) for id in clusters], np.int64)


def find_distinct_rows(vectors: Vectors, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return one row for each distinct non-empty vector, and each row's index among those, or -1 if empty.

    Rows with the same terms and weights are copies, and the first in the order of their `texts` represents
    them. The result is ordered by a hash of the terms, so it does not depend on the order of `vectors`.
    """
    weight_bits = vectors.weights.astype(np.float16).view(np.uint16)
    entry_hashes = (vectors.features.astype(np.uint64) << np.uint64(16) | weight_bits) * _HASH_MULTIPLIER
    entry_hashes = (entry_hashes ^ entry_hashes >> np.uint64(29)) * _HASH_MULTIPLIER
    row_hashes = np.diff(np.cumulative_sum(entry_hashes, include_initial=True)[vectors.starts])
    rows = np.array(sorted(np.flatnonzero(~vectors.empty_mask).tolist(), key=texts.__getitem__), np.int64)
    _, first_indices, inverse = np.unique(row_hashes[rows], return_index=True, return_inverse=True)
    distinct_indices = np.full(len(vectors), -1)
    distinct_indices[rows] = inverse
    return rows[first_indices], distinct_indices


def sample_rows(vectors: Vectors, max_rows: int, seed: int) -> np.ndarray:
    """Return the sorted indices of up to `max_rows` non-empty rows of `vectors`, drawn with `seed`."""
    return np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(~vectors.empty_mask))[:max_rows])


def assign_remaining_rows(
    vectors: Vectors, rows: np.ndarray, groups: np.ndarray, parameters: ScoringParameters
) -> np.ndarray:
    """Return a membership in which each non-empty row that has no group is in the nearest group.

    Args:
        vectors: One row per document.
        rows: The indices of the rows that were clustered.
        groups: The group of each of `rows`, or -1.
        parameters: The tuned values of the nearest-group search.
    """
    membership = np.full(len(vectors), -1)
    membership[rows] = groups
    remaining = np.flatnonzero((membership < 0) & ~vectors.empty_mask)
    if len(remaining):
        sums = VectorSums.from_groups(vectors, membership, membership.max() + 1)
        membership[remaining] = sums.find_nearest(vectors.take_rows(remaining), parameters).slots[:, 0]
    return membership


def bisect_groups(
    vectors: Vectors,
    membership: np.ndarray,
    group_count: int,
    seed: int,
    parameters: TwoMeansParameters,
    trial_count: int = 1,
) -> np.ndarray:
    """Bisect the largest group repeatedly, and return the new membership.

    Args:
        vectors: One row per document.
        membership: The initial groups.
        group_count: The number of groups at which to stop, unless every group has one document before that.
        seed: The base of each bisection's seed.
        parameters: The tuned values of 2-means.
        trial_count: The 2-means runs per bisection, of which the best is used.
    """
    order = np.argsort(membership, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(membership + 1))[:-1])[1:]
    size_heap = [(-len(rows), group, rows) for group, rows in enumerate(members)]
    heapq.heapify(size_heap)
    membership = membership.copy()
    for new_group in range(len(members), min(group_count, int(np.count_nonzero(membership >= 0)))):
        _, group, rows = size_heap[0]
        halves = split_two_means(vectors, rows, seed + new_group, parameters, trial_count)
        membership[halves.smaller] = new_group
        heapq.heapreplace(size_heap, (-len(halves.larger), group, halves.larger))
        heapq.heappush(size_heap, (-len(halves.smaller), new_group, halves.smaller))
    return membership


def bisect_into_leaves(
    vectors: Vectors, leaf_count: int, seed: int, parameters: ModelParameters
) -> np.ndarray:
    """Return a membership of up to `leaf_count` groups, by bisecting k-means (Sinari and Dhanaraj, 4.2).

    Args:
        vectors: One non-empty row per document.
        leaf_count: The number of groups, unless there are fewer documents.
        seed: The seed of the bisections.
        parameters: The tuned values.
    """
    leaves, two_means = parameters.leaves, parameters.two_means
    groups = np.zeros(len(vectors), np.int64)
    multi_trial_count = min(leaf_count, leaves.multi_trial_leaves)
    groups = bisect_groups(vectors, groups, multi_trial_count, seed, two_means, leaves.trial_count)
    groups = bisect_groups(vectors, groups, leaf_count, seed, two_means)
    return run_k_means(vectors, groups, leaves.k_means_iterations, parameters)


def run_k_means(
    vectors: Vectors, membership: np.ndarray, max_iterations: int, parameters: ModelParameters
) -> np.ndarray:
    """Run spherical k-means, and return the new membership. No group becomes empty, and -1 stays -1.

    A document's score against its own group is leave-one-out; otherwise it would rarely move.

    Args:
        vectors: One row per document.
        membership: The initial groups.
        max_iterations: The limit on passes over the documents.
        parameters: The tuned values.
    """
    membership = renumber_groups(membership)
    rng = np.random.default_rng(0)
    sums = VectorSums.from_groups(vectors, membership, membership.max(initial=-1) + 1)
    for _ in range(max_iterations if sums.slot_count > 1 else 0):
        score_multipliers = sums.counts**parameters.k_means.size_prior
        matches = sums.find_nearest(vectors, parameters.scoring, score_multipliers, membership)
        is_better = matches.scores[:, 0] > matches.own_scores * score_multipliers[membership] + 1e-5
        rows = np.flatnonzero(is_better & (membership >= 0))
        would_be_empty = np.bincount(membership[rows], minlength=sums.slot_count) == sums.counts
        rows = rows[~would_be_empty[membership[rows]]]
        if len(rows) <= parameters.k_means.tolerance * len(vectors):
            break
        rows = rows[rng.random(len(rows)) < parameters.k_means.damping]
        sums.remove_rows(vectors, rows, membership[rows])
        membership[rows] = matches.slots[rows, 0]
        sums.add_rows(vectors, rows, membership[rows])
    return membership
