"""Bisects a group of documents by spherical 2-means, moving one document at a time (Hartigan's rule).

A document is compared with the sum of its own side excluding itself. Otherwise its rare words, which no other
document shares, would keep it on its initial side.
"""

from typing import NamedTuple

import numpy as np

from shoal.clusters.parameters import TwoMeansParameters
from shoal.clusters.scoring.inverted_index import KEY, START, find_bucket
from shoal.clusters.scoring.linkage import Linkage
from shoal.clusters.scoring.top_k import compute_dense_dot
from shoal.jit import kernel
from shoal.vectors.matrix import Vectors


class Bisection(NamedTuple):
    larger: np.ndarray  # the rows of the larger half
    smaller: np.ndarray  # the rows of the smaller half
    squared_norms: tuple[float, float]  # of the two halves' vector sums, the larger half first
    dot: float  # the dot product of the two sums

    def compute_linkage(self, linkage: Linkage) -> float:
        """Return the score of the two halves under `linkage`."""
        larger_half = len(self.larger), self.squared_norms[0]
        smaller_half = len(self.smaller), self.squared_norms[1]
        return float(linkage.compute_score(self.dot, *larger_half, *smaller_half))


def split_two_means(
    vectors: Vectors, rows: np.ndarray, seed: int, parameters: TwoMeansParameters, trial_count: int = 1
) -> Bisection:
    """Return the best bisection of `rows`. Neither half is empty.

    Args:
        vectors: The documents' unit vectors.
        rows: The indices of at least two of `vectors`.
        seed: The seed of the random initial sides.
        parameters: The stopping criteria.
        trial_count: The number of initialisations that are tried.
    """
    sides, first_squared_norm, second_squared_norm, dot = run_two_means(
        *vectors.arrays,
        rows.astype(np.int64),
        seed,
        trial_count,
        parameters.max_iterations,
        parameters.tolerance,
    )
    if 2 * np.count_nonzero(sides) > len(rows):
        return Bisection(rows[sides], rows[~sides], (second_squared_norm, first_squared_norm), dot)
    return Bisection(rows[~sides], rows[sides], (first_squared_norm, second_squared_norm), dot)


@kernel
def renumber_features(
    starts: np.ndarray, features: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Renumber the features of `rows` consecutively from 0, so that their sum fits a small dense array.

    `starts` and `features` are the arrays of `Vectors`. Return the rows' concatenated local features, uint32
    [entries]; each row's start in them, int64 [rows + 1]; and the number of distinct features.
    """
    local_starts = np.zeros(len(rows) + 1, np.int64)
    for index, row in enumerate(rows):
        local_starts[index + 1] = local_starts[index] + starts[row + 1] - starts[row]
    bucket_count = 2
    while bucket_count < 2 * min(local_starts[-1], 1 << 21):
        bucket_count *= 2
    table = np.zeros((bucket_count, 2), np.int32)  # column START holds the local feature
    local_features = np.empty(local_starts[-1], np.uint32)
    feature_count = 0
    for index, row in enumerate(rows):
        for offset in range(local_starts[index + 1] - local_starts[index]):
            feature = features[starts[row] + offset]
            bucket = find_bucket(table, feature)
            if table[bucket, KEY] == 0:
                table[bucket, KEY], table[bucket, START] = feature + 1, feature_count
                feature_count += 1
            local_features[local_starts[index] + offset] = table[bucket, START]
    return local_features, local_starts, feature_count


@kernel
def add_to_sum(
    vector_sum: np.ndarray, local_features: np.ndarray, weights: np.ndarray, dense: np.ndarray, sign: float
) -> None:
    """Add `sign` times one vector to `vector_sum`.

    Args:
        vector_sum: float32 [dimensions + features], the sum's dense part followed by its sparse part.
        local_features: uint32 [entries], the vector's features from `renumber_features`.
        weights: float32 [at least entries], their weights.
        dense: float32 [dimensions], the vector's dense part.
        sign: 1.0 to add, -1.0 to subtract.
    """
    sparse, factor = vector_sum[len(dense) :], np.float32(sign)
    for dimension in range(len(dense)):
        vector_sum[dimension] += factor * dense[dimension]
    for entry in range(len(local_features)):
        sparse[local_features[entry]] += factor * weights[entry]


@kernel
def compute_sum_dot(
    vector_sum: np.ndarray, local_features: np.ndarray, weights: np.ndarray, dense: np.ndarray
) -> float:
    """Return the dot product of one vector with `vector_sum`.

    Args:
        vector_sum: float32 [dimensions + features], the sum's dense part followed by its sparse part.
        local_features: uint32 [entries], the vector's features from `renumber_features`.
        weights: float32 [at least entries], their weights.
        dense: float32 [dimensions], the vector's dense part.
    """
    sparse, dot = vector_sum[len(dense) :], compute_dense_dot(dense, vector_sum)
    for entry in range(len(local_features)):
        dot += sparse[local_features[entry]] * weights[entry]
    return float(dot)


@kernel
def run_two_means(
    starts: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    rows: np.ndarray,
    seed: int,
    trial_count: int,
    max_iterations: int,
    tolerance: float,
) -> tuple[np.ndarray, float, float, float]:
    """Return the bisection of `rows` that has the highest total norm of the two sums among the trials.

    Args:
        starts: int64 [vectors + 1], the first entry of each vector.
        features: int32 [entries].
        weights: float32 [entries].
        dense: float32 [vectors, dimensions].
        rows: int64 [rows], the indices of the vectors to bisect.
        seed: The seed of the random initial sides.
        trial_count: The number of initialisations.
        max_iterations: The maximum number of passes over the rows in one trial.
        tolerance: The fraction of rows moved in a pass at which a trial ends.

    Returns:
        Each row's side, bool [rows]; the squared norms of the sums of side False and side True; and the dot
            product of the two sums.
    """
    local_features, local_starts, feature_count = renumber_features(starts, features, rows)
    best_result = np.zeros(len(rows), np.bool_), 0.0, 0.0, 0.0
    best_objective = -1.0
    rng_state = np.uint64(seed)
    for _ in range(trial_count):
        sums = np.zeros((2, dense.shape[1] + feature_count), np.float32)
        sides = np.zeros(len(rows), np.bool_)
        second_side_count = np.int64(0)
        for index, row in enumerate(rows):
            # A linear congruential generator picks the side. The first two rows go to opposite sides.
            rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            side = index if index < 2 else np.int64(rng_state >> np.uint64(63))
            sides[index] = side
            second_side_count += side
            row_features = local_features[local_starts[index] : local_starts[index + 1]]
            add_to_sum(sums[side], row_features, weights[starts[row] :], dense[row], 1.0)
        squared_norms = np.array(
            [float(compute_dense_dot(sums[0], sums[0])), float(compute_dense_dot(sums[1], sums[1]))]
        )
        for _ in range(max_iterations):
            move_count = 0
            for index, row in enumerate(rows):
                source = np.int64(sides[index])
                row_features = local_features[local_starts[index] : local_starts[index + 1]]
                if second_side_count == (1 if source else len(rows) - 1):  # a move would empty its side
                    continue
                target = 1 - source
                row_weights = weights[starts[row] :]
                source_dot = compute_sum_dot(sums[source], row_features, row_weights, dense[row])
                source_squared_norm = max(squared_norms[source] - 2 * source_dot + 1, 0.0)
                target_dot = compute_sum_dot(sums[target], row_features, row_weights, dense[row])
                target_squared_norm = max(squared_norms[target] + 2 * target_dot + 1, 0.0)
                new_objective = np.sqrt(source_squared_norm) + np.sqrt(target_squared_norm)
                if new_objective > np.sqrt(squared_norms[0]) + np.sqrt(squared_norms[1]) + 1e-6:
                    add_to_sum(sums[source], row_features, row_weights, dense[row], -1.0)
                    add_to_sum(sums[target], row_features, row_weights, dense[row], 1.0)
                    squared_norms[source] = source_squared_norm
                    squared_norms[target] = target_squared_norm
                    sides[index] = target
                    second_side_count += target - source
                    move_count += 1
            if move_count <= tolerance * len(rows):
                break
        objective = np.sqrt(squared_norms[0]) + np.sqrt(squared_norms[1])
        if objective > best_objective:
            best_objective = objective
            dot = float(compute_dense_dot(sums[0], sums[1]))
            best_result = sides, squared_norms[0], squared_norms[1], dot
    return best_result
