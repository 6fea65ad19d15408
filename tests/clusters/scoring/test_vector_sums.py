import numpy as np
import pytest

from shoal.clusters.parameters import ScoringParameters
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from tests.clusters.fixtures import make_random_vectors

SCORING = ScoringParameters()


def compute_expected_sums(matrix, groups, slot_count):
    return np.array([matrix[groups == slot].sum(axis=0) for slot in range(slot_count)])


@pytest.mark.parametrize("seed", range(5))
def test_vector_sums_match_dense_arithmetic_after_random_additions_and_removals(seed):
    vectors, matrix = make_random_vectors(300, seed)
    rng, groups, sums = np.random.default_rng(seed), np.full(300, -1), VectorSums(8, 40)
    for _ in range(12):
        rows = rng.choice(300, 120, replace=False)
        members = rows[groups[rows] >= 0]
        sums.remove_rows(vectors, members, groups[members])
        groups[rows] = rng.integers(-10, 40, len(rows)).clip(-1)
        sums.take_sums(np.array([0]))  # fills the cache, which the next change must invalidate
        sums.add_rows(vectors, rows[groups[rows] >= 0], groups[rows][groups[rows] >= 0])

    expected = compute_expected_sums(matrix, groups, 40)
    assert sums.counts.tolist() == np.bincount(groups[groups >= 0], minlength=40).tolist()
    assert sums.squared_norms == pytest.approx((expected**2).sum(axis=1), abs=1e-3)
    assert sums.compute_dots(vectors) == pytest.approx(matrix @ expected.T, abs=1e-3)
    query_slots = np.array([7, 3, 30])
    assert compute_similarities(sums.take_sums(query_slots)) == pytest.approx(
        expected[query_slots] @ expected[query_slots].T, abs=1e-2
    )


def test_find_nearest_is_exact_for_few_clusters_and_excludes_row_from_own_sum():
    vectors, matrix = make_random_vectors(200, 0)
    groups = np.arange(200) % 10
    expected = compute_expected_sums(matrix, groups, 10)
    cosines = matrix @ expected.T / np.linalg.norm(expected, axis=1)
    cosines[np.arange(200), groups] = -np.inf
    sums_without_row = expected[groups] - matrix

    matches = VectorSums.from_groups(vectors, groups, 10).find_nearest(vectors, SCORING, own=groups)

    assert matches.slots.tolist() == np.argsort(-cosines)[:, : SCORING.top_k].tolist()
    assert matches.scores == pytest.approx(-np.sort(-cosines)[:, : SCORING.top_k], abs=1e-4)
    assert matches.own_scores == pytest.approx(
        (matrix * sums_without_row).sum(1) / np.linalg.norm(sums_without_row, axis=1), abs=1e-4
    )


@pytest.mark.parametrize("spacing", [1, 101], ids=["fewer slots than postings", "more slots than postings"])
def test_find_nearest_finds_duplicate_among_many_clusters_unless_multiplier_is_zero(spacing):
    vectors, _ = make_random_vectors(10 * SCORING.exact_cluster_count, 1)
    slots = spacing * np.arange(len(vectors))
    sums = VectorSums.from_groups(vectors, slots, slots[-1] + 1)

    assert (matches := sums.find_nearest(vectors, SCORING)).slots[:, 0].tolist() == slots.tolist()
    assert matches.scores[:, 0] == pytest.approx(1, abs=1e-4)
    assert (
        sums.find_nearest(vectors, SCORING, score_multipliers=np.arange(sums.slot_count) % 2).slots % 2 == 1
    ).all()
